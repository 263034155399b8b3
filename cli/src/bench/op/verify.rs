//! The check of a row's results: the reference runs the same op on a few slices of the inputs.

use twinsor::{DType, Device, Tensor};

use super::{Op, OpRow};
use crate::Result;
use crate::bench::workload::compare;

/// Fails unless the sampled elements of `results` are what `op` makes of `inputs` on the host.
pub fn verify(
    row: &OpRow,
    sizes: &[usize],
    inputs: &[Tensor],
    results: &[Tensor],
    op: Op,
) -> Result<()> {
    let sampled = inputs.iter().zip(row.inputs).map(|(input, axes)| sample(row, input, axes));
    let expected = op(&sampled.collect::<Result<Vec<_>>>()?)?;

    // A sum of n random terms is about sqrt(n) large, and so is the scale of its rounding errors,
    // even where the terms happen to cancel.
    let summed = row.axes.chars().zip(sizes).filter(|&(axis, _)| !row.output.contains(axis));
    let terms: f64 = summed.map(|(_, &size)| size as f64).product();
    let least_scale = if terms > 1.0 { 3.0 * terms.sqrt() } else { 0.0 };

    for (result, expected) in results.iter().zip(&expected) {
        let tolerance = tolerance(row, result.dtype());
        compare(&sample(row, result, row.output)?, expected, tolerance, least_scale)?;
    }
    Ok(())
}

/// The error allowed, as a fraction of the largest expected element. For f16 and bf16 it is twice
/// that of one rounding. For f32 it leaves room for long sums, but not for TF32, where it is the
/// most that cutting both factors of a term to 10 bits can take off.
fn tolerance(row: &OpRow, dtype: DType) -> f64 {
    match dtype {
        DType::F32 if row.is_tf32() => 2e-3,
        DType::F32 => 2e-5,
        DType::F16 => 1e-3,
        DType::BF16 => 8e-3,
        _ => 0.0,
    }
}

/// The row's sampled slices of `tensor`, whose axes are `axes`, on the host and with floats as f32.
fn sample(row: &OpRow, tensor: &Tensor, axes: &str) -> Result<Tensor> {
    let (sampled, count) = row.sampled;
    let mut part = tensor.clone();
    for (axis, _) in axes.char_indices().filter(|&(_, name)| sampled.contains(name)) {
        let index = Tensor::new(&positions(tensor.size(axis)?, count)[..], tensor.device())?;
        part = part.index_select(axis, &index)?;
    }
    let part = part.to_device(&Device::cpu())?;
    Ok(if part.dtype().is_float() { part.to_dtype(DType::F32) } else { part })
}

/// Up to `count` positions below `size`: both ends, and others at multiples of the golden ratio,
/// which spread evenly and fall in step with no tile.
pub fn positions(size: usize, count: usize) -> Vec<u32> {
    let spread = (0..count - 1).map(|i| (i as f64 * 0.618_033_988_749_895).fract() * size as f64);
    let mut positions: Vec<_> = spread.map(|at| at as u32).chain([(size - 1) as u32]).collect();
    positions.sort_unstable();
    positions.dedup();
    positions
}

#[cfg(test)]
mod tests {
    use twinsor::Slice;

    use super::*;
    use crate::bench::op::Job;
    use crate::bench::rows::ops::ROWS;

    #[test]
    fn every_row_notices_a_wrong_last_element() -> Result<()> {
        for row in ROWS {
            let Job::Compute(op) = row.job else { continue };
            let sizes = &[5, 7, 9, 11, 4, 3][..row.sizes.len()];
            let mut inputs = Vec::new();
            for axes in row.inputs {
                let shape = row.shape(axes, sizes);
                let values: Vec<_> =
                    (0..shape.iter().product()).map(|i| (i as f32).sin()).collect();
                inputs.push(
                    Tensor::new(&values[..], &Device::cpu())?.reshape(shape)?.to_dtype(row.dtype),
                );
            }
            let results = op(&inputs)?;
            verify(row, sizes, &inputs, &results, op)?;

            for (which, result) in results.iter().enumerate() {
                let last = vec![Slice::from(-1); result.rank()];
                let right = result.slice(&last)?;
                let mut faults = vec![&right + 1];
                faults.extend(right.dtype().is_float().then(|| &right * f64::NAN));
                for fault in faults {
                    let mut spoiled = results.clone();
                    spoiled[which].assign(&last, fault)?;
                    let error = verify(row, sizes, &inputs, &spoiled, op).expect_err(row.name);
                    assert!(error.to_string().starts_with("wrong at 1 of"), "{error}");
                }
            }
        }
        Ok(())
    }
}
