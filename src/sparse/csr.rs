//! [`Csr`], and what it is turned into.

use std::fmt;
use std::sync::Arc;

use twinsor_core::ensure;
use twinsor_core::raw::Indices;

use super::measure::magnitude;
use super::pattern::Pattern;
use crate::real::require_real;
use crate::{DType, Device, Result, Tensor};

/// A sparse matrix of f32 or f64 on one [`Device`], in compressed sparse rows.
///
/// Like a [`Tensor`], it is a value that is cheap to clone. Its indices are checked when it is made,
/// and never change.
#[derive(Clone)]
#[must_use]
pub struct Csr {
    pub(super) pattern: Arc<Pattern>,
    pub(super) values: Tensor,
}

impl Csr {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.pattern.shape
    }

    /// The number of stored entries, which may include zeros.
    pub fn nnz(&self) -> usize {
        self.values.numel()
    }

    /// The values' type.
    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    /// The device that holds the matrix.
    pub fn device(&self) -> &Device {
        self.values.device()
    }

    /// Where each row's entries begin, and where the last row's end, as i32.
    #[doc(alias = "crow_indices", alias = "indptr")]
    pub fn row_offsets(&self) -> &Tensor {
        &self.pattern.offsets
    }

    /// The column of each entry, as i32.
    #[doc(alias = "col_indices")]
    pub fn column_indices(&self) -> &Tensor {
        &self.pattern.indices
    }

    /// The value of each entry.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// A matrix with other values in the same places, which neither copies nor waits. This is how a
    /// matrix is scaled, converted to another dtype, or given values that are being trained.
    ///
    /// # Errors
    /// If `values` is no vector of [`nnz`](Self::nnz) f32 or f64 on the matrix's device.
    ///
    /// ```
    /// # use twinsor::{Device, sparse::Csr};
    /// let a = Csr::from_triplets([(0, 1, 3.0f32)], [1, 2], &Device::cpu())?;
    /// assert_eq!(a.with_values(&(a.values() * 2))?.to_dense()?.to_string(), "[[0. 6.]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn with_values(&self, values: &Tensor) -> Result<Self> {
        let _call = self.values.enter_with("Csr::with_values", [values])?;
        require_real(values.dtype())?;
        let (given, wanted) = (values.shape(), self.values.shape());
        ensure!(given == wanted, Shape, "needs values of {wanted:?}, not {given:?}");
        Ok(Self { pattern: self.pattern.clone(), values: values.clone() })
    }

    /// The same matrix on `device`, moved through the host.
    ///
    /// # Errors
    /// If the device lacks the dtype or the memory.
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let _call = self.values.enter("Csr::to_device")?;
        if device == self.device() {
            return Ok(self.clone());
        }
        let values = self.values.to_device(device)?;
        let indices = self.column_indices().to_device(device)?;
        let pattern = Pattern::new(&self.row_offsets().to_vec()?, indices, self.shape()[1])?;
        Ok(Self { pattern: Arc::new(pattern), values })
    }

    /// The matrix with its zeros.
    ///
    /// # Errors
    /// If the device cannot hold it.
    #[track_caller]
    pub fn to_dense(&self) -> Result<Tensor> {
        let _call = self.values.enter("Csr::to_dense")?;
        let [rows, columns] = self.shape();
        let zeros = Tensor::zeros([rows, columns], self.dtype(), self.device())?.flatten(0, 1)?;
        let index = if zeros.numel() > i32::MAX as usize { DType::I64 } else { DType::I32 };
        let places = self.pattern.entry_rows()?.to_dtype(index) * columns + self.column_indices();
        zeros.index_add(0, &places, &self.values)?.reshape([rows, columns])
    }

    /// The transposed matrix, in compressed rows of its own. The first call sorts the entries on the
    /// device and waits. Later ones, also on matrices from [`with_values`](Self::with_values), only
    /// move the values.
    ///
    /// # Errors
    /// If the device runs out of memory.
    #[track_caller]
    pub fn transpose(&self) -> Result<Self> {
        let _call = self.values.enter("Csr::transpose")?;
        let transposed = self.pattern.transposed()?;
        let values = self.values.selected(0, &transposed.origins, Indices::Trusted)?;
        Ok(Self { pattern: transposed.pattern.clone(), values })
    }

    /// A vector of the main diagonal, with 0 where nothing is stored.
    ///
    /// # Errors
    /// If the device runs out of memory.
    #[track_caller]
    pub fn diagonal(&self) -> Result<Tensor> {
        let _call = self.values.enter("Csr::diagonal")?;
        let [rows, columns] = self.shape();
        let alone = self.with_values(&self.on_diagonal()?.if_else(&self.values, 0))?;
        let ones = Tensor::ones([], self.dtype(), self.device())?;
        ones.realize()?;
        alone.matmul(&ones.broadcast_to([columns])?)?.narrow(0, 0, rows.min(columns))
    }

    /// Whether the matrix is square, and no element differs from its mirror image by more than
    /// `tolerance` times the largest one off the diagonal. This waits.
    ///
    /// # Errors
    /// If the device runs out of memory.
    #[track_caller]
    pub fn is_symmetric(&self, tolerance: f64) -> Result<bool> {
        let _call = self.values.enter("Csr::is_symmetric")?;
        if self.shape()[0] != self.shape()[1] {
            return Ok(false);
        }
        let (rows, columns) = (self.pattern.entry_rows()?, self.column_indices());
        let values = self.on_diagonal()?.if_else(0, &self.values);
        let difference = Self::from_coordinates(
            &Tensor::cat(&[rows, columns], 0)?,
            &Tensor::cat(&[columns, rows], 0)?,
            &Tensor::cat(&[&values, &-&values], 0)?,
            self.shape(),
        )?;
        Ok(magnitude(&difference.values)? <= tolerance * magnitude(&values)?)
    }

    /// The same matrix, through which no gradient flows.
    pub fn detach(&self) -> Self {
        Self { pattern: self.pattern.clone(), values: self.values.detach() }
    }

    /// The number of rows, if that is also the number of columns.
    pub(super) fn order(&self) -> Result<usize> {
        let [rows, columns] = self.shape();
        ensure!(rows == columns, Shape, "needs a square matrix, not {:?}", self.shape());
        Ok(rows)
    }

    /// For each entry, whether it lies on the diagonal.
    fn on_diagonal(&self) -> Result<Tensor> {
        Ok(self.pattern.entry_rows()?.eq(self.column_indices()))
    }
}

impl fmt::Debug for Csr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Csr")
            .field("shape", &self.shape())
            .field("nnz", &self.nnz())
            .field("dtype", &self.dtype())
            .field("device", &self.device().info().spec)
            .finish()
    }
}
