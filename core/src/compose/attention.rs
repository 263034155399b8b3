//! Attention as two matrix products around a softmax, and its gradients as five.

use std::array::from_fn;

use super::pieces::{Piece, pieces, volume};
use crate::backend::Call;
use crate::dtype::widened;
use crate::expr::Binary::{Add, Eq, Le, Mul, Sub};
use crate::op::{Attention, AttentionBackward, Fold, Operand};
use crate::{DType, Layout, RawTensor, Result};

const HIDDEN: f64 = f64::NEG_INFINITY;
/// The backward pass holds several matrices of scores, so each is this many times smaller.
const BACKWARD_SHARE: usize = 8;

/// Some queries with the keys that they see. Its axes are the batch, the key heads, the heads that share one, and a
/// matrix's two.
struct Block<'a> {
    op: &'a Attention,
    call: &'a Call<'a>,
    piece: Piece<4>,
    /// The keys past the last query's diagonal are hidden from the whole block.
    seen: usize,
}

impl<'a> Block<'a> {
    /// Blocks whose scores would fit a temporary so many `times`.
    fn all(op: &'a Attention, call: &'a Call<'a>, times: usize) -> impl Iterator<Item = Self> {
        let [batch, heads, queries, width]: [usize; 4] =
            from_fn(|axis| op.output.layout.shape[axis]);
        let (key_heads, keys) = (op.key.layout.shape[1], op.key.layout.shape[2]);
        let shape = [batch, key_heads, heads / key_heads, queries];
        let temporary =
            move |sizes: [usize; 4]| volume(sizes).saturating_mul(times * keys.max(width));
        pieces(shape, &[0, 1, 2, 3], temporary, widened(op.query.dtype), call.device).map(
            move |piece| {
                let seen = op
                    .diagonal
                    .map_or(keys, |it| piece.0[3].end.saturating_add_signed(it).clamp(1, keys));
                Self { op, call, piece, seen }
            },
        )
    }

    fn per_query(&self, layout: &Layout) -> Layout {
        let key_heads = self.op.key.layout.shape[1];
        let sharing = layout.shape[1] / key_heads;
        let mut grouped = layout.insert(1, key_heads, layout.strides[1] * sharing as isize);
        grouped.shape[2] = sharing;
        self.piece.cut(&grouped, 0..4)
    }

    fn per_key(&self, layout: &Layout) -> Layout {
        self.piece.cut(layout, 0..2).narrow(2, 0, self.seen).insert(2, 1, 0)
    }

    fn of_queries(&self, operand: &Operand) -> RawTensor {
        RawTensor::of(operand, self.call).view(self.per_query(&operand.layout))
    }

    fn of_keys(&self, operand: &Operand) -> RawTensor {
        RawTensor::of(operand, self.call).view(self.per_key(&operand.layout))
    }

    fn scores(&self) -> Result<RawTensor> {
        let Self { op, call, piece, seen } = self;
        let dots = self
            .of_queries(&op.query)
            .matmul_as(&transposed(&self.of_keys(&op.key)), widened(op.query.dtype))?;
        let mut scores = dots.with(Mul, op.scale.scalar())?;
        if let Some(mask) = &op.mask {
            let mask =
                RawTensor::of(mask, call).view(self.per_query(&mask.layout).narrow(4, 0, *seen));
            scores = match mask.dtype() {
                DType::Bool => mask.select((&scores).into(), HIDDEN.into())?,
                _ => scores.with(Add, &mask)?,
            };
        }
        if let Some(diagonal) = op.diagonal {
            let rows = &piece.0[3];
            let last = RawTensor::positions(&[rows.len(), 1], call.device)?
                .with(Add, rows.start as isize + diagonal)?;
            let visible = RawTensor::positions(&[*seen], call.device)?.with(Le, &last)?;
            scores = visible.select((&scores).into(), HIDDEN.into())?;
        }
        Ok(scores)
    }

