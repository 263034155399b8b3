//! Matrix products. On a [`grid`] they are exact, so one wrong term shows at any depth.

use super::prelude::*;

fn product(x: Input, y: Input) -> Sample {
    sample!(x = x, y = y => x.matmul(&y))
}

fn sized([rows, depth, columns]: [usize; 3]) -> Sample {
    product(grid([rows, depth]), grid([depth, columns]))
}

/// A size with each operand stored by rows and by columns.
fn four_ways([rows, depth, columns]: [usize; 3]) -> [Sample; 4] {
    let ways: [[Arrangement; 2]; 4] =
        [[Contiguous; 2], [Contiguous, Transposed], [Transposed, Contiguous], [Transposed; 2]];
    ways.map(|[left, right]| {
        product(grid([rows, depth]).pinned(left), grid([depth, columns]).pinned(right)).once()
    })
}

/// `[rows, depth, columns]`.
#[rustfmt::skip]
const SIZES: [[usize; 3]; 29] = [
    // Around the tiles of CPUs, and then of GPUs.
    [1, 1, 1], [2, 3, 2], [5, 7, 15], [6, 8, 16], [7, 9, 17], [8, 16, 32], [9, 17, 33], [13, 1, 31],
    [16, 16, 16], [32, 32, 32], [31, 33, 63], [64, 64, 64], [65, 63, 65], [128, 64, 128],
    [127, 65, 129], [132, 36, 260], [256, 128, 256], [257, 31, 255],
    // A matrix and a vector.
    [1, 67, 130], [130, 67, 1], [1, 768, 512], [512, 768, 1], [1, 20_001, 1], [1, 4099, 5],
    // Skinny, and deep.
    [3, 130, 515], [515, 130, 3], [17, 4099, 19], [64, 2048, 64], [2, 40_001, 3],
];

fn matmul() -> Record {
    let shaped = |x: &[usize], y: &[usize]| product(grid(x), grid(y));
    let rounded = |[rows, depth, columns]: [usize; 3]| {
        product(real([rows, depth]), real([depth, columns])).within(Terms(16))
    };
    let samples = [
        sized([37, 35, 41]).only(&[F32, F16]),
        sized([37, 35, 41]).once().only(ALL),
        // The rounding tells f32 from anything less.
        rounded([67, 35, 65]).edge(),
        rounded([5, 1031, 7]).edge(),
        rounded([37, 35, 41]).once().only(&[F16, F64]),
        product(any([37, 35]), any([35, 41])).once().only(&[I32, I64, U8, I8]),
        // Products of any two i16 would overflow their i32.
        product(any([37, 35]), grid([35, 41])).once().only(&[I16, U16]),
        product(between(-7000, 7000, [37, 35]), between(-7000, 7000, [35, 41])).once().only(&[I16]),
        product(spiked([37, 35]), spiked([35, 41])).edge(),
        product(grid([37, 35]).of(F16), grid([35, 41])).once(),
        product(any([37, 35]).of(U8), any([35, 41])).once().only(&[I8]),
        sized([1, 130, 67]).once().only(&[F16, I32]),
        sized([3, 0, 4]).once(),
        shaped(&[67], &[67]).edge(),
        shaped(&[67], &[3, 67, 5]).edge(),
        shaped(&[3, 5, 67], &[67]).edge(),
        shaped(&[3, 33, 17], &[3, 17, 35]).only(&[F32]),
        shaped(&[1031, 2, 3], &[1031, 3, 2]).edge(),
        shaped(&[70_001, 1, 2], &[70_001, 2, 1]).once(),
        shaped(&[2, 1, 9, 17], &[3, 17, 7]).only(&[F32]),
        shaped(&[3, 9, 17], &[17, 33]).only(&[F32]),
        shaped(&[12, 1, 64], &[12, 64, 37]).edge(),
        shaped(&[3, 5, 2051], &[3, 2051, 6]).edge(),
        shaped(&[2, 1, 2, 1, 2, 1, 3, 4], &[1, 2, 1, 2, 1, 2, 4, 5]).edge(),
        // A GPU takes its largest tiles only when there are enough to keep it busy.
        sized([2048, 32, 2048]).once().only(&[F32, F16]),
        sized([1537, 19, 2051]).once(),
        shaped(&[3, 4], &[5, 3]).refused("inner sizes differ"),
        shaped(&[2, 3, 4], &[3, 4, 3]).refused("batch sizes differ"),
    ];
    let halves = [[128, 64, 128], [136, 72, 264], [127, 65, 129]].into_iter().flat_map(four_ways);
    op("matmul", ALL, Exact, samples)
        .and(SIZES.into_iter().flat_map(four_ways))
        .and([[1, 130, 67], [7, 130, 67], [3, 8999, 5]].map(|[rows, depth, columns]| {
            // A few rows and a linear layer's weights.
            let weights = grid([depth, columns]).pinned(Transposed);
            product(grid([rows, depth]), weights).once().only(&[F32, F16, BF16, F64, I8])
        }))
        .and(halves.map(|sample| sample.only(&[F16])))
        .and(four_ways([136, 72, 264]).map(|sample| sample.only(&[BF16])))
}

fn epilogue() -> Record {
    let layer = |batch: usize, [rows, depth, columns]: [usize; 3]| {
        sample!(
            x = grid([batch, rows, depth]),
            y = grid([depth, columns]),
            bias = grid([columns]),
            residual = grid([batch, rows, columns])
            => {
                let sum = x.matmul(&y)? * 0.5 + bias;
                sum.maximum(0) + residual
            }
        )
    };
    let then = |finish: fn(Tensor) -> Tensor| {
        sample!(x = grid([37, 35]), y = grid([35, 41]) => finish(x.matmul(&y)?)).once()
    };
    let sizes = [[1, 67, 130], [130, 67, 1], [128, 64, 128], [129, 33, 131], [5, 4099, 7]];
    op("epilogue", &[F32, F16], Exact, [layer(3, [37, 35, 41]).briefly()])
        .and(sizes.map(|size| layer(1, size).once()))
        .and([
            then(|product| (product * 0.125).tanh()).within(Ulps(5)),
            then(|product| product.to_dtype(BF16)),
            then(|product| product.gt(0)),
        ])
}

pub fn records() -> Vec<Record> {
    let linear = [
        sample!(x = grid([2, 9, 35]), weight = grid([41, 35]), bias = grid([41]) => {
            x.linear(&weight, Some(&bias))
        }),
        sample!(x = grid([9, 35]), weight = grid([35, 41]) => x.linear(&weight, None))
            .refused("is not [out, in]"),
    ];
    let einsum = sample!(x = grid([3, 5, 17]), y = grid([7, 3, 17]) => {
        Tensor::einsum("bik,jbk->bij", &[x, y])
    });
    vec![
        matmul(),
        epilogue(),
        op("linear", &[F32], Exact, linear),
        composed("dot", Exact, sample!(x = grid([67]), y = grid([67]) => x.dot(&y))),
        composed("outer", Exact, sample!(x = real([5]), y = real([67]) => x.outer(&y))),
        composed("cross", Exact, sample!(x = grid([35, 3]), y = grid([35, 3]) => x.cross(&y, 1))),
        composed("einsum", Exact, einsum),
    ]
}
