//! Matrix products.

use smallvec::SmallVec;

use super::RawTensor;
use super::product::Pairing;
use crate::dtype::summed;
use crate::layout::{broadcast_shapes, merge_axes};
use crate::op::Matmul;
use crate::{DType, Result, Shape, bail};

impl RawTensor {
    /// The pending product of `[.., rows, k]` and `[.., k, columns]`, with the batch axes
    /// broadcast. Its dtype is that of a sum of the promoted operands.
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        self.matmul_as(rhs, summed(self.dtype.promote(rhs.dtype)))
    }

    /// [`matmul`](Self::matmul), summed in the arithmetic type of `dtype` and brought into `dtype`.
    pub fn matmul_as(&self, rhs: &Self, dtype: DType) -> Result<Self> {
        let ([left @ .., rows, k], [right @ .., _, columns]) = (self.shape(), rhs.shape()) else {
            bail!(Shape, "needs matrices, not {:?} and {:?}", self.shape(), rhs.shape());
        };
        let Ok(batch) = broadcast_shapes(left, right) else {
            bail!(Shape, "batch sizes differ: {:?} x {:?}", self.shape(), rhs.shape());
        };
        let batched = |matrix: [usize; 2]| batch.iter().copied().chain(matrix).collect::<Shape>();
        let shape = batched([*rows, *columns]);
        let (left, right) = (batched([*rows, *k]), batched([*k, *columns]));
        Self::product(Pairing::Matmul, [(self, &left), (rhs, &right)], &shape, dtype)
    }
}

/// Merges the batch axes, and turns those that share the right operand into more rows: a linear
/// layer over `[batch, tokens, features]` is one tall product.
pub(super) fn merge_batches(op: &mut Matmul) {
    // The right operand takes part as a layout that repeats along the rows.
    let row_axis = op.output.layout.rank() - 2;
    let mut rhs = op.rhs.layout.insert(row_axis, op.output.layout.shape[row_axis], 0);
    let mut layouts: SmallVec<[_; 12]> =
        [&mut rhs, &mut op.lhs.layout, &mut op.output.layout].into_iter().collect();
    layouts.extend(op.epilogue.inputs.iter_mut().map(|input| &mut input.layout));
    layouts.extend(op.extra_outputs.iter_mut().map(|output| &mut output.layout));

    let mut leading = merge_axes(&mut layouts, 0..row_axis + 1);
    if layouts[0].strides[leading - 1] != 0 {
        // There was one row, and merging dropped its axis.
        leading += merge_axes(&mut layouts, leading..leading);
    }
    if leading == 1 {
        leading += merge_axes(&mut layouts, 0..0);
    }
    drop(layouts);
    op.rhs.layout = rhs.select(leading - 1, 0);
}
