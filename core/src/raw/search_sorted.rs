//! Binary search.

use super::bindings::Bindings;
use super::{Indices, RawTensor, countable};
use crate::expr::Binary::{Add, Sub};
use crate::op::{Op, SearchSorted};
use crate::{DType, Result};

impl RawTensor {
    /// Where each of `values`, which are `[rows, count]`, would stand in its row of this sorted `[rows, length]` of
    /// the same dtype: before its equals, or if `right` after them.
    pub fn search_sorted(&self, values: &Self, right: bool) -> Result<Self> {
        self.status().and(values.status()).and(countable(self.shape()[1]))?;
        if self.is_empty() || values.is_empty() {
            return Self::full(0.into(), values.shape(), DType::I32, &self.device);
        }
        let mut bindings = Bindings::default();
        let result = Self::allocate(values.shape(), DType::I32, &self.device)?;
        let op = SearchSorted {
            right,
            sorted: bindings.operand(self)?,
            values: bindings.operand(values)?,
            output: bindings.operand(&result)?,
        };
        self.device.execute(&Op::SearchSorted(op), &bindings.0)?;
        Ok(result)
    }

    /// So many binary searches in each row of this `[rows, length]`, for the first element that is not `passed`. That is
    /// asked of one element for each search, as `[rows, count]`. Every round runs the same two kernels.
    pub fn bisect(&self, count: usize, passed: &dyn Fn(Self) -> Result<Self>) -> Result<Self> {
        // The answer is in `start..=start + length`, and the probe is at `start + length / 2`.
        let (shape, mut length) = ([self.shape()[0], count], self.shape()[1]);
        let mut probe = Self::full((length / 2).into(), &shape, DType::I32, &self.device)?;
        while length > 0 {
            let is_passed = passed(self.gather(1, &probe, Indices::Trusted)?)?;
            if length == 1 {
                return probe.with(Add, &is_passed);
            }
            let half = length / 2;
            length -= half;
            let back = probe.with(Sub, half)?;
            probe = is_passed.select((&probe).into(), (&back).into())?.with(Add, length / 2)?;
        }
        Ok(probe)
    }
}
