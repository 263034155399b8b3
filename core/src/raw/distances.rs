//! Distances between rows.

use super::RawTensor;
use super::bindings::Bindings;
use crate::layout::{broadcast_shapes, element_count};
use crate::op::{Distances, Op};
use crate::{Layout, Result};

impl RawTensor {
    /// The [`Distances`] of the rows of `[.., m, k]` from those of `other`, which is `[.., n, k]`. The leading axes
    /// broadcast.
    pub fn distances(&self, other: &Self, squared: bool) -> Result<Self> {
        self.accepts(other).and(self.status())?;
        let [(own_batch, own), (other_batch, others)] =
            [self, other].map(|it| it.shape().split_at(it.layout.rank() - 2));
        let batch = broadcast_shapes(own_batch, other_batch)?;
        let shape = [&batch[..], &[own[0], others[0]]].concat();
        if self.is_empty() || other.is_empty() {
            return Self::full(0.into(), &shape, self.dtype, &self.device);
        }
        let (count, mut bindings) = (element_count(&batch)?, Bindings::default());
        let mut rows = |matrices: &Self, sizes: &[usize]| {
            let all = matrices.broadcast(&[&batch, sizes].concat())?;
            bindings.operand(&all.reshape(&[count, sizes[0], sizes[1]])?)
        };
        let (a, b) = (rows(self, own)?, rows(other, others)?);
        let result = Self::allocate(&[count, own[0], others[0]], self.dtype, &self.device)?;
        let op = Distances { squared, a, b, output: bindings.operand(&result)? };
        self.device.execute(&Op::Distances(op), &bindings.0)?;
        Ok(result.view(Layout::contiguous(&shape)))
    }
}
