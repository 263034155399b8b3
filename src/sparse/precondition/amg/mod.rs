//! Algebraic multigrid by smoothed aggregation (Vaněk, Mandel and Brezina, 1996).

mod aggregation;
mod smoother;

use twinsor_core::{bail, ensure};

use self::aggregation::aggregates;
use self::smoother::Smoother;
use super::constant::{Constant, operators};
use super::{Jacobi, require_rows};
use crate::autograd::unobserved;
use crate::linalg::{self, Basis};
use crate::real::epsilon;
use crate::sparse::merge::{Entries, pick};
use crate::sparse::{Csr, Operator};
use crate::{DType, Device, Result, Tensor};

/// A level of this order or less is inverted.
const DENSE_ORDER: usize = 96;
const MOST_DEGREE: usize = 16;
const MOST_VECTORS: usize = 32;

options! {
    /// The settings of [`Amg`].
    AmgOptions<'a> {
        /// `[rows, count]`: up to 32 vectors that the matrix nearly takes to 0, such as the rigid-body modes in elasticity.
        /// By default there is a constant one for each unknown of a node.
        near_null(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// The neighbouring unknowns that make up a node, such as its displacements along each axis.
        block_size(usize): usize = 1;
        /// Two nodes may share an aggregate if `|a[i, j]|` is above this times `√(a[i, i] · a[j, j])`. A larger one, such as
        /// 0.08, follows anisotropy better and makes more levels.
        threshold(f64): f64 = 0.02;
        /// The degree of the Chebyshev smoother, from 1 to 16.
        degree(usize): usize = 2;
    }
}

/// One V-cycle of algebraic multigrid. For the matrices of diffusion and elasticity, it has [`cg`](crate::sparse::cg)
/// take about as few iterations on a fine grid as on a coarse one. It is symmetric if the matrix is.
///
/// The device builds the levels. The host reads their row offsets, and inverts the coarsest. If the matrix is tracked, a
/// backward pass through [`apply`](Operator::apply) is an error.
///
/// ```
/// # use twinsor::sparse::{Amg, AmgOptions, Csr, SolveOptions, cg};
/// # use twinsor::{DType, Device, Tensor};
/// let [main, beside] = [2.0, -1.0].map(|value| Tensor::new(value, &Device::cpu()).unwrap());
/// let a = Csr::from_diagonals(&[(-1, &beside), (0, &main), (1, &beside)], [500, 500])?;
/// let (amg, b) = (Amg::new(&a, AmgOptions::default())?, Tensor::ones([500], DType::F64, a.device())?);
/// assert!(cg(&a, &b, SolveOptions::default().preconditioner(&amg))?.iterations < 20);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "multigrid", alias = "smoothed_aggregation_solver")]
pub struct Amg(Constant<Hierarchy>);

operators!(Amg);

impl Amg {
    /// Builds the levels of `matrix`. This waits.
    ///
    /// # Errors
    /// If the matrix is not square or not finite, its diagonal holds a 0, or a setting does not fit it.
    #[track_caller]
    pub fn new(matrix: &Csr, options: AmgOptions<'_>) -> Result<Self> {
        let _call = matrix.values.enter_with("Amg::new", options.near_null)?;
        let AmgOptions { block_size, threshold, degree, .. } = options;
        ensure!(
            (0.0..=1.0).contains(&threshold),
            Argument,
            "the threshold {threshold} is not in 0..=1"
        );
        ensure!(
            (1..=MOST_DEGREE).contains(&degree),
            Argument,
            "the degree must be 1 to {MOST_DEGREE}, not {degree}"
        );
        let order = matrix.order()?;
        ensure!(
            (1..=MOST_VECTORS).contains(&block_size) && order.is_multiple_of(block_size),
            Argument,
            "the block size must be 1 to {MOST_VECTORS} and divide the {order} rows, but is {block_size}"
        );
        let hierarchy = unobserved(|| {
            Jacobi::new(matrix)?;
            ensure!(
                matrix.values.isfinite().all(..)?.to_scalar()?,
                Numerical,
                "the matrix is not finite"
            );
            Hierarchy::new(matrix.detach(), near_null(matrix, options)?, options)
        })?;
        Constant::new(hierarchy, matrix).map(Self)
    }

