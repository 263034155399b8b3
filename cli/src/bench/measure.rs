//! One row from start to end: its inputs, its time and its check.

use twinsor::{Device, Generator, Tensor};

use super::rows::{Job, Op, Row};
use super::timing::{Timing, time};
use super::verify::verify;
use crate::Result;

pub struct Measurement {
    pub timing: Timing,
    /// The least traffic that the job needs: each input read once, and each result written once.
    pub bytes: usize,
}

pub fn measure(row: &Row, sizes: &[usize], device: &Device) -> Result<Measurement> {
    let generator = Generator::new(0);
    let mut inputs = Vec::new();
    for axes in row.inputs {
        let input = Tensor::randn(row.shape(axes, sizes), row.dtype, device, &generator)?;
        input.realize()?;
        inputs.push(input);
    }

    let unchanged: Op = |inputs| Ok(inputs.to_vec());
    let (timing, results, reference) = match row.job {
        Job::Compute(op) => {
            let (timing, results) = time(device, || {
                let results = op(&inputs)?;
                results.iter().try_for_each(Tensor::realize)?;
                Ok(results)
            })?;
            (timing, results, op)
        }
        Job::Upload => {
            let host = inputs[0].to_vec::<f32>()?;
            let (timing, uploaded) = time(device, || Tensor::from_slice(&host, sizes, device))?;
            (timing, vec![uploaded], unchanged)
        }
        Job::Download => {
            let (timing, host) = time(device, || inputs[0].to_vec::<f32>())?;
            (timing, vec![Tensor::from_slice(&host, sizes, &Device::cpu())?], unchanged)
        }
    };
    verify(row, sizes, &inputs, &results, reference)?;

    let written = if matches!(row.job, Job::Compute(_)) { &results[..] } else { &[] };
    let bits = inputs.iter().chain(written).map(|tensor| tensor.numel() * tensor.dtype().bits());
    Ok(Measurement { timing, bytes: bits.sum::<usize>() / 8 })
}
