//! Where a matrix has entries, and how the work of a product over them is shared out.
//!
//! Invariant: offsets rise from 0 to the number of entries, and every index is a column. Kernels rely
//! on that without checking.
//!
//! No kernel meets a long row. Such a row is cut into pieces that are multiplied as rows of their
//! own, and a second product, with a matrix of ones, joins them again. So the work is even on every
//! backend, and each sum has an order that depends on the pattern alone.

use std::sync::{Arc, OnceLock};

use twinsor_core::op::SparseProduct;
use twinsor_core::raw::Indices;
use twinsor_core::raw::sparse_product::SparseRows;

use crate::{Order, Result, Side, Tensor};

/// A matrix without its values. Matrices that differ only in those share one.
pub(super) struct Pattern {
    pub shape: [usize; 2],
    /// i32 of `[rows + 1]`: where each row's entries begin, and where the last one's end.
    pub offsets: Tensor,
    /// i32 of `[entries]`: the column of each.
    pub indices: Tensor,
    /// The offsets of the rows' pieces.
    pieces: Tensor,
    blocks: Tensor,
    /// Which pieces make up each row, if some row has several.
    pub joints: Option<Box<Self>>,
    entry_rows: OnceLock<Tensor>,
    transposed: OnceLock<Transposed>,
}

/// The pattern of the transposed matrix.
pub(super) struct Transposed {
    pub pattern: Arc<Pattern>,
    /// For each of its entries, where that stands in the original.
    pub origins: Tensor,
}

impl Pattern {
    /// The pattern of `offsets` and `indices`, which keep the module's invariant.
    pub fn new(offsets: &[i32], indices: Tensor, columns: usize) -> Result<Self> {
        let device = indices.device().clone();
        let upload = |numbers: &[i32]| Tensor::from_slice(numbers, [numbers.len()], &device);
        let whole = upload(offsets)?;
        let (pieces, blocks, joints) = match cut(offsets) {
            None => (whole.clone(), SparseProduct::blocks(offsets), None),
            Some([pieces, joints]) => {
                let count = pieces.len() - 1;
                let joints = Self::new(&joints, Tensor::positions(&[count], &device)?, count)?;
                (upload(&pieces)?, SparseProduct::blocks(&pieces), Some(Box::new(joints)))
            }
        };
        let indices = indices.contiguous()?;
        indices.realize()?;
        Ok(Self {
            shape: [offsets.len() - 1, columns],
            offsets: whole,
            indices,
            pieces,
            blocks: Tensor::from_slice(blocks.as_flattened(), [blocks.len(), 2], &device)?,
            joints,
            entry_rows: OnceLock::new(),
            transposed: OnceLock::new(),
        })
    }

    /// The pattern of entries whose `rows` are in ascending order.
    pub fn of_sorted(rows: &Tensor, indices: Tensor, shape: [usize; 2]) -> Result<Self> {
        let all = Tensor::positions(&[shape[0] + 1], rows.device())?;
        Self::new(&rows.searchsorted(&all, Side::Left)?.to_vec()?, indices, shape[1])
    }

    /// The rows' pieces with `values`, as the core takes them.
    pub fn pieces<'a>(&'a self, values: &'a Tensor) -> SparseRows<'a> {
        let [offsets, blocks, indices, values] =
            [&self.pieces, &self.blocks, &self.indices, values].map(Tensor::raw);
        SparseRows { offsets, blocks, indices, values }
    }

    /// i32 of `[entries]`: the row of each.
    pub fn entry_rows(&self) -> Result<&Tensor> {
        cached(&self.entry_rows, || {
            let entries = Tensor::positions(self.indices.shape(), self.indices.device())?;
            let ends = self.offsets.narrow(0, 1, self.shape[0])?;
            let rows = ends.searchsorted(&entries, Side::Right)?;
            rows.realize().map(|()| rows)
        })
    }

    /// i32 of `[rows]`: the entries in each.
    pub fn row_lengths(&self) -> Result<Tensor> {
        (self.offsets.narrow(0, 1, self.shape[0])? - self.offsets.narrow(0, 0, self.shape[0])?)
            .checked()
    }

    pub fn transposed(&self) -> Result<&Transposed> {
        cached(&self.transposed, || {
            let (rows, origins) = self.indices.sort(0, Order::Ascending)?;
            let indices = self.entry_rows()?.selected(0, &origins, Indices::Trusted)?;
            let pattern = Self::of_sorted(&rows, indices, [self.shape[1], self.shape[0]])?;
            Ok(Transposed { pattern: Arc::new(pattern), origins })
        })
    }
}

/// If any row is long: the offsets of the rows' pieces, and the offsets of the rows among those.
fn cut(offsets: &[i32]) -> Option<[Vec<i32>; 2]> {
    const LONGEST: usize = SparseProduct::LONGEST_ROW;
    if offsets.windows(2).all(|row| (row[1] - row[0]) as usize <= LONGEST) {
        return None;
    }
    let (mut pieces, mut joints) = (Vec::new(), vec![0]);
    for row in offsets.windows(2) {
        pieces.extend((row[0]..row[1]).step_by(LONGEST));
        joints.push(pieces.len() as i32);
    }
    pieces.extend(offsets.last());
    Some([pieces, joints])
}

fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