    /// The order and the stored entries of each level's matrix, from the finest on.
    pub fn levels(&self) -> Vec<(usize, usize)> {
        let Hierarchy { levels, coarsest } = &self.0.operator;
        let sparse = |smoother: &Smoother| (smoother.matrix.shape()[0], smoother.matrix.nnz());
        let last = match coarsest {
            Coarsest::Inverse(inverse) => (inverse.shape()[0], inverse.numel()),
            Coarsest::Smoothed(smoother) => sparse(smoother),
        };
        levels.iter().map(|level| sparse(&level.smoother)).chain([last]).collect()
    }
}

/// The vectors that each level's prolongation must reproduce.
fn near_null(matrix: &Csr, options: AmgOptions<'_>) -> Result<Vec<Tensor>> {
    let (order, block) = (matrix.shape()[0], options.block_size);
    let Some(given) = options.near_null else {
        let component = Tensor::positions(&[order], matrix.device())? % block;
        return Ok((0..block).map(|own| component.eq(own).to_dtype(matrix.dtype())).collect());
    };
    let vectors = match *given.shape() {
        [rows] if rows == order => vec![given.detach()],
        [rows, 1..=MOST_VECTORS] if rows == order => given.detach().unbind(1)?,
        ref shape => {
            bail!(Shape, "the near-null vectors are {shape:?}, not [{order}, 1 to {MOST_VECTORS}]")
        }
    };
    ensure!(
        given.isfinite().all(..)?.to_scalar()?,
        Argument,
        "the near-null vectors are not finite"
    );
    Ok(vectors.iter().map(|vector| vector.to_dtype(matrix.dtype())).collect())
}

#[derive(Clone, Debug)]
struct Hierarchy {
    levels: Vec<Level>,
    coarsest: Coarsest,
}

#[derive(Clone, Debug)]
struct Level {
    smoother: Smoother,
    prolongation: Csr,
    restriction: Csr,
}

#[derive(Clone, Debug)]
enum Coarsest {
    Inverse(Tensor),
    /// A matrix whose ties are too weak to coarsen it by. Smoothing is enough for such a one.
    Smoothed(Smoother),
}

impl Hierarchy {
    fn new(mut matrix: Csr, mut vectors: Vec<Tensor>, options: AmgOptions<'_>) -> Result<Self> {
        let (mut levels, mut block) = (Vec::new(), options.block_size);
        while matrix.shape()[0] > DENSE_ORDER {
            let smoother = Smoother::new(matrix.clone(), options.degree)?;
            let (owners, count) = aggregates(&matrix, block, options.threshold)?;
            if count == 0 || 3 * count > 2 * owners.numel() {
                return Ok(Self { levels, coarsest: Coarsest::Smoothed(smoother) });
            }
            let owners = owners.unsqueeze(1)?.stretched(1, block)?.flatten(0, 1)?;
            let tentative;
            (tentative, vectors) = fitted(&owners, count, vectors)?;

            let damping = &smoother.weights * (4.0 / 3.0 / smoother.radius);
            let prolongation = tentative.sub(&matrix.matmul_sparse(&tentative)?.scale(damping)?)?;
            let restriction = prolongation.transpose()?;
            (matrix, block) =
                (restriction.matmul_sparse(&matrix.matmul_sparse(&prolongation)?)?, vectors.len());
            levels.push(Level { smoother, prolongation, restriction });
        }
        Ok(Self { levels, coarsest: Coarsest::Inverse(inverse(&matrix)?) })
    }

