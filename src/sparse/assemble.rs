//! Making a [`Csr`] from the user's numbers, which are checked here, once.

use std::sync::Arc;

use twinsor_core::raw::{Indices, countable};
use twinsor_core::{Site, bail, ensure};

use super::Csr;
use super::host::HostCsr;
use super::merge::Entries;
use super::pattern::Pattern;
use crate::real::require_real;
use crate::{DType, Device, Element, Result, Tensor};

/// # Making one
///
/// Each of these fails if the values are not f32 or f64, or if an i32 cannot count the rows, the
/// columns or the entries. Those that take tensors wait for the device, and are differentiable in the
/// values.
impl Csr {
    /// A matrix of `(row, column, value)` triplets in any order, which the host sorts. Duplicates
    /// are summed.
    ///
    /// # Errors
    /// If a triplet lies outside `shape`.
    ///
    /// ```
    /// # use twinsor::{Device, sparse::Csr};
    /// let a = Csr::from_triplets([(1, 0, 2.0), (0, 1, 3.0), (1, 0, 5.0)], [2, 2], &Device::cpu())?;
    /// assert_eq!(a.to_dense()?.to_vec::<f64>()?, [0.0, 3.0, 7.0, 0.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn from_triplets<T: Element + Into<f64>>(
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
        shape: [usize; 2],
        device: &Device,
    ) -> Result<Self> {
        let _call = Site::enter("Csr::from_triplets");
        admit(shape, T::DTYPE)?;
        let entry = |(number, (row, column, value)): (usize, (usize, usize, T))| {
            ensure!(
                row < shape[0] && column < shape[1],
                Index,
                "triplet {number}, at row {row} and column {column}, is outside {shape:?}"
            );
            Ok(([row as i32, column as i32], value.into()))
        };
        let entries = triplets.into_iter().enumerate().map(entry).collect::<Result<_>>()?;
        HostCsr::assemble(shape, entries)?.upload(T::DTYPE, device)
    }

    /// A matrix of triplets that stand in three vectors on a device, which sorts them. The indices
    /// may have any integer dtype. Duplicates are summed.
    ///
    /// # Errors
    /// If the three are not vectors of one length, or an index lies outside `shape`.
    #[doc(alias = "sparse_coo_tensor", alias = "from_coo")]
    #[track_caller]
    pub fn from_coordinates(
        rows: &Tensor,
        columns: &Tensor,
        values: &Tensor,
        shape: [usize; 2],
    ) -> Result<Self> {
        let _call = values.enter_with("Csr::from_coordinates", [rows, columns])?;
        admit(shape, values.dtype())?;
        let rows = checked_indices(rows, values, "row", shape[0])?;
        let columns = checked_indices(columns, values, "column", shape[1])?;
        Entries { rows, columns, values: values.clone() }.merged()?.compressed(shape)
    }

    /// A matrix that is compressed already: row `i` has the columns and values from `row_offsets[i]`
    /// up to `row_offsets[i + 1]`. Indices may have any integer dtype. A row's columns may stand in
    /// any order, and one that stands twice counts twice.
    ///
    /// # Errors
    /// If the offsets are not one more than the rows, or do not rise from 0 to the number of values;
    /// or if a column lies outside `shape`.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, sparse::Csr};
    /// let offsets = Tensor::new([0, 2, 2], &Device::cpu())?;
    /// let columns = Tensor::new([0, 2], offsets.device())?;
    /// let values = Tensor::new([1.0f32, 5.0], offsets.device())?;
    /// let a = Csr::from_parts(&offsets, &columns, &values, [2, 3])?;
    /// assert_eq!(a.to_dense()?.to_string(), "[[1. 0. 5.]\n [0. 0. 0.]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "sparse_csr_tensor")]
    #[track_caller]
    pub fn from_parts(
        row_offsets: &Tensor,
        column_indices: &Tensor,
        values: &Tensor,
        shape: [usize; 2],
    ) -> Result<Self> {
        let _call = values.enter_with("Csr::from_parts", [row_offsets, column_indices])?;
        admit(shape, values.dtype())?;
        let indices = checked_indices(column_indices, values, "column", shape[1])?;
        let offsets = checked_offsets(row_offsets, shape[0], values.numel())?;
        let pattern = Arc::new(Pattern::new(&offsets, indices, shape[1])?);
        Ok(Self { pattern, values: values.clone() })
    }

    /// The identity matrix.
    ///
    /// # Errors
    /// If the device lacks the dtype or the memory.
    #[doc(alias = "eye")]
    #[track_caller]
    pub fn identity(order: usize, dtype: DType, device: &Device) -> Result<Self> {
        let _call = Site::enter("Csr::identity");
        admit([order; 2], dtype)?;
        Self::from_diagonals(&[(0, &Tensor::ones([], dtype, device)?)], [order; 2])
    }

    /// A matrix of diagonals, each with its offset above the main one. A diagonal is a vector of its length, or a
    /// number for all of it. Two with one offset are summed.
    ///
    /// # Errors
    /// If there is no diagonal, or one has another length or device.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, sparse::Csr};
    /// let (main, beside) = (Tensor::new([2.0f32, 3.0], &Device::cpu())?, Tensor::new(-1.0f32, &Device::cpu())?);
    /// let a = Csr::from_diagonals(&[(0, &main), (1, &beside)], [2, 3])?;
    /// assert_eq!(a.to_dense()?.to_vec::<f32>()?, [2.0, -1.0, 0.0, 0.0, 3.0, -1.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "diags", alias = "spdiags")]
    #[track_caller]
    pub fn from_diagonals(diagonals: &[(isize, &Tensor)], shape: [usize; 2]) -> Result<Self> {
        let _call = Site::enter("Csr::from_diagonals");
        ensure!(!diagonals.is_empty(), Argument, "needs at least one diagonal");
        let entries = |&(offset, values): &(isize, &Tensor)| {
            values.raw().status()?;
            admit(shape, values.dtype())?;
            let start =
                if offset < 0 { [offset.unsigned_abs(), 0] } else { [0, offset.unsigned_abs()] };
            let [row, column] = [0, 1].map(|axis| start[axis].min(shape[axis]));
            let (length, given) = ((shape[0] - row).min(shape[1] - column), values.shape());
            ensure!(
                given.is_empty() || given == [length],
                Shape,
                "the diagonal {offset} of {shape:?} has {length} elements, not {given:?}"
            );
            let along = Tensor::positions(&[length], values.device())?;
            Ok(Entries {
                rows: &along + row,
                columns: along + column,
                values: values.broadcast_to([length])?,
            })
        };
        Entries::joined(&diagonals.iter().map(entries).collect::<Result<Vec<_>>>()?)?
            .merged()?
            .compressed(shape)
    }

    /// The elements of a dense matrix that are not 0.
    ///
    /// # Errors
    /// If `dense` has not two axes.
    #[doc(alias = "to_sparse_csr")]
    #[track_caller]
    pub fn from_dense(dense: &Tensor) -> Result<Self> {
        let _call = dense.enter("Csr::from_dense")?;
        let &[rows, columns] = dense.shape() else {
            bail!(Shape, "needs a matrix, not {:?}", dense.shape());
        };
        admit([rows, columns], dense.dtype())?;
        let elements = dense.flatten(0, 1)?;
        let places = elements.nonzero()?.flatten(0, 1)?;
        let pattern =
            Pattern::of_sorted(&places.floor_divide(columns), &places % columns, [rows, columns])?;
        let values = elements.selected(0, &places, Indices::Trusted)?;
        Ok(Self { pattern: Arc::new(pattern), values })
    }
}

