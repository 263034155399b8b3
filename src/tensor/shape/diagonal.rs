//! Diagonals and triangles of matrices.

use twinsor_core::{Shape, bail, ensure};

use crate::{Axis, PadMode, Result, Tensor};

/// # Diagonals and triangles
///
/// The diagonal at `offset` holds the elements `[i, i + offset]`: 0 is the main one, and a positive
/// one lies above it.
impl Tensor {
    /// A view of a diagonal of the matrices along `rows` and `columns`. Those axes go, and a new
    /// last one runs down the diagonal.
    ///
    /// # Errors
    /// If the two are the same axis, or out of range.
    #[doc = example!([[1, 2, 3], [4, 5, 6]], "x.diagonal(1, 0, 1)?", "[2 6]")]
    #[track_caller]
    pub fn diagonal(&self, offset: impl Axis, rows: impl Axis, columns: impl Axis) -> Result<Self> {
        let _call = self.enter("diagonal")?;
        self.diagonal_view(offset.signed(), self.axis(rows)?, self.axis(columns)?)
    }

    /// Square matrices that have the last axis on a diagonal, and zeros elsewhere.
    ///
    /// # Errors
    /// If the tensor has rank 0.
    #[doc = example!([1, 2], "x.diag_embed(0)?", "[[1 0]\n [0 2]]")]
    #[track_caller]
    pub fn diag_embed(&self, offset: impl Axis) -> Result<Self> {
        let _call = self.enter("diag_embed")?;
        let offset = offset.signed();
        let padded = self.pad([0, offset.saturating_abs()], PadMode::Constant(0.0))?;
        let size = padded.size(-1)?;
        let across = padded.rank() - usize::from(offset < 0);
        let spread = padded.unsqueeze(across)?.stretched(across, size)?;
        spread.diagonal_offsets()?.eq(offset).if_else(spread, false).checked()
    }

    /// [`diag_embed`](Self::diag_embed) of a vector, or the [`diagonal`](Self::diagonal) of a
    /// matrix.
    ///
    /// # Errors
    /// If the tensor is neither.
    #[doc = example!([7], "x.diag(-1)?", "[[0 0]\n [7 0]]")]
    #[track_caller]
    pub fn diag(&self, offset: impl Axis) -> Result<Self> {
        let _call = self.enter("diag")?;
        match self.shape() {
            [_] => self.diag_embed(offset),
            [_, _] => self.diagonal(offset, 0, 1),
            shape => bail!(Shape, "needs a vector or a matrix, not {shape:?}"),
        }
    }

    /// The [`sum`](Self::sum) of the main diagonal of the last two axes.
    ///
    /// # Errors
    /// If there are fewer axes.
    #[doc = example!([[1, 2], [3, 4]], "x.trace()?", "5")]
    #[track_caller]
    pub fn trace(&self) -> Result<Self> {
        let _call = self.enter("trace")?;
        self.diagonal(0, -2, -1)?.sum(-1)
    }

    /// The matrices of the last two axes, with zeros above a diagonal.
    ///
    /// # Errors
    /// If there are fewer axes.
    #[doc = example!([[1, 2], [3, 4]], "x.tril(0)?", "[[1 0]\n [3 4]]")]
    #[track_caller]
    pub fn tril(&self, offset: impl Axis) -> Result<Self> {
        let _call = self.enter("tril")?;
        let offsets = self.diagonal_offsets()?;
        offsets.le(self.nearest_offset(offset)?).if_else(self, false).checked()
    }

    /// The matrices of the last two axes, with zeros below a diagonal.
    ///
    /// # Errors
    /// If there are fewer axes.
    #[doc = example!([[1, 2], [3, 4]], "x.triu(1)?", "[[0 2]\n [0 0]]")]
    #[track_caller]
    pub fn triu(&self, offset: impl Axis) -> Result<Self> {
        let _call = self.enter("triu")?;
        let offsets = self.diagonal_offsets()?;
        offsets.ge(self.nearest_offset(offset)?).if_else(self, false).checked()
    }

    /// Which diagonal each element is on.
    fn diagonal_offsets(&self) -> Result<Self> {
        let rank = self.rank();
        ensure!(rank >= 2, Shape, "needs matrices, not {:?}", self.shape());
        Ok(self.coordinates(rank - 1)? - self.coordinates(rank - 2)?)
    }

    /// `offset`, or if that is far outside the matrices one just outside, which a kernel can hold.
    fn nearest_offset(&self, offset: impl Axis) -> Result<isize> {
        Ok(offset.signed().clamp(-(self.size(-2)? as isize), self.size(-1)? as isize))
    }

    fn diagonal_view(&self, offset: isize, rows: usize, columns: usize) -> Result<Self> {
        let shape = self.shape();
        ensure!(rows != columns, Axis, "axis {rows} of {shape:?} is named twice");
        let [top, left] = [offset.min(0), offset.max(0)].map(isize::unsigned_abs);
        let length = shape[rows].saturating_sub(top).min(shape[columns].saturating_sub(left));
        let others: Shape =
            (0..shape.len()).filter(|&axis| axis != rows && axis != columns).collect();
        self.viewed(&|layout| {
            let square = layout.narrow(rows, top, length).narrow(columns, left, length);
            let stride = square.strides[rows] + square.strides[columns];
            Ok(square.permute(&others).insert(others.len(), length, stride))
        })
    }
}
