//! Views, and other ops that only move elements. Reading a view runs the copy kernel over it.

use super::prelude::*;
use crate::PadMode;

/// The record of an op that only picks or moves the elements of a `[3, 4, 35]`.
fn view(name: &'static str, view: fn(&Tensor) -> Result<Tensor>) -> Record {
    op(name, &[F32], Exact, [sample!(x = any([3, 4, 35]) => view(&x))])
}

pub fn records() -> Vec<Record> {
    let copy = |shape: &[usize]| sample!(x = any(shape) => x.contiguous());
    let transposed = |shape: [usize; 2]| sample!(x = any(shape) => x.transpose(0, 1)).briefly();
    vec![
        op("view_dtype", &[I32], Exact, [sample!(x = any([5, 67]) => x.view_dtype(U32)).briefly()]),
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
        view("t", |x| x.select(0, 1)?.t()),
        view("movedim", |x| x.movedim([0, 1], [2, 0])),
        view("flatten", |x| x.flatten(0, 1)),
        view("unflatten", |x| x.unflatten(2, (5, ..))),
        view("unfold", |x| x.unfold(2, 4, 3)),
        view("diagonal", |x| x.diagonal(-1, 2, 1)),
        view("diag", |x| x.slice(s![0, 1])?.diag(2)),
        view("diag_embed", |x| x.diag_embed(-1)),
        view("tril", |x| x.tril(1)),
        view("triu", |x| x.triu(-1)),
        view("repeat", |x| x.repeat([2, 1, 2, 3])),
        view("roll", |x| x.roll([1, -9], [1, 2])),
        view("stack", |x| Tensor::stack(&[x, &x.flip(2)?], 1)),
        view("repeat_interleave", |x| x.repeat_interleave(3, 1)).and([
            sample!(x = any([9, 5]), counts = indices(4, [9]) => x.repeat_interleave(counts, 0)),
        ]),
        view("pad", |x| x.pad([3, -2, 1, 0], PadMode::Constant(0.5))).and(
            [PadMode::Reflect, PadMode::Replicate, PadMode::Circular]
                .map(|mode| sample!(x = any([3, 4, 35]) => x.pad([3, 2, 1, 0], mode); mode)),
        ),
        composed("split", Exact, sample!(x = any([5, 35]) => x.split(16, 1))),
        composed(
            "split_with_sizes",
            Exact,
            sample!(x = any([5, 35]) => x.split_with_sizes([1, 0, 34], 1)),
        ),
        composed("chunk", Exact, sample!(x = any([5, 35]) => x.chunk(3, 1))),
        composed("unbind", Exact, sample!(x = any([5, 3]) => x.unbind(1))),
    ]
}
