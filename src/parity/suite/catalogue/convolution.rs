//! Convolutions. On a [`grid`] they are exact, so one wrong tap shows.

use super::prelude::*;
use crate::{ConvOptions, ConvTransposeOptions, Padding, PatchOptions};

type Convolve<Options> = fn(&Tensor, &Tensor, Option<&Tensor>, Options) -> Result<Tensor>;

fn slid<Options: Copy + std::fmt::Debug + Send + Sync + 'static>(
    convolve: Convolve<Options>,
    input: &[usize],
    weight: &[usize],
    options: Options,
) -> Sample {
    sample!(x = grid(input), weight = grid(weight) => convolve(&x, &weight, None, options); options)
}

fn conv2d() -> Record {
    let plain = ConvOptions::default();
    let conv = |input: [usize; 4], weight: [usize; 4], options| {
        slid(Tensor::conv2d, &input, &weight, options)
    };
    let rounded = sample!(x = real([1, 7, 9, 9]), weight = real([5, 7, 3, 3]) => {
        x.conv2d(&weight, None, plain)
    });
    let followed = sample!(
        x = grid([2, 5, 9, 11]), weight = grid([7, 5, 3, 3]), bias = grid([7]), y = grid([2, 7, 9, 11])
        => {
            let sum = x.conv2d(&weight, Some(&bias), plain.padding(1))? + y;
            sum.relu()
        }
    );
    let edges = [
        conv([2, 35, 5, 7], [33, 35, 1, 1], plain),
        conv([2, 16, 8, 8], [32, 16, 1, 1], plain.stride(2)),
        conv([2, 32, 16, 16], [64, 32, 3, 3], plain.padding(1)),
        conv([3, 17, 15, 13], [131, 17, 3, 3], plain.padding(1).stride(2)),
        conv([1, 3, 33, 35], [16, 3, 7, 7], plain.padding(3).stride(2)),
        conv([2, 6, 11, 12], [9, 2, 2, 3], plain.groups(3).dilation([3, 2]).stride([1, 2])),
        conv([2, 9, 11, 35], [9, 1, 3, 3], plain.groups(9).padding(1)),
        conv([2, 4, 11, 12], [8, 1, 5, 5], plain.groups(4).stride(2)),
        conv([1, 3, 6, 7], [5, 3, 4, 2], plain.padding(Padding::Same)),
        // The padding is wider than the kernel, and the kernel than the input.
        conv([1, 2, 2, 3], [5, 2, 4, 4], plain.padding(5)),
        // Few outputs with long sums, as a weight's gradient has.
        conv([3, 9, 34, 34], [5, 9, 32, 32], plain),
    ];
    op("conv2d", &[F32, F16, I32], Exact, [conv([2, 5, 9, 11], [7, 5, 3, 3], plain.padding(1))])
        .and(edges.map(Sample::edge))
        .and([
            rounded.edge().within(Terms(16)),
            followed.edge(),
            conv([1, 3, 6, 7], [5, 2, 3, 3], plain).refused("channels"),
        ])
}

pub fn records() -> Vec<Record> {
    let options = ConvOptions::default().stride(2).padding(1);
    let back = ConvTransposeOptions::default().stride(2).padding(1).output_padding(1);
    let patches = PatchOptions::default().stride([2, 1]).padding(1);
    vec![
        composed("conv1d", Exact, slid(Tensor::conv1d, &[2, 5, 67], &[7, 5, 4], options)),
        conv2d(),
        composed(
            "conv3d",
            Exact,
            slid(Tensor::conv3d, &[2, 3, 5, 6, 7], &[4, 3, 2, 3, 3], options),
        ),
        composed(
            "conv_transpose1d",
            Exact,
            slid(Tensor::conv_transpose1d, &[2, 5, 35], &[5, 7, 4], back),
        ),
        composed(
            "conv_transpose2d",
            Exact,
            slid(Tensor::conv_transpose2d, &[2, 5, 6, 7], &[5, 7, 3, 3], back),
        )
        .and([slid(
            Tensor::conv_transpose2d,
            &[2, 6, 5, 4],
            &[6, 3, 2, 3],
            back.groups(2).dilation(2).stride(3),
        )
        .edge()]),
        composed(
            "conv_transpose3d",
            Exact,
            slid(Tensor::conv_transpose3d, &[2, 3, 3, 4, 5], &[3, 4, 2, 3, 3], back),
        ),
        composed("im2col", Exact, sample!(x = any([2, 3, 7, 6]) => x.im2col(3, patches))),
        composed("col2im", Exact, sample!(x = grid([2, 27, 24]) => x.col2im([7, 6], 3, patches))),
    ]
}
