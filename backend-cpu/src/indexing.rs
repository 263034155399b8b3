//! Gather and scatter.

use std::ops::Range;

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Gather, Indexed, Scatter};

use crate::{memory, parallel};

pub fn gather(op: &Gather, call: &Call<'_>) -> Result<()> {
    let base = &op.source.base;
    parallel::for_each(base.layout.numel(), 1, &|block| {
        let (found, addresses) = locate(&op.source, call, block.clone(), |_| true)?;
        let mut values = vec![Value::default(); block.len()];
        let loaded = memory::load_at(call.buffer(base.slot), base.dtype, &addresses)?;
        found.into_iter().zip(loaded).for_each(|(i, value)| values[i] = value);
        memory::store(call, &op.output, block.start, &values)
    })
}

pub fn scatter(op: &Scatter, call: &Call<'_>) -> Result<()> {
    let base = &op.target.base;
    parallel::for_each(base.layout.numel(), 1, &|block| {
        let mask = memory::load(call, &op.mask, block.clone())?;
        let (found, addresses) = locate(&op.target, call, block.clone(), |i| mask[i].is_true())?;
        let values = memory::load(call, &op.values, block)?;
        let kept: Vec<_> = found.into_iter().map(|i| values[i]).collect();
        memory::store_at(call.buffer(base.slot), base.dtype, &addresses, &kept)
    })
}

/// Of the `wanted` elements of `block`, those whose index is in range: their places in the block,
/// and their addresses. Any other sets the fault word.
fn locate(
    indexed: &Indexed,
    call: &Call<'_>,
    block: Range<usize>,
    wanted: impl Fn(usize) -> bool,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let indices = memory::load(call, &indexed.index, block.clone())?;
    let bases = memory::addresses(&indexed.base.layout, [block]);
    let (found, lost): (Vec<_>, Vec<_>) = (0..bases.len())
        .filter(|&i| wanted(i))
        .partition(|&i| (0..indexed.extent as i64).contains(&indices[i].integer()));
    if !lost.is_empty() {
        memory::store(call, &indexed.fault, 0, &[true.into()])?;
    }
    let address =
        |&i: &usize| bases[i].wrapping_add_signed(indices[i].integer() as isize * indexed.step);
    let addresses = found.iter().map(address).collect();
    Ok((found, addresses))
}
