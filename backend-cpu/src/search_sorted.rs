//! Binary search.

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::SearchSorted;

use crate::lanes::order;
use crate::{memory, parallel};

pub fn search_sorted(op: &SearchSorted, call: &Call<'_>) -> Result<()> {
    let (sorted, count) = (&op.sorted, op.values.layout.shape[1]);
    let length = sorted.layout.shape[1];
    parallel::for_each(op.values.layout.numel(), 1, &|block| {
        let values = memory::load(call, &op.values, block.clone())?;
        // Each answer is in its `start..=start + left`.
        let (mut starts, mut left) = (vec![0; block.len()], length);
        while left > 0 {
            let probe = |(position, start): (usize, &usize)| {
                sorted.layout.address(position / count * length + start + left / 2)
            };
            let probes = Vec::from_iter(block.clone().zip(&starts).map(probe));
            let met = memory::load_at(call.buffer(sorted.slot), sorted.dtype, &probes)?;
            for ((start, met), &value) in starts.iter_mut().zip(met).zip(&values) {
                let order = order(met, value, sorted.dtype);
                if order.is_lt() || op.right && order.is_eq() {
                    *start += left - left / 2;
                }
            }
            left /= 2;
        }
        let found = Vec::from_iter(starts.into_iter().map(|start| Value::from(start as i64)));
        memory::store(call, &op.output, block.start, &found)
    })
}
