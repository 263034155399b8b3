//! Attention.

use super::RawTensor;
use super::bindings::Bindings;
use crate::op::{Attention, Op};
use crate::{Number, Result, Scalar};

impl RawTensor {
    /// The [`Attention`] of this query, on operands of the shapes and dtypes that it takes, which
    /// may be empty. `diagonal` may be any number.
    pub fn attention(
        &self,
        [key, value]: [&Self; 2],
        mask: Option<&Self>,
        diagonal: Option<isize>,
        scale: f64,
    ) -> Result<Self> {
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
            return blank(self)?.attention([&blank(key)?, value], mask, diagonal, 1.0);
        }

        // Heads that were split from one row of features are likely to be joined into one again.
        let result = if self.layout.strides[1].abs() < self.layout.strides[2].abs() {
            let swapped =
                Self::allocate(&[batch, queries, heads, width], self.dtype, &self.device)?;
            swapped.view(swapped.layout.transpose(1, 2))
        } else {
            Self::allocate(&shape, self.dtype, &self.device)?
        };
        let mut bindings = Bindings::default();
        let op = Attention {
            query: bindings.operand(self)?,
            key: bindings.operand(key)?,
            value: bindings.operand(value)?,
            mask: bindings.optional(mask)?,
            diagonal: diagonal
                .map(|diagonal| diagonal.max(-(queries as isize)))
                .filter(|&diagonal| diagonal < keys as isize - 1),
            scale: Number::new(scale.into(), self.dtype)?,
            output: bindings.operand(&result)?,
        };
        self.device.execute(&Op::Attention(op), &bindings.0)?;
        Ok(result)
    }
}
