//! Attention, as two matrix products around a softmax.

use std::array::from_fn;

use super::pieces::{pieces, volume};
use crate::backend::Call;
use crate::dtype::widened;
use crate::expr::Binary::{Add, Eq, Le, Mul};
use crate::op::{Attention, Fold};
use crate::{DType, Layout, RawTensor, Result};

const HIDDEN: f64 = f64::NEG_INFINITY;

pub(crate) fn attention(op: &Attention, call: &Call<'_>) -> Result<()> {
    let [batch, heads, queries, width]: [usize; 4] = from_fn(|axis| op.output.layout.shape[axis]);
    let (key_heads, keys) = (op.key.layout.shape[1], op.key.layout.shape[2]);
    let (group, arith) = (heads / key_heads, widened(op.query.dtype));
    let shape = [batch, key_heads, group, queries];
    let temporary = |sizes: [usize; 4]| volume(sizes).saturating_mul(keys.max(width));

    for piece in pieces(shape, &[0, 1, 2, 3], temporary, arith, call.device) {
        let rows = &piece.0[3];
        // The keys past the last query's diagonal are hidden from the whole piece.
        let seen = op
            .diagonal
            .map_or(keys, |diagonal| rows.end.saturating_add_signed(diagonal).clamp(1, keys));
        let per_query = |layout: &Layout| {
            let mut grouped = layout.insert(1, key_heads, layout.strides[1] * group as isize);
            grouped.shape[2] = group;
            piece.cut(&grouped, 0..4)
        };
        let per_key = |layout: &Layout| piece.cut(layout, 0..2).narrow(2, 0, seen).insert(2, 1, 0);
        let query = RawTensor::of(&op.query, call).view(per_query(&op.query.layout));
        let key = RawTensor::of(&op.key, call).view(per_key(&op.key.layout).transpose(3, 4));
        let value = RawTensor::of(&op.value, call).view(per_key(&op.value.layout));

        let mut scores = query.matmul_as(&key, arith)?;
        scores = scores.with(Mul, op.scale.scalar())?;
        if let Some(mask) = &op.mask {
            let mask = RawTensor::of(mask, call).view(per_query(&mask.layout).narrow(4, 0, seen));
            scores = match mask.dtype() {
                DType::Bool => mask.select((&scores).into(), HIDDEN.into())?,
                _ => scores.with(Add, &mask)?,
            };
        }
        if let Some(diagonal) = op.diagonal {
            let last = RawTensor::positions(&[rows.len(), 1], call.device)?
                .with(Add, rows.start as isize + diagonal)?;
            let visible = RawTensor::positions(&[seen], call.device)?.with(Le, &last)?;
            scores = visible.select((&scores).into(), HIDDEN.into())?;
        }

        let mut mixed = scores.softmax(4, false)?.matmul_as(&value, op.output.dtype)?;
        if op.mask.is_some() || op.diagonal.is_some_and(|diagonal| diagonal < 0) {
            let blind = scores.fold(Fold::Max, &[4], arith)?.with(Eq, HIDDEN)?;
            mixed = blind.select(0.into(), (&mixed).into())?;
        }
        mixed.finish(None, [&op.output], &per_query, call)?;
    }
    Ok(())
}