    /// `values`, which are shaped as the scores, with zeros where a weight is dropped.
    fn kept(&self, values: &RawTensor) -> Result<RawTensor> {
        let Some(seeds) = &self.op.seeds else { return Ok(values.clone()) };
        // As a product's epilogue, the hash would take the registers of its sums.
        let keeps = self.of_queries(seeds).keeps(self.seen, self.op.threshold)?.realized()?;
        keeps.select(values.into(), 0.into())
    }

    /// `rows`, with zeros for each query whose `scores` are all hidden.
    fn unless_blind(&self, rows: RawTensor, scores: &RawTensor) -> Result<RawTensor> {
        if self.op.mask.is_none() && self.op.diagonal.is_none_or(|diagonal| diagonal >= 0) {
            return Ok(rows);
        }
        let blind = scores.fold(Fold::Max, &[4], scores.dtype())?.with(Eq, HIDDEN)?;
        blind.select(0.into(), (&rows).into())
    }

    /// Adds `leftᵀ · right`, summed over the heads that share a key, to the block's keys in `sums`.
    fn add_to_keys(&self, sums: &mut RawTensor, left: &RawTensor, right: &RawTensor) -> Result<()> {
        let stacked = |rows: &RawTensor| {
            let [batch, key_heads, sharing, queries, columns] = from_fn(|axis| rows.shape()[axis]);
            rows.reshape(&[batch, key_heads, 1, sharing * queries, columns])
        };
        let term = transposed(&stacked(left)?).matmul_as(&stacked(right)?, sums.dtype())?;
        sums.update(&|all| Ok(self.per_key(all)), &|old| old.with(Add, &term))
    }
}

fn transposed(matrices: &RawTensor) -> RawTensor {
    matrices.view(matrices.layout().transpose(3, 4))
}

pub(crate) fn attention(op: &Attention, call: &Call<'_>) -> Result<()> {
    Block::all(op, call, 1).try_for_each(|block| {
        let scores = block.scores()?;
        let mixed = block
            .kept(&scores.softmax(4, false)?)?
            .matmul_as(&block.of_keys(&op.value), op.output.dtype)?;
        block.unless_blind(mixed, &scores)?.finish(
            None,
            [&op.output],
            &|layout| block.per_query(layout),
            call,
        )
    })
}

pub(crate) fn attention_backward(op: &AttentionBackward, call: &Call<'_>) -> Result<()> {
    let forward = &op.forward;
    let (dtype, arith) = (forward.query.dtype, widened(forward.query.dtype));
    let zeros = |of: &Operand| RawTensor::full(0.into(), &of.layout.shape, arith, call.device);
    let (mut of_keys, mut of_values) = (zeros(&forward.key)?, zeros(&forward.value)?);
    let store = |value: RawTensor, output: &Operand, window: &dyn Fn(&Layout) -> Layout| {
        value.cast(output.dtype)?.finish(None, [output], window, call)
    };
    let scale = forward.scale.scalar();
    for block in Block::all(forward, call, BACKWARD_SHARE) {
        let (scores, gradient) = (block.scores()?, block.of_queries(op.gradient()));
        let weights = block.unless_blind(scores.softmax(4, false)?, &scores)?;
        block.add_to_keys(&mut of_values, &block.kept(&weights)?.cast(dtype)?, &gradient)?;

        let of_weights = gradient.matmul_as(&transposed(&block.of_keys(&forward.value)), arith)?;
        let of_scores = block
            .kept(&of_weights)?
            .with(Sub, &block.of_queries(&op.mean))?
            .with(Mul, &weights)?
            .cast(dtype)?;
        drop(of_weights);
        let of_scores = of_scores.realized()?;
        block.add_to_keys(&mut of_keys, &of_scores, &block.of_queries(&forward.query))?;
        let of_queries =
            of_scores.matmul_as(&block.of_keys(&forward.key), arith)?.with(Mul, scale)?;
        store(of_queries, &op.outputs[0], &|layout| block.per_query(layout))?;
    }
    store(of_keys.with(Mul, scale)?, &op.outputs[1], &Layout::clone)?;
    store(of_values, &op.outputs[2], &Layout::clone)
}
