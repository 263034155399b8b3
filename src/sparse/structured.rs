//! Toeplitz, circulant and Hankel matrices, which are never stored.

use twinsor_core::{bail, ensure};

use super::Operator;
use crate::fft::{Extent, convolve};
use crate::{Result, Tensor};

/// A matrix whose diagonals, or whose antidiagonals, are each constant. It takes the memory of a row and a column, and its
/// product is an FFT convolution. It is differentiable in its elements.
///
/// ```
/// # use twinsor::sparse::{Operator, Structured};
/// # use twinsor::{Device, Tensor};
/// let shift = Structured::circulant(&Tensor::new([0.0f32, 1.0, 0.0], &Device::cpu())?)?;
/// let x = Tensor::new([1.0f32, 2.0, 3.0], &Device::cpu())?;
/// assert_eq!(shift.apply(&x)?.round().to_vec::<f32>()?, [3.0, 1.0, 2.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "Toeplitz", alias = "Circulant", alias = "Hankel", alias = "matmul_toeplitz")]
pub struct Structured {
    /// The element of each diagonal of a Toeplitz matrix, from its top right corner on.
    diagonals: Tensor,
    shape: [usize; 2],
    /// Whether this is that matrix with its columns reversed.
    is_hankel: bool,
}

impl Structured {
    /// The Toeplitz matrix with this first column and this first row. The column gives the corner.
    ///
    /// # Errors
    /// If either is no vector or is empty, or they are on different devices.
    #[doc = example!(
        [1.0f32, 2.0],
        "sparse::Structured::toeplitz(&x, &(&x * 3))?.to_dense()?",
        "[[1. 6.]\n [2. 1.]]"
    )]
    #[track_caller]
    pub fn toeplitz(column: &Tensor, row: &Tensor) -> Result<Self> {
        let _call = column.enter_with("Structured::toeplitz", [row])?;
        let shape = [length(column)?, length(row)?];
        let diagonals = Tensor::cat(&[&row.narrow(0, 1, shape[1] - 1)?.flip(0)?, column], 0)?;
        Ok(Self { diagonals, shape, is_hankel: false })
    }

    /// The circulant matrix with this first column.
    ///
    /// # Errors
    /// If it is no vector or is empty.
    #[track_caller]
    pub fn circulant(column: &Tensor) -> Result<Self> {
        let _call = column.enter("Structured::circulant")?;
        length(column)?;
        Self::toeplitz(column, &column.flip(0)?.roll(1, 0)?)
    }

    /// The Hankel matrix with this first column and this last row. The column gives the corner.
    ///
    /// # Errors
    /// As for [`toeplitz`](Self::toeplitz).
    #[doc = example!(
        [1.0f32, 2.0],
        "sparse::Structured::hankel(&x, &(&x * 3))?.to_dense()?",
        "[[1. 2.]\n [2. 6.]]"
    )]
    #[track_caller]
    pub fn hankel(column: &Tensor, last_row: &Tensor) -> Result<Self> {
        let _call = column.enter_with("Structured::hankel", [last_row])?;
        let shape = [length(column)?, length(last_row)?];
        let diagonals = Tensor::cat(&[column, &last_row.narrow(0, 1, shape[1] - 1)?], 0)?;
        Ok(Self { diagonals, shape, is_hankel: true })
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The matrix, as a view of its diagonals.
    ///
    /// # Errors
    /// If it has more elements than a tensor can.
    #[track_caller]
    pub fn to_dense(&self) -> Result<Tensor> {
        let _call = self.diagonals.enter("Structured::to_dense")?;
        let windows = self.diagonals.unfold(0, self.shape[1], 1)?;
        if self.is_hankel { Ok(windows) } else { windows.flip(1) }
    }
}

impl Operator for Structured {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let _call = x.enter("Operator::apply")?;
        let (own, given) = (self.shape, x.shape());
        ensure!(
            matches!(*given, [rows] | [rows, _] if rows == own[1]),
            Shape,
            "inner sizes differ: {own:?} x {given:?}"
        );
        let x = if self.is_hankel { x.flip(0)? } else { x.clone() };
        convolve(&self.diagonals.laid_along(0, x.rank())?, &x, 0, Extent::Valid)
    }
}

fn length(vector: &Tensor) -> Result<usize> {
    match *vector.shape() {
        [length @ 1..=usize::MAX] => Ok(length),
        ref shape => bail!(Shape, "needs a vector with an element, not {shape:?}"),
    }
}
