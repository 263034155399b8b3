//! Products with a sparse matrix.

use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Fold, Input, Operand, Reduce, Reduction, SparseProduct};

use super::{MOST_STEPS, Plan, single_node};
use crate::launch::Builder;
use crate::work::{self, Work};

/// The inner products of a search.
const SUMS: usize = 5;

impl Plan {
    /// Adds a sparse product, unless the device has too little local memory for a block.
    pub fn sparse_product(&mut self, op: &SparseProduct) {
        let lanes = self.traits.lanes().min(16);
        let group = self.traits.group(0);
        // The terms with their gaps, the borders of the rows, and a partial sum for each work-item.
        let local = (SparseProduct::BLOCK_ENTRIES * 5 / 4 + group) * op.output.dtype.bits() / 8;
        if op.sizes()[1] >= lanes && op.dense.layout.strides[1].abs() <= 1 {
            self.over_vectors("sparse_vectors", &op.sizes(), lanes, |launch| {
                matrix(launch, op).operand(&op.dense).buffer(op.output.slot);
            });
        } else if self.traits.is_cpu() || local <= self.traits.local_memory {
            self.sparse_blocks(op, group);
        }
    }

    fn sparse_blocks(&mut self, op: &SparseProduct, group: usize) {
        let (width, blocks) = (op.sizes()[1], op.blocks.layout.shape[0] - 1);
        let search = (op.search.as_ref())
            .map(|search| (search, self.temporary(&[SUMS, blocks], op.output.dtype)));
        let weights = op.search.as_ref().and_then(|search| search.weights.as_ref());
        self.launch("sparse_blocks", group, blocks * width * group, |launch| {
            launch.define("BLOCK_ENTRIES", SparseProduct::BLOCK_ENTRIES);
            launch.define("BLOCK_ROWS", SparseProduct::BLOCK_ROWS);
            launch.define("SEARCHES", search.is_some()).define("WEIGHTED", weights.is_some());
            start(matrix(launch, op), &op.blocks);
            line(launch, &op.dense).counts([width]).stride(op.dense.layout.strides[1]);
            launch.buffer(op.output.slot);
            if let Some((search, shares)) = &search {
                line(launch.buffer(shares.slot).counts([blocks]), &search.residual);
                line(launch, weights.unwrap_or(&search.residual));
            }
        });
        if let Some((search, shares)) = search {
            self.sparse_search(shares, &search.scalars, group);
        }
    }

    fn sparse_search(&mut self, mut shares: Operand, scalars: &Operand, group: usize) {
        if shares.layout.shape[1] > MOST_STEPS * group {
            let Operand { slot, dtype, layout } = shares;
            shares = self.temporary(&[SUMS], dtype);
            let shape = layout.shape.clone();
            let values = single_node(
                NodeRule::Input(0),
                dtype,
                vec![Input { slot: Some(slot), dtype, layout }],
            );
            let reduction = Reduction::Fold(Fold::Sum);
            self.reduce(&Reduce { reduction, values, shape, output: shares.clone() });
        }
        self.launch("sparse_search", group, group, |launch| {
            launch.define("DTYPE", scalars.dtype).buffer(shares.slot);
            launch.counts([shares.layout.numel() / SUMS]).buffer(scalars.slot);
        });
    }
}

/// Adds the `csr_t` and its buffers.
fn matrix<'a>(launch: &'a mut Builder, op: &SparseProduct) -> &'a mut Builder {
    launch.define("DTYPE", op.output.dtype).reaches(op.output.layout.numel());
    start(launch, &op.offsets);
    start(launch, &op.indices);
    line(launch, &op.values)
}

/// Adds a pointer and an offset.
fn start<'a>(launch: &'a mut Builder, operand: &Operand) -> &'a mut Builder {
    launch.reaches(operand.layout.span().end).buffer(operand.slot).counts([operand.layout.offset])
}

/// Adds a pointer and the `line_t` of the operand's first axis.
fn line<'a>(launch: &'a mut Builder, operand: &Operand) -> &'a mut Builder {
    start(launch, operand).stride(operand.layout.strides[0])
}

impl Work for SparseProduct {
    fn work(&self) -> u64 {
        work::described(self)
    }
}
