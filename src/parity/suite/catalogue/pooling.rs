//! Pools, along one, two and three axes.

use super::prelude::*;
use crate::{AvgPoolOptions, LpPoolOptions, MaxPoolOptions, MaxUnpoolOptions};

const SHAPES: [&[usize]; 3] = [&[2, 3, 35], &[2, 3, 9, 10], &[2, 2, 5, 6, 7]];

/// The records of a pool's three forms.
macro_rules! pools {
    ($values:ident, $tolerance:expr, [$($name:ident),+], $arguments:tt) => {{
        let mut shapes = SHAPES.into_iter();
        [$(shapes.next().map(|shape| {
            composed(stringify!($name), $tolerance, sample!(x = $values(shape) => x.$name $arguments))
        })),+].into_iter().flatten()
    }};
}

pub fn records() -> Vec<Record> {
    let mean = AvgPoolOptions::default().stride(2).padding(1).count_include_pad(false);
    let max = MaxPoolOptions::default().stride(2).padding(1).ceil_mode(true);
    type Unpool = fn(&Tensor, &Tensor, MaxUnpoolOptions) -> Result<Tensor>;
    let unpools: [(_, Unpool); 3] = [
        ("max_unpool1d", |x, at, options| x.max_unpool1d(at, 2, options)),
        ("max_unpool2d", |x, at, options| x.max_unpool2d(at, 2, options)),
        ("max_unpool3d", |x, at, options| x.max_unpool3d(at, 2, options)),
    ];
    let unpooled = unpools.into_iter().zip(SHAPES).map(|((name, unpool), shape)| {
        let sample = sample!(x = any(shape), at = indices(70, shape) => {
            unpool(&x, &at, MaxUnpoolOptions::default())
        });
        composed(name, Exact, sample)
    });
    pools!(grid, Ulps(3), [avg_pool1d, avg_pool2d, avg_pool3d], (3, mean))
        .chain(pools!(spiked, Exact, [max_pool1d, max_pool2d, max_pool3d], (3, max)))
        .chain(pools!(
            spiked,
            Exact,
            [max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices],
            (3, max)
        ))
        .chain(pools!(
            grid,
            Near(4),
            [adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d],
            (4)
        ))
        .chain(pools!(
            spiked,
            Exact,
            [adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d],
            (4)
        ))
        .chain(pools!(
            spiked,
            Exact,
            [
                adaptive_max_pool1d_with_indices,
                adaptive_max_pool2d_with_indices,
                adaptive_max_pool3d_with_indices
            ],
            (4)
        ))
        .chain(pools!(
            real,
            Near(8),
            [lp_pool1d, lp_pool2d, lp_pool3d],
            (2, 3, LpPoolOptions::default())
        ))
        .chain(unpooled)
        .collect()
}
