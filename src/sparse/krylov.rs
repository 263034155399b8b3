//! An orthonormal basis of a Krylov space, which GMRES and Lanczos grow by Arnoldi's process.
//!
//! Each new vector is orthogonalised by classical Gram-Schmidt, twice. That is as accurate as the
//! modified process, and takes four products with the basis instead of two launches for each of its
//! vectors. The coefficients stay on the device until they are asked for. A step that finds nothing
//! new leaves noise or NaNs in the later vectors, and never touches the earlier ones.

use crate::real::{download, epsilon, upload};
use crate::{DType, Result, Tensor, s};

pub(super) struct Krylov {
    /// `[room + 1, n]`: the vectors whose images are known, and then the next one.
    vectors: Tensor,
    /// `[room, room + 1]`: each image, in terms of the vectors.
    coefficients: Tensor,
    /// The number of vectors whose images are known.
    pub steps: usize,
}

/// The image of one vector of the basis, in terms of those up to it and of one more.
pub(super) struct Image(pub Vec<f64>);

impl Image {
    /// The part that the earlier vectors do not span.
    pub fn excess(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    pub fn is_finite(&self) -> bool {
        self.0.iter().all(|part| part.is_finite())
    }

    /// The size below which a part of it is only rounding.
    pub fn noise(&self, dtype: DType) -> f64 {
        8.0 * epsilon(dtype) * self.0.iter().fold(0.0, |norm: f64, &part| norm.hypot(part))
    }
}

impl Krylov {
    /// The space of `start`, whose norm is near 1, with room for so many steps.
    pub fn new(start: &Tensor, room: usize) -> Result<Self> {
        let zeros = |shape: [usize; 2]| Tensor::zeros(shape, start.dtype(), start.device());
        let vectors = zeros([room + 1, start.numel()])?;
        let mut krylov = Self { vectors, coefficients: zeros([room, room + 1])?, steps: 0 };
        krylov.set_next(start).map(|_| krylov)
    }

    /// Finds the image of the next vector, and makes what is new in it the one after.
    pub fn step(&mut self, apply: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
        let row = self.steps;
        let image = apply(&self.vectors.select(0, row)?)?;
        self.steps += 1;
        let (rest, parts) = self.orthogonalised(image)?;
        let excess = self.set_next(&rest)?;
        self.coefficients.assign(s![row, ..=row], parts)?;
        self.coefficients.assign(s![row, row + 1], excess)
    }

    /// The images from number `first` on. This waits.
    pub fn images(&self, first: usize) -> Result<Vec<Image>> {
        let rows = download(&self.coefficients.slice(s![first..self.steps])?)?;
        let rows = rows.chunks(self.coefficients.shape()[1]).zip(first..);
        Ok(rows.map(|(row, number)| Image(row[..number + 2].into())).collect())
    }

    /// `[count, n]`: sums of the first vectors, with `weights` of `[count, used]`.
    pub fn combined(&self, weights: &[f64], [count, used]: [usize; 2]) -> Result<Tensor> {
        let weights = upload(weights, &[count, used], self.vectors.dtype(), self.vectors.device())?;
        let sums = weights.matmul(&self.vectors.narrow(0, 0, used)?)?;
        sums.realize().map(|()| sums)
    }

    /// Forgets all but the first `steps`, and goes on from what those do not span of `vector`.
    pub fn redirect(&mut self, steps: usize, vector: Tensor) -> Result<()> {
        self.steps = steps;
        let (rest, _) = self.orthogonalised(vector)?;
        self.set_next(&rest).map(drop)
    }

    /// Puts the orthonormal rows of `kept` in the place of the vectors whose images are known.
    pub fn compress(&mut self, kept: &Tensor) -> Result<()> {
        let next = self.vectors.select(0, self.steps)? * 1;
        self.steps = kept.shape()[0];
        self.vectors.assign(s![..self.steps], kept)?;
        self.vectors.assign(s![self.steps], next)
    }

    /// What the first `self.steps` vectors do not span of `vector`, and its part along each of them.
    fn orthogonalised(&self, vector: Tensor) -> Result<(Tensor, Tensor)> {
        let known = self.vectors.narrow(0, 0, self.steps)?;
        let pass = |vector: Tensor| -> Result<_> {
            let parts = known.matmul(&vector)?;
            let rest = vector - parts.matmul(&known)?;
            rest.realize().map(|()| (rest, parts))
        };
        let (rest, parts) = pass(vector)?;
        let (rest, remainders) = pass(rest)?;
        Ok((rest, parts + remainders))
    }

    /// Makes `vector`, divided by its norm, the next one, and returns that norm.
    fn set_next(&mut self, vector: &Tensor) -> Result<Tensor> {
        let norm = vector.square().sum(..)?.sqrt();
        self.vectors.assign(s![self.steps], vector / &norm).map(|()| norm)
    }
}