/// Refuses a shape or a dtype that no matrix can have.
pub(super) fn admit(shape: [usize; 2], dtype: DType) -> Result<()> {
    require_real(dtype)?;
    let most = i32::MAX as usize - 1;
    ensure!(
        shape[0].max(shape[1]) <= most,
        Shape,
        "{shape:?} has more than {most} rows or columns"
    );
    Ok(())
}

/// `indices` as i32, if there is one for each of `values` and all lie in `0..extent`.
fn checked_indices(indices: &Tensor, values: &Tensor, kind: &str, extent: usize) -> Result<Tensor> {
    let (dtype, given, wanted) = (indices.dtype(), indices.shape(), values.shape());
    ensure!(dtype.is_integer(), DType, "{kind} indices must be integers, not {dtype}");
    ensure!(
        given.len() == 1 && given == wanted,
        Shape,
        "{kind} indices and values must be vectors of one length, not {given:?} and {wanted:?}"
    );
    countable(indices.numel())?;
    if indices.numel() > 0 {
        for extreme in [indices.amin(0)?, indices.amax(0)?] {
            let index = integers(&extreme)?[0];
            let inside = (0..extent as i64).contains(&index);
            ensure!(inside, Index, "the {kind} index {index} is outside 0..{extent}");
        }
    }
    indices.to_dtype(DType::I32).checked()
}

/// The offsets of so many `rows`, if they rise from 0 to `entries`.
fn checked_offsets(offsets: &Tensor, rows: usize, entries: usize) -> Result<Vec<i32>> {
    let (dtype, given, wanted) = (offsets.dtype(), offsets.shape(), [rows + 1]);
    ensure!(dtype.is_integer(), DType, "row offsets must be integers, not {dtype}");
    ensure!(given == wanted, Shape, "{rows} rows need offsets of {wanted:?}, not {given:?}");
    let offsets = integers(offsets)?;
    let (first, last) = (offsets[0], offsets[rows]);
    ensure!(
        first == 0 && last == entries as i64,
        Index,
        "row offsets must run from 0 to {entries}, the number of values, not from {first} to {last}"
    );
    if let Some(row) = offsets.windows(2).position(|ends| ends[0] > ends[1]) {
        let (start, end) = (offsets[row], offsets[row + 1]);
        bail!(Index, "row offsets must not fall, but row {row} runs from {start} to {end}");
    }
    Ok(offsets.into_iter().map(|offset| offset as i32).collect())
}

/// The elements of any integer dtype. The host widens them, since the device may lack i64.
fn integers(tensor: &Tensor) -> Result<Vec<i64>> {
    tensor.to_device(&Device::cpu())?.to_dtype(DType::I64).to_vec()
}
