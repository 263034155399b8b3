//! Ops whose addresses come from data.

use super::prelude::*;
use crate::{Combine, ScatterOptions};

pub fn records() -> Vec<Record> {
    reads().into_iter().chain(writes()).collect()
}

/// Equal indices are many, so that these also cover long runs of them.
fn writes() -> Vec<Record> {
    type Write = fn(&Tensor, usize, &Tensor, Tensor) -> Result<Tensor>;
    let written = |write: Write, shape: &[usize], axis: usize, count: usize| {
        let mut given = shape.to_vec();
        given[axis] = count;
        sample!(x = grid(shape), index = indices(shape[axis], &given), y = grid(&given) => {
            write(&x, axis, &index, y)
        }; axis)
    };
    let put: Write = |x, axis, index, y| x.scatter(axis, index, y);
    let add: Write = |x, axis, index, y| x.scatter_add(axis, index, y);
    let outside = |low: i32, high: i32| {
        sample!(x = grid([5]), index = between(low, high, [99]).of(I32) => x.scatter(0, &index, 1))
            .refused("outside")
    };
    let reduced = |combine| {
        let options = ScatterOptions::from(combine).include_self(false);
        sample!(x = grid([5, 20]), index = indices(20, [5, 33]), y = spiked([5, 33]) => {
            x.scatter_reduce(1, &index, y, options)
        }; combine)
    };
    let slices = |write: Write| {
        sample!(x = grid([20, 35]), index = indices(20, [33]), y = grid([33, 35]) => {
            write(&x, 0, &index, y)
        })
    };
    vec![
        op("scatter", WIDTHS, Exact, [written(put, &[5, 67], 1, 33), written(put, &[5, 67], 0, 4)])
            .and([written(put, &[20_001], 0, 9001).edge(), outside(0, 6), outside(-1, 5)]),
        op("scatter_add", &[F32, I32], Exact, [written(add, &[5, 20], 1, 67)]).and([
            written(add, &[7, 35], 0, 130).edge(),
            written(add, &[3], 0, 20_001).edge(),
            written(add, &[999], 0, 20_001).edge(),
            written(add, &[2, 5, 3], 1, 5003).edge(),
            written(add, &[3, 300], 1, 1001).edge(),
            written(add, &[2, 70_001], 1, 33_001).once(),
            written(add, &[3, 300], 1, 1001).once().only(&[I32, F16]),
        ]),
        op("scatter_reduce", &[F32], Ulps(3), [Combine::Max, Combine::Mean].map(reduced)),
        composed("index_add", Exact, slices(|x, axis, index, y| x.index_add(axis, index, y))).and([
            sample!(x = grid([3, 11]), index = indices(3, [9001]), y = grid([9001, 11]) => x.index_add(0, &index, y)).once(),
            sample!(x = grid([11, 3]), index = indices(3, [301]), y = grid([11, 301]) => x.index_add(1, &index, y)).once(),
        ]),
        composed("index_copy", Exact, slices(|x, axis, index, y| x.index_copy(axis, index, y))),
    ]
}

fn reads() -> Vec<Record> {
    let gather = |x: Input, axis: usize, index: Input| {
        sample!(x = x, index = index => {
            x.gather(axis, &index)
        }; axis)
    };
    let select = |x: Input, axis: usize, index: Input| {
        sample!(x = x, index = index => {
            x.index_select(axis, &index)
        }; axis)
    };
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
        composed(
            "embedding",
            Exact,
            sample!(x = indices(50, [3, 7]), table = any([50, 35]) => x.embedding(&table)),
        ),
        op(
            "one_hot",
            &[I32],
            Exact,
            [
                sample!(x = indices(9, [5, 7]) => x.one_hot(Some(9))),
                sample!(x = indices(9, [99]) => x.one_hot(Some(8))).refused("outside"),
            ],
        ),
        composed(
            "masked_select",
            Exact,
            sample!(x = any([5, 67]), which = mask([67]) => x.masked_select(&which)),
        ),
        composed(
            "index",
            Exact,
            sample!(x = any([5, 3, 7]), rows = indices(5, [4, 1]), columns = indices(7, [6]) => {
                x.index(&[Some(&rows), None, Some(&columns)])
            })
            .briefly(),
        ),
        composed(
            "index_put",
            Exact,
            sample!(x = any([5, 3, 7]), which = mask([3, 7]), y = any([5, 1]) => {
                x.index_put(&[None, Some(&which)], &y, None)
            })
            .briefly(),
        ),
        composed(
            "masked_scatter",
            Exact,
            sample!(x = any([5, 67]), which = mask([67]), y = any([400]) => x.masked_scatter(&which, &y)).briefly(),
        ),
        composed("assert", Exact, sample!(x = real([5, 67]) => x.assert(&x.isfinite(), "never")).briefly())
            .and([sample!(x = real([5, 67]) => x.assert(&x.gt(0), "not positive")).refused("not positive")]),
        op("nonzero", &[Bool], Exact, [sample!(x = mask([5, 67]) => x.nonzero())]),
    ]
}