    fn cycle(&self, levels: &[Level], b: &Tensor) -> Result<Tensor> {
        let [Level { smoother, prolongation, restriction }, coarser @ ..] = levels else {
            return match &self.coarsest {
                Coarsest::Inverse(inverse) => inverse.matmul(b),
                Coarsest::Smoothed(smoother) => smoother.smoothed(b, None),
            };
        };
        let x = smoother.smoothed(b, None)?;
        let correction = self.cycle(coarser, &restriction.matmul(&smoother.residual(b, &x)?)?)?;
        smoother.smoothed(b, Some(x + prolongation.matmul(&correction)?))
    }
}

impl Operator for Hierarchy {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let order = match (self.levels.first(), &self.coarsest) {
            (Some(Level { smoother, .. }), _) | (None, Coarsest::Smoothed(smoother)) => {
                smoother.matrix.shape()[0]
            }
            (None, Coarsest::Inverse(inverse)) => inverse.shape()[0],
        };
        require_rows(x, order)?;
        self.cycle(&self.levels, &x.reshaped(&[order, x.row_length(1)])?)?.reshaped(x.shape())
    }
}

/// The tentative prolongation, and the coarse vectors that it takes to `vectors`: their QR factorisation within each of
/// `count` aggregates, by Gram-Schmidt. Where a vector depends on the earlier ones, its column is empty.
fn fitted(owners: &Tensor, count: usize, vectors: Vec<Tensor>) -> Result<(Csr, Vec<Tensor>)> {
    let (rows, is_owned) = (Tensor::positions(owners.shape(), owners.device())?, owners.ge(0));
    let members =
        Entries { rows: rows.clone(), columns: owners.clone(), values: vectors[0].ones_like()? };
    let members = members.filtered(&is_owned)?.compressed([rows.numel(), count])?;
    let (gather, width) = (members.transpose()?, vectors.len());

    let (mut basis, mut coarse) = (Vec::<Tensor>::new(), Vec::new());
    for mut vector in vectors {
        let (whole, mut parts) = (gather.matmul(&vector.square())?.sqrt(), Vec::new());
        for earlier in &basis {
            parts.push(gather.matmul(&(earlier * &vector))?);
            vector -= earlier * members.matmul(&parts[parts.len() - 1])?;
        }
        let rest = gather.matmul(&vector.square())?.sqrt();
        let is_new = rest.gt(whole * epsilon(rest.dtype()).powf(0.75));
        basis.push(vector * members.matmul(&is_new.if_else(rest.reciprocal(), 0))?);
        parts.push(is_new.if_else(&rest, 0));
        parts.resize(width, rest.zeros_like()?);
        coarse.push(Tensor::stack(&parts, 1)?.flatten(0, 1)?);
    }
    let places = Tensor::positions(&[rows.numel() * width], owners.device())?;
    let rows = places.floor_divide(width);
    let all = Entries {
        columns: pick(owners, &rows)? * width + places % width,
        rows,
        values: Tensor::stack(&basis, 1)?.flatten(0, 1)?,
    };
    Ok((all.filtered(&all.values.ne(0))?.compressed([owners.numel(), count * width])?, coarse))
}

/// The inverse of a small matrix, by the host. It takes a null space to itself, so that it is never singular.
fn inverse(matrix: &Csr) -> Result<Tensor> {
    let dense = matrix.to_dense()?.to_device(&Device::cpu())?.to_dtype(DType::F64);
    let sizes = dense.diagonal(0, 0, 1)?.abs();
    let scales = sizes.gt(0).if_else(sizes.rsqrt(), 1);
    let scales = scales.unsqueeze(1)? * &scales;
    let (left, values, right) = linalg::svd(&(dense * &scales), Basis::Reduced)?;
    let is_null = values.le(DENSE_ORDER as f64 * epsilon(matrix.dtype())).unsqueeze(1)?;
    let back = is_null.if_else(&right, left.t()? / values.unsqueeze(1)?);
    (right.t()?.matmul(&back)? * scales).to_dtype(matrix.dtype()).to_device(matrix.device())
}
