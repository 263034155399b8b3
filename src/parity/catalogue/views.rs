//! Views. Reading one back runs the copy kernel over its layout.

use super::prelude::*;

/// The record of an op that only picks or moves the elements of a `[3, 4, 35]`.
pub fn view(name: &'static str, view: fn(&Tensor) -> Result<Tensor>) -> Record {
    op(name, &[F32], Exact, [sample!(x = any([3, 4, 35]) => view(&x))])
}

pub fn records() -> Vec<Record> {
    let copy = |shape: &[usize]| sample!(x = any(shape) => x.contiguous());
    let transposed = |shape: [usize; 2]| sample!(x = any(shape) => x.transpose(0, 1)).briefly();
    vec![
        op("contiguous", ALL, Exact, [copy(&[5, 67]), copy(&[]), copy(&[2, 1, 3, 2, 2, 3, 2, 3])]),
        view("reshape", |x| x.reshape((.., 7, 4)))
            .and([sample!(x = any([6]) => x.reshape([4])).refused("[4]")]),
        view("transpose", |x| x.transpose(0, -1)).and(
            [[1, 70], [64, 64], [33, 31], [130, 257]].map(|shape| transposed(shape).only(WIDTHS)),
        ),
        view("permute", |x| x.permute([1, 2, 0]))
            .and([sample!(x = any([2, 3]) => x.permute([0])).refused("every axis")]),
        view("flip", |x| x.flip([0, 2])),
        view("squeeze", |x| x.narrow(1, 2, 1)?.squeeze(1)),
        view("unsqueeze", |x| x.unsqueeze(-2)),
        view("broadcast_to", |x| x.narrow(1, 2, 1)?.broadcast_to((2, .., 5, ..)))
            .and([sample!(x = any([2]) => x.broadcast_to([3])).refused("does not broadcast")]),
        view("narrow", |x| x.narrow(2, -30, 17))
            .and([sample!(x = any([4]) => x.narrow(0, 2, 3)).refused("do not fit")]),
        view("select", |x| x.select(2, 5))
            .and([sample!(x = any([4]) => x.select(0, 4)).refused("outside")]),
        view("slice", |x| x.slice(s![1.., ..;-2, 3..-1;3])),
    ]
}
