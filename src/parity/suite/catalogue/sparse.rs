//! Sparse products, and what is built on them.

use super::prelude::*;
use crate::sparse::{Csr, Jacobi, SolveOptions, Unconverged, cg};

const REALS: &[DType] = &[F32, F64];

/// The rows of the dense operand.
const DEPTH: usize = 97;

/// Rows of these lengths. Their terms are exact in any order, so one that is lost or doubled shows.
fn product(lengths: impl IntoIterator<Item = usize>, width: Option<usize>) -> Sample {
    let ends = lengths.into_iter().scan(0, |end, length| {
        *end += length as i32;
        Some(*end)
    });
    let offsets: Vec<_> = [0].into_iter().chain(ends).collect();
    let (rows, entries) = (offsets.len() - 1, offsets[offsets.len() - 1] as usize);
    let dense: Vec<_> = [DEPTH].into_iter().chain(width).collect();
    sample!(values = grid([entries]), x = grid(dense), columns = indices(DEPTH, [entries]) => {
        let offsets = Tensor::from_slice(&offsets, rows + 1, x.device())?;
        Csr::from_parts(&offsets, &columns, &values, [rows, DEPTH])?.matmul(&x)
    }; rows)
}

/// Three iterations on a ring of `order` points, whose diagonal is `diagonal`.
fn iterate(diagonal: &Tensor, b: &Tensor, weighted: bool) -> Result<Tensor> {
    let (order, device) = (b.numel(), b.device());
    let around =
        (0..order as i32).flat_map(|row| [-1, 0, 1].map(|by| (row + by).rem_euclid(order as i32)));
    let columns = Tensor::from_slice(&around.collect::<Vec<_>>(), 3 * order, device)?;
    let offsets: Vec<_> = (0..=order as i32).map(|row| 3 * row).collect();
    let (offsets, beside) = (Tensor::from_slice(&offsets, order + 1, device)?, b.full_like(-1)?);
    let values = Tensor::stack(&[&beside, diagonal, &beside], 1)?.flatten(0, 1)?;
    let matrix = Csr::from_parts(&offsets, &columns, &values, [order; 2])?;

    let jacobi = weighted.then(|| Jacobi::new(&matrix)).transpose()?;
    let options = SolveOptions::default().tolerance(0.0).max_iterations(3);
    let options = jacobi.iter().fold(options, |options, jacobi| options.preconditioner(jacobi));
    match cg(&matrix, b, options) {
        Ok(solution) => Ok(solution.x),
        Err(error) => Unconverged::of(&error).map(|so_far| so_far.iterate.clone()).ok_or(error),
    }
}

/// The record of an `op` on two square matrices.
fn algebra(name: &'static str, op: fn(&Csr, &Csr) -> Result<Csr>) -> Record {
    let sample = sample!(a = grid([2, 7, 7]), kept = mask([2, 7, 7]) => {
        let dense = kept.if_else(a, 0);
        op(&Csr::from_dense(&dense.select(0, 0)?)?, &Csr::from_dense(&dense.select(0, 1)?)?)?.to_dense()
    });
    composed(name, Exact, sample.once())
}

pub fn records() -> Vec<Record> {
    let uneven = || (0..700).map(|row| [3, 0, 1, 9, 0, 0, 40][row % 7]);
    let products = [None, Some(3), Some(16), Some(37)].map(|width| product(uneven(), width));
    let [vector, wider @ ..] = products;
    let edges = [
        product([1], None),
        product([0; 5], None),
        product([1; 1025], None),
        product([0; 600].into_iter().chain([2]).chain([0; 600]), None),
        product([8; 513], None),
        product([33; 130], None),
        product([512; 9], None),
        product([2, 513, 0, 20_001, 511], None),
        product([2, 1025, 0], Some(20)),
    ];
    // The inputs are integers, since no gradient flows through a solver.
    let solve = |dtype: &'static [DType], weighted: bool| {
        let (diagonal, b) = (between(3, 9, [2503]).of(I32), between(-2, 3, [2503]).of(I32));
        let sample = sample!(diagonal = diagonal, b = b => {
            iterate(&diagonal.to_dtype(dtype[0]), &b.to_dtype(dtype[0]), weighted)
        }; weighted);
        sample.once().only(dtype)
    };
    vec![
        op("sparse::matmul", REALS, Exact, [vector])
            .and(wider.map(Sample::briefly))
            .and(edges.map(Sample::edge))
            .and([sample!(a = real([3, 4]), x = real([5]) => Csr::from_dense(&a)?.matmul(&x))
                .refused("inner sizes differ")]),
        composed(
            "sparse::from_coordinates",
            Exact,
            sample!(values = grid([90]), rows = indices(9, [90]), columns = indices(7, [90]) => {
                Csr::from_coordinates(&rows, &columns, &values, [9, 7])?.to_dense()
            })
            .briefly(),
        ),
        composed(
            "sparse::transpose",
            Exact,
            sample!(a = grid([9, 7]), kept = mask([9, 7]) => {
                let matrix = Csr::from_dense(&kept.if_else(a, 0))?;
                [matrix.transpose()?.to_dense()?, matrix.diagonal()?]
            })
            .briefly(),
        ),
        algebra("sparse::add", |a, b| a.add(b)),
        algebra("sparse::scale", |a, b| a.scale(b.diagonal()?)),
        algebra("sparse::matmul_sparse", |a, b| a.matmul_sparse(b)),
        algebra("sparse::kron", |a, b| a.kron(b)),
        algebra("sparse::permute", |a, b| a.permute(&b.reverse_cuthill_mckee()?)),
        op("sparse::cg", REALS, Near(64), [solve(&[F32], false), solve(&[F64], true)]),
    ]
}
