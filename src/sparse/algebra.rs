//! Sums and products of sparse matrices, on the device.

use twinsor_core::raw::countable;
use twinsor_core::{bail, ensure};

use super::Csr;
use super::assemble::admit;
use super::merge::{Entries, pick};
use crate::real::download;
use crate::{Operand, Result, Side, Tensor};

/// A product is formed for as many rows at a time as have this many terms.
const MOST_TERMS: f64 = (1 << 24) as f64;

/// # Algebra
///
/// Dtypes are promoted, and all of these are differentiable in the values. A result stores each place that an operand's
/// entries lead to, even where they cancel. One with new places waits for the device.
impl Csr {
    /// The sum.
    ///
    /// # Errors
    /// If the shapes or the devices differ.
    ///
    /// ```
    /// # use twinsor::{DType, Device, sparse::Csr};
    /// let corner = Csr::from_triplets([(0, 1, 5.0f32)], [2, 2], &Device::cpu())?;
    /// let sum = corner.add(&Csr::identity(2, DType::F32, corner.device())?)?;
    /// assert_eq!(sum.to_dense()?.to_vec::<f32>()?, [1.0, 5.0, 0.0, 1.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn add(&self, other: &Self) -> Result<Self> {
        let _call = self.values.enter_with("Csr::add", [&other.values])?;
        let (own, others) = (self.shape(), other.shape());
        ensure!(own == others, Shape, "the shapes {own:?} and {others:?} differ");
        Entries::joined(&[Entries::of(self)?, Entries::of(other)?])?.merged()?.compressed(own)
    }

    /// The difference.
    ///
    /// # Errors
    /// As for [`add`](Self::add).
    #[track_caller]
    pub fn sub(&self, other: &Self) -> Result<Self> {
        let _call = self.values.enter("Csr::sub")?;
        self.add(&other.scale(-1.0)?)
    }

    /// Each entry times `factor`: a number, or a tensor that broadcasts to the matrix. So `[rows, 1]` scales the rows,
    /// and `[columns]` the columns.
    ///
    /// # Errors
    /// If the tensor does not broadcast, or is on another device.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor, sparse::Csr};
    /// let a = Csr::identity(2, DType::F32, &Device::cpu())?.scale(3.0)?;
    /// let scaled = a.scale(Tensor::new([1.0f32, 2.0], a.device())?)?;
    /// assert_eq!(scaled.diagonal()?.to_string(), "[3. 6.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "multiply")]
    #[track_caller]
    pub fn scale(&self, factor: impl Operand) -> Result<Self> {
        let _call = self.values.enter("Csr::scale")?;
        match factor.value().tensor() {
            Some(factors) => self.with_values(&(&self.values * self.at_entries(factors)?)),
            None => self.with_values(&(&self.values * factor)),
        }
    }

    /// The product with another sparse matrix, by expanding its terms, sorting them and summing them.
    ///
    /// # Errors
    /// If the inner sizes or the devices differ, or an i32 cannot count the entries.
    ///
    /// ```
    /// # use twinsor::{Device, sparse::Csr};
    /// let a = Csr::from_triplets([(0, 1, 2.0f32), (1, 0, 3.0)], [2, 2], &Device::cpu())?;
    /// assert_eq!(a.matmul_sparse(&a)?.diagonal()?.to_string(), "[6. 6.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "spgemm")]
    #[track_caller]
    pub fn matmul_sparse(&self, other: &Self) -> Result<Self> {
        let _call = self.values.enter_with("Csr::matmul_sparse", [&other.values])?;
        let (left, right) = (self.shape(), other.shape());
        ensure!(left[1] == right[0], Shape, "inner sizes differ: {left:?} x {right:?}");
        let (offsets, lengths) =
            (self.row_offsets().to_vec::<i32>()?, other.pattern.row_lengths()?);
        let ones = self.with_values(&self.values.detach().ones_like()?)?;
        let terms = download(&ones.matmul(&lengths.to_dtype(self.dtype()))?)?;

        let (entries, mut parts) = (Entries::of(self)?, Vec::new());
        let (mut first, mut count) = (0, 0.0);
        for end in 0..=terms.len() {
            if terms.get(end).is_none_or(|next| count > 0.0 && count + next > MOST_TERMS) {
                // The count was summed in floats.
                countable((count * 1.001) as usize)?;
                let (start, length) =
                    (offsets[first] as usize, (offsets[end] - offsets[first]) as usize);
                parts.push(expanded(&entries.narrowed(start, length)?, other, &lengths)?.merged()?);
                (first, count) = (end, 0.0);
            }
            count += terms.get(end).unwrap_or(&0.0);
        }
        countable(parts.iter().map(|part| part.values.numel()).sum())?;
        Entries::joined(&parts)?.compressed([left[0], right[1]])
    }

    /// The Kronecker product. With it, an operator on a grid is a sum of those along each axis.
    ///
    /// # Errors
    /// If the devices differ, or an i32 cannot count the rows, the columns or the entries.
    ///
    /// ```
    /// # use twinsor::{DType, Device, sparse::Csr};
    /// let line = Csr::from_triplets([(0, 0, 1.0f32), (0, 1, -1.0)], [1, 2], &Device::cpu())?;
    /// let grid = Csr::identity(2, DType::F32, line.device())?.kron(&line)?;
    /// assert_eq!(grid.to_dense()?.to_vec::<f32>()?, [1.0, -1.0, 0.0, 0.0, 0.0, 0.0, 1.0, -1.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn kron(&self, other: &Self) -> Result<Self> {
        let _call = self.values.enter_with("Csr::kron", [&other.values])?;
        let [rows, columns] = other.shape();
        let shape = [self.shape()[0].saturating_mul(rows), self.shape()[1].saturating_mul(columns)];
        admit(shape, self.dtype())?;
        countable(self.nnz().saturating_mul(other.nnz()))?;
        let (outer, inner) = (Entries::of(self)?, Entries::of(other)?);
        let pairs = Entries {
            rows: (outer.rows.unsqueeze(1)? * rows + inner.rows).flatten(0, 1)?,
            columns: (outer.columns.unsqueeze(1)? * columns + inner.columns).flatten(0, 1)?,
            values: (outer.values.unsqueeze(1)? * inner.values).flatten(0, 1)?,
        };
        pairs.merged()?.compressed(shape)
    }

    /// The element of `dense`, which broadcasts to the matrix, at each entry's place.
    fn at_entries(&self, dense: &Tensor) -> Result<Tensor> {
        self.values.raw().accepts(dense.raw())?;
        let (rows, columns, shape) =
            (self.pattern.entry_rows()?, self.column_indices(), self.shape());
        match *dense.shape() {
            [] | [1] | [1, 1] => dense.reshaped(&[]),
            [count, 1] if count == shape[0] => pick(&dense.flatten(0, 1)?, rows),
            [count] | [1, count] if count == shape[1] => pick(&dense.flatten(0, -1)?, columns),
            ref whole if whole == shape => dense.index(&[Some(rows), Some(columns)]),
            ref other => bail!(Shape, "{other:?} does not broadcast to the matrix {shape:?}"),
        }
    }
}

/// Each of `entries` times each entry of the row of `other` that its column names. `lengths` are those of the rows.
fn expanded(entries: &Entries, other: &Csr, lengths: &Tensor) -> Result<Entries> {
    let counts = pick(lengths, &entries.columns)?;
    let ends = counts.cumsum(0)?;
    let total: i32 = counts.sum(0)?.to_scalar()?;
    let terms = Tensor::positions(&[total as usize], ends.device())?;
    let own = ends.searchsorted(&terms, Side::Right)?;
    let others =
        terms + pick(&(pick(other.row_offsets(), &entries.columns)? - (ends - counts)), &own)?;
    Ok(Entries {
        rows: pick(&entries.rows, &own)?,
        columns: pick(other.column_indices(), &others)?,
        values: pick(&entries.values, &own)? * pick(&other.values, &others)?,
    })
}
