//! Reductions. Each kind of kernel meets every dtype in one of them.

use super::prelude::*;

type Reduce = fn(&Tensor, &[i32]) -> Result<Tensor>;

/// Samples of `reduce` along each kind of axis, and over several.
fn across_axes(values: fn(Vec<usize>) -> Input, reduce: Reduce) -> Vec<Sample> {
    let sample = |shape: &[usize], axes: &'static [i32]| {
        sample!(x = values(shape.into()) => {
            reduce(&x, axes)
        }; axes)
    };
    let rank_8 = [2, 3, 2, 2, 3, 2, 2, 5];
    vec![
        sample(&[5, 67], &[1]),
        sample(&[5, 67], &[0]).edge(),
        sample(&[3, 5, 67], &[0, 2]).edge(),
        sample(&[3, 5, 67], &[0, 1, 2]).edge(),
        sample(&rank_8, &[1, 3, 5, 7]).edge(),
        sample(&rank_8, &[0, 2, 4, 6]).edge(),
        sample(&[5, 67], &[2]).refused("out of range"),
    ]
}

/// Samples of `reduce` along lanes of every length.
fn across_lanes(values: fn(Vec<usize>) -> Input, reduce: Reduce) -> impl Iterator<Item = Sample> {
    lanes().map(move |(shape, axis)| sample!(x = values(shape) => reduce(&x, &[axis]); axis).edge())
}

/// Samples of `reduce` that are large enough for the kernels of dense lines: short lines, several for each output, and
/// narrow and wide ones side by side. None is a whole number of vectors.
fn dense_lines(values: fn(Vec<usize>) -> Input, reduce: Reduce) -> [Sample; 6] {
    let lines: [(&[usize], &[i32]); 6] = [
        (&[26_215, 5], &[1]),
        (&[5501, 24], &[1]),
        (&[131, 3, 335], &[0, 2]),
        (&[26_215, 5], &[0]),
        (&[3, 301, 147], &[1]),
        (&[35, 4099], &[0]),
    ];
    lines.map(|(shape, axes)| sample!(x = values(shape.into()) => reduce(&x, axes); axes).once())
}

/// The record of a reduction that picks an element.
fn extreme(name: &'static str, dtypes: &'static [DType], reduce: Reduce) -> Record {
    let long = |values: Input| sample!(x = values => reduce(&x, &[1])).edge();
    let negative = between(-9, -1, [5, 67]);
    let lanes = across_lanes(growing, reduce).chain(dense_lines(spiked, reduce));
    op(name, dtypes, Exact, across_axes(spiked, reduce)).and(lanes).and([
        sample!(x = any([45, 3]) => reduce(&x, &[1])).briefly(),
        // Neither 0 nor any other finite value will do as the identity.
        sample!(x = negative => reduce(&x, &[1])).briefly(),
        sample!(x = any([3, 1]) => reduce(&x, &[1])).briefly(),
        long(grid([3, 20_001])),
        long(spiked([5, 20_001])),
        sample!(x = spiked([4099, 9]) => reduce(&x, &[0])).edge(),
        long(grid([3, 0])).refused("nothing to choose from"),
    ])
}

pub fn records() -> Vec<Record> {
    let (sum, prod): (Reduce, Reduce) = (|x, axes| x.sum(axes), |x, axes| x.prod(axes));
    let mean: Reduce = |x, axes| x.mean(Keep(axes));
    let rounded = |shape: [usize; 2], axis: i32| {
        sample!(x = between(0, 1, shape) => x.sum(axis); axis).edge().within(Terms(32))
    };
    let prologue = |shape: [usize; 2], axis: i32| {
        sample!(x = grid(shape), y = grid([shape[1]]).of(F16) => {
            (x * y + 0.5).sum(axis)
        }; axis)
    };
    vec![
        op("sum", ALL, Exact, across_axes(spiked, sum))
            .and(across_lanes(grid, sum))
            .and(dense_lines(grid, sum))
            .and([
                sample!(x = grid([67, 37]) => x.sum(0)).briefly().only(&[F16, U8, F64]),
                sample!(x = grid([70_001]) => x.sum(0)).briefly().only(&[F16, I64]),
                sample!(x = grid([3, 0]) => x.sum(1)).once(),
                rounded([5, 67], 1),
                rounded([1, 300_001], 1),
                rounded([50_001, 3], 0),
            ]),
        op("prod", &[F32, F64, I32, I64], Exact, across_axes(factors, prod))
            .and(across_lanes(factors, prod)),
        op("mean", &[F32, F16, I32], Ulps(3), across_axes(grid, mean)),
        extreme("amax", &[F32, F16, U32, I64, Bool], |x, axes| x.amax(axes)),
        extreme("amin", &[F32, BF16, F64, I32, U8], |x, axes| x.amin(axes)),
        extreme("argmax", &[F32, BF16, F64, I32, U8], |x, axes| x.argmax(axes)),
        extreme("argmin", &[F32, F16, U32, I64, I8, I16], |x, axes| x.argmin(axes)),
        op("prologue", &[F32], Exact, [prologue([5, 67], 1), prologue([67, 33], 0)]).and([
            prologue([3, 20_001], 1).edge(),
            prologue([20_001, 3], 0).edge(),
            prologue([2003, 67], 1).once(),
            sample!(x = grid([2003, 67]), y = grid([2003, 1]) => (x * y).sum(0)).once(),
            sample!(x = grid([5, 67]) => x.abs().argmin(1)).edge(),
        ]),
        composed("max", Exact, sample!(x = spiked([9, 67]) => x.max(1))),
        composed("min", Exact, sample!(x = spiked([9, 67]) => x.min(Keep(1)))),
        composed("any", Exact, sample!(x = mask([67, 3]) => x.any(1))),
        composed("all", Exact, sample!(x = mask([67, 3]) => x.all(1))),
        composed("count_nonzero", Exact, sample!(x = any([5, 67]) => x.count_nonzero(1))),
        composed("trace", Exact, sample!(x = grid([35, 67]) => x.trace())),
        composed("var", Ulps(32), sample!(x = between(998, 1002, [5, 67]) => x.var(1, 1))),
        composed("std", Ulps(32), sample!(x = real([5, 67]) => x.std(1, 0))),
        composed("logsumexp", Near(16), sample!(x = spiked([40, 9]) => x.logsumexp(1))),
        composed("norm", Ulps(32), sample!(x = real([5, 67]) => x.norm(2, 1))),
    ]
}
