//! Running folds.

use super::prelude::*;

pub fn records() -> Vec<Record> {
    let sum = |x: Input, axis: i32| sample!(x = x => x.cumsum(axis); axis);
    let product = |x: Input, axis: i32| sample!(x = x => x.cumprod(axis); axis);
    let extreme = |name, dtypes, scan: fn(&Tensor, i32) -> Result<(Tensor, Tensor)>| {
        let sample = |x: Input, axis: i32| sample!(x = x => scan(&x, axis); axis);
        let edges = [(spiked([67, 9]), 0), (growing([3, 20_001]), 1), (spiked([9, 5003]), 1)];
        op(name, dtypes, Exact, [sample(spiked([9, 67]), 1)])
            .and(edges.map(|(x, axis)| sample(x, axis).edge()))
    };
    vec![
        op("cumsum", &[F32, F16, F64, I32, I64, Bool], Exact, [sum(spiked([9, 67]), 1)])
            .and(lanes().map(|(shape, axis)| sum(grid(shape), axis).edge()))
            .and([
                sum(grid([67, 35]), 0).briefly().only(&[F16, U8]),
                sum(grid([1_100_003]), 0).once(),
                sum(between(0, 1, [2, 70_001]), 1).edge().within(Terms(64)),
                sum(grid([5]), 1).refused("out of range"),
            ]),
        op("cumprod", &[F32, U32], Exact, [product(factors([9, 67]), 1)])
            .and([product(factors([67, 9]), 0).edge(), product(factors([2, 20_001]), 1).edge()]),
        extreme("cummax", &[F32], |x, axis| x.cummax(axis)),
        extreme("cummin", &[F32, I8], |x, axis| x.cummin(axis)),
    ]
}
