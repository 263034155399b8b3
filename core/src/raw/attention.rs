//! Attention.

use super::RawTensor;
use super::bindings::Bindings;
use crate::expr::Binary::{Add, Le, Mul, Shr, Xor};
use crate::op::{Attention, AttentionBackward, Op};
use crate::{DType, Number, Result, Scalar};

/// What an [`Attention`] takes beside its three operands.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "`Attention` describes them")]
pub struct Scoring<'a> {
    pub mask: Option<&'a RawTensor>,
    /// It may be any number.
    pub diagonal: Option<isize>,
    pub scale: f64,
    pub seeds: Option<&'a RawTensor>,
    pub threshold: u32,
}

impl Scoring<'_> {
    /// With no mask and no dropout.
    pub fn new(diagonal: Option<isize>, scale: f64) -> Self {
        Self { mask: None, diagonal, scale, seeds: None, threshold: 0 }
    }
}

impl RawTensor {
    /// Whether the queries with these seeds keep each of so many `keys`, by [`Attention::draw`].
    pub fn keeps(&self, keys: usize, threshold: u32) -> Result<Self> {
        let [step, first, second] = Attention::DRAW_FACTORS;
        let steps = Self::positions(&[keys], &self.device)?.cast(DType::U32)?.with(Mul, step)?;
        let mixed = |bits: Self, shift: u32, factor: u32| {
            bits.with(Xor, &bits.with(Shr, shift)?)?.with(Mul, factor)
        };
        let draws = mixed(mixed(self.with(Add, &steps)?, 16, first)?, 13, second)?.with(Shr, 8)?;
        Self::full(threshold.into(), &[], DType::U32, &self.device)?.with(Le, &draws)
    }

    /// The [`Attention`] of this query, on operands of the shapes and dtypes that it takes, which
    /// may be empty.
    pub fn attention(&self, [key, value]: [&Self; 2], scoring: Scoring<'_>) -> Result<Self> {
        let [batch, heads, queries, head_dim] = std::array::from_fn(|axis| self.shape()[axis]);
        let (keys, width) = (value.shape()[2], value.shape()[3]);
        let zeros =
            |shape: &[usize]| Self::full(Scalar::Integer(0), shape, self.dtype, &self.device);
        let shape = [batch, heads, queries, width];
        if keys == 0 || shape.contains(&0) {
            return zeros(&shape);
        }
        if head_dim == 0 {
            let blank = |tensor: &Self| zeros(&[&tensor.shape()[..3], &[1]].concat());
            return blank(self)?
                .attention([&blank(key)?, value], Scoring { scale: 1.0, ..scoring });
        }

        let result = self.allocate_by_heads(&shape, self.dtype)?;
        let mut bindings = Bindings::default();
        let op = self.attention_op([key, value, &result], scoring, &mut bindings)?;
        self.device.execute(&Op::Attention(op), &bindings.0)?;
        Ok(result)
    }

    /// The [`AttentionBackward`] of this query, in `dtype`. Nothing is empty.
    pub fn attention_backward(
        &self,
        [key, value, gradient, mean]: [&Self; 4],
        scoring: Scoring<'_>,
        dtype: DType,
    ) -> Result<[Self; 3]> {
        let allocate = |operand: &Self| operand.allocate_by_heads(operand.shape(), dtype);
        let [of_query, of_key, of_value] = [allocate(self)?, allocate(key)?, allocate(value)?];
        let mut bindings = Bindings::default();
        let op = AttentionBackward {
            forward: self.attention_op([key, value, gradient], scoring, &mut bindings)?,
            mean: bindings.operand(mean)?,
            outputs: [
                bindings.operand(&of_query)?,
                bindings.operand(&of_key)?,
                bindings.operand(&of_value)?,
            ],
        };
        self.device.execute(&Op::AttentionBackward(op), &bindings.0)?;
        Ok([of_query, of_key, of_value])
    }

    fn attention_op(
        &self,
        [key, value, output]: [&Self; 3],
        Scoring { mask, diagonal, scale, seeds, threshold }: Scoring<'_>,
        bindings: &mut Bindings,
    ) -> Result<Attention> {
        Ok(Attention {
            query: bindings.operand(self)?,
            key: bindings.operand(key)?,
            value: bindings.operand(value)?,
            mask: bindings.optional(mask)?,
            diagonal: hiding(diagonal, self.shape()[2], key.shape()[2]),
            scale: Number::new(scale.into(), self.dtype)?,
            seeds: bindings.optional(seeds)?,
            threshold,
            output: bindings.operand(output)?,
        })
    }

    /// Heads that were split from one row of features, as this tensor's may be, are likely to be joined into one again.
    fn allocate_by_heads(&self, shape: &[usize], dtype: DType) -> Result<Self> {
        if self.layout.strides[1].abs() >= self.layout.strides[2].abs() {
            return Self::allocate(shape, dtype, &self.device);
        }
        let swapped =
            Self::allocate(&[shape[0], shape[2], shape[1], shape[3]], dtype, &self.device)?;
        Ok(swapped.view(swapped.layout.transpose(1, 2)))
    }
}

/// The diagonal within its range, if it hides any key.
fn hiding(diagonal: Option<isize>, queries: usize, keys: usize) -> Option<isize> {
    diagonal.map(|it| it.max(-(queries as isize))).filter(|&it| it < keys as isize - 1)
}
