//! Ops whose addresses come from data.

use super::prelude::*;

pub fn records() -> Vec<Record> {
    let gather = |x: Input, axis: usize, index: Input| sample!(x = x, index = index => x.gather(axis, &index); axis);
    let select = |x: Input, axis: usize, index: Input| sample!(x = x, index = index => x.index_select(axis, &index); axis);
    let of_dtype = |dtype| gather(any([5, 100]), 1, indices(100, [5, 67]).of(dtype)).edge();
    let outside = |low, high, dtype| {
        gather(any([5, 67]), 1, between(low, high, [5, 300]).of(dtype)).refused("outside")
    };
    // Its lower half would be in range.
    let wide = 2f64.powi(32);
    vec![
        op(
            "gather",
            &[F32, F16, U8, Bool, I64],
            Exact,
            [
                gather(any([5, 67]), 1, indices(67, [5, 33])),
                gather(any([5, 67]), 0, indices(5, [9, 66])),
                gather(any([3, 5, 7]), 1, indices(5, [2, 11, 7])).edge(),
                gather(any([2; 8]), 4, indices(2, [2; 8])).edge(),
                gather(any([5, 67]), 1, indices(67, [6, 1])).refused("do not fit"),
                gather(any([5]), 0, real([5])).refused("must be integers"),
                outside(0.0, 68.0, I32),
                outside(-1.0, 67.0, I32),
                outside(-1.0, 67.0, U32),
                outside(wide, wide + 67.0, I64).only(&[I64]),
            ],
        )
        .and([U8, I8, U32].map(of_dtype))
        .and([of_dtype(I64).only(&[I64])])
        .and(LENGTHS.map(|length| gather(any([300]), 0, indices(300, [length])).edge())),
        op(
            "index_select",
            &[F32, F16],
            Exact,
            [
                select(any([50, 67]), 0, indices(50, [3, 7])),
                select(any([3, 50, 2]), 1, indices(50, [130])),
                select(any([100, 384]), 0, indices(100, [257])).edge(),
                select(any([5, 3]), 0, indices(6, [99])).refused("outside"),
            ],
        ),
    ]
}
