//! Sorts, and what follows from an order. Ties are many, so the indices show a sort's stability.

use super::detection::boxes;
use super::prelude::*;
use crate::Order::{Ascending, Descending};
use crate::Side;

pub fn records() -> Vec<Record> {
    let sort = |x: Input, axis: i32, order| sample!(x = x => x.sort(axis, order); axis, order);
    let argsort = |x: Input, order| sample!(x = x => x.argsort(1, order); order);
    // A sort costs far more than other lanes do, and one along any axis is one of rows.
    let lanes = lanes().filter(|(shape, _)| shape.iter().product::<usize>() < 50_000);
    let rows = || spiked([9, 67]);
    let searched = |side| {
        sample!(x = sorted([67]), y = spiked([5, 35]) => x.searchsorted(&y, side); side).briefly()
    };
    vec![
        op("sort", &[F32], Exact, [sort(any([9, 67]), 1, Ascending), sort(rows(), 0, Descending)])
            .and(lanes.map(|(shape, axis)| sort(spiked(shape), axis, Ascending).edge()))
            .and([
                sort(any([70_001]), 0, Ascending).once(),
                sort(spiked([2, 5003]), 1, Descending).edge(),
                // Radix sorts: of several tiles for each row, and of one.
                sort(spiked([2, 33_001]), 1, Descending).once().only(&[F32, I32]),
                sort(any([2, 9001]), 1, Ascending).once().only(&[BF16, I8]),
                sort(any([33_001]), 0, Descending).once().only(&[F64, F16]),
                sort(any([3, 1001]), 1, Descending).briefly().only(&[F16, U8]),
                sort(rows(), 2, Ascending).refused("out of range"),
            ]),
        op("argsort", &[F16, F64, I32, U8], Exact, [argsort(any([9, 67]), Ascending).briefly()])
            .and([
                argsort(any([9, 67]), Descending).briefly().only(&[BF16, U32, I64, I8, U16, Bool]),
                argsort(any([2, 5003]), Ascending).once().only(&[F16, I32]),
                argsort(any([2, 5003]), Descending).once().only(&[I64]),
            ]),
        composed("topk", Exact, sample!(x = rows() => x.topk(5, 1)))
            .and([sample!(x = rows() => x.topk(68, 1)).refused("fewer than 68")]),
        composed("bottomk", Exact, sample!(x = rows() => x.bottomk(5, 0))),
        composed("kthvalue", Exact, sample!(x = rows() => x.kthvalue(5, 1))),
        composed("median", Exact, sample!(x = rows() => x.median(1))),
        composed("quantile", Exact, sample!(x = real([9, 67]) => x.quantile(0.3, 1))),
        composed("unique", Exact, sample!(x = rows() => x.unique())),
        composed(
            "unique_slices",
            Exact,
            sample!(x = grid([40, 2]) => x.unique_slices(0).map(|it| [it.values, it.first, it.inverse, it.counts])).once(),
        ),
        composed("box_iou", Near(16), sample!(x = between(0.1, 1, [9, 4]) => boxes(&x)?.box_iou(&boxes(&x)?)).once()),
        composed("nms", Exact, sample!(x = grid([67, 4]), scores = real([67]) => boxes(&x)?.nms(&scores, 0.123)).once()),
        op("searchsorted", &[F32], Exact, [Side::Left, Side::Right].map(searched)).and([
            sample!(x = any([3, 67]), y = any([3, 35]) => x.sort(1, Ascending)?.0.searchsorted(&y, Side::Right))
                .once()
                .only(&[F32, F16, F64, I64, U8]),
        ]),
        composed(
            "bincount",
            Exact,
            sample!(x = indices(20, [333]), y = grid([333]) => x.bincount(Some(&y), 25)),
        )
        .and([20, 3000, 9000].map(|bins| sample!(x = indices(bins, [20_001]) => x.bincount(None, 0); bins).once())),
        composed("histogram", Exact, sample!(x = rows() => x.histogram(8, Some(-1.0..=3.0))))
.and([sample!(x = real([9001]) => x.histogram(100, Some(-1.0..=1.5))).once()]),
    ]
}
