//! Gradients that use a kernel in a way that no forward op does. Others are composed of ops that have
//! records of their own, and `slopes` checks every rule.

use super::prelude::*;
use crate::{ConvOptions, InterpolateOptions, Interpolation, MaxPoolOptions};

/// The gradient of each of `inputs`, where that of `op` of them is its own value's sign.
fn gradients<const N: usize>(
    inputs: [Tensor; N],
    op: impl Fn(&[Tensor; N]) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let leaves = inputs.map(|input| input.requires_grad());
    let result = op(&leaves)?;
    let gradients = result.backward_with(&result.sign())?;
    Ok(gradients.values().cloned().collect())
}

fn conv(input: [usize; 4], weight: [usize; 4], stride: usize, dilation: usize) -> Sample {
    let options = ConvOptions::default().stride(stride).dilation(dilation).padding(weight[3] / 2);
    let options = options.groups(input[1] / weight[1]);
    sample!(x = grid(input), w = grid(weight) =>
        gradients([x, w], |[x, w]| x.conv2d(w, None, options)); stride, dilation)
}

pub fn records() -> Vec<Record> {
    let overlapping = MaxPoolOptions::default().stride(2).padding(1);
    let bilinear = InterpolateOptions::default().mode(Interpolation::Bilinear);
    let samples = [
        conv([3, 5, 9, 11], [7, 5, 3, 3], 1, 1).briefly(),
        conv([3, 5, 10, 11], [7, 5, 3, 3], 2, 1).briefly(),
        conv([2, 40, 20, 20], [72, 40, 3, 3], 2, 1).once(),
        conv([2, 3, 30, 29], [33, 3, 7, 7], 2, 1).once(),
        conv([3, 34, 9, 8], [66, 34, 1, 1], 2, 1).once(),
        conv([2, 6, 11, 12], [4, 3, 3, 2], 3, 2).once(),
        sample!(x = grid([2, 3, 9, 10]) => gradients([x], |[x]| x.max_pool2d(3, overlapping)))
            .once(),
        sample!(x = grid([2, 3, 9, 10]) => gradients([x], |[x]| x.max_pool2d(2, Default::default()))).once(),
        // Doubling has exact weights, and so have these points.
        sample!(x = grid([2, 5, 8, 40]) => gradients([x], |[x]| x.interpolate([16, 80], bilinear))).once(),
        sample!(x = grid([2, 9, 4, 4]), at = indices(9, [2, 9, 35, 2]) => {
            gradients([x], |[x]| x.grid_sample(&(at.to_dtype(x.dtype()) / 4.0 - 1.0), Default::default()))
        })
        .once(),
    ];
    vec![op("backward_with", &[F32], Exact, samples).and(super::attention::gradients())]
}
