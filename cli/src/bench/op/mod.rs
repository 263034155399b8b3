//! A row that is one op on seeded random inputs.

mod verify;

use twinsor::{DType, Device, Generator, Tensor};

pub use self::verify::positions;
use self::verify::verify;
use super::timing::Method;
use super::workload::{Amount, Measurement};
use crate::Result;

/// Axes are named by letters, as in Einstein's notation.
pub struct OpRow {
    pub name: &'static str,
    pub job: Job,
    pub dtype: DType,
    /// The axes that `sizes` are for.
    pub axes: &'static str,
    pub sizes: &'static [usize],
    pub cpu_sizes: &'static [usize],
    pub inputs: &'static [&'static str],
    pub output: &'static str,
    /// The axes whose slices do not depend on each other, and how many of each are checked.
    pub sampled: (&'static str, usize),
    /// The floating-point operations at the given sizes, if those and not bytes measure the work.
    pub flops: Option<fn(&[usize]) -> f64>,
}

pub type Op = fn(&[Tensor]) -> twinsor::Result<Vec<Tensor>>;

pub enum Job {
    Compute(Op),
    Upload,
    Download,
}

impl OpRow {
    /// Whether the row opts in to TF32.
    pub fn is_tf32(&self) -> bool {
        self.name.ends_with("tf32")
    }

    /// The size of each of `axes`.
    pub fn shape(&self, axes: &str, sizes: &[usize]) -> Vec<usize> {
        axes.chars().filter_map(|axis| Some(sizes[self.axes.find(axis)?])).collect()
    }

    fn draw_inputs(&self, sizes: &[usize], device: &Device) -> Result<Vec<Tensor>> {
        let generator = Generator::new(0);
        let mut inputs = Vec::new();
        for axes in self.inputs {
            let input = Tensor::randn(self.shape(axes, sizes), self.dtype, device, &generator)?;
            input.realize()?;
            inputs.push(input);
        }
        Ok(inputs)
    }

    /// The results of the op, of which a transfer has none.
    pub fn run_once(&self, sizes: &[usize], device: &Device) -> Result<Vec<Tensor>> {
        match self.job {
            Job::Compute(op) => Ok(op(&self.draw_inputs(sizes, device)?)?),
            Job::Upload | Job::Download => Ok(Vec::new()),
        }
    }

    pub fn measure(&self, sizes: &[usize], device: &Device, method: Method) -> Result<Measurement> {
        let inputs = self.draw_inputs(sizes, device)?;
        let unchanged: Op = |inputs| Ok(inputs.to_vec());
        let (timing, results, reference) = match self.job {
            Job::Compute(op) => {
                let (timing, results) = method.time_realized(device, || Ok(op(&inputs)?))?;
                (timing, results, op)
            }
            Job::Upload => {
                let host = inputs[0].to_vec::<f32>()?;
                let (timing, uploaded) =
                    method.time(device, || Ok(Tensor::from_slice(&host, sizes, device)?))?;
                (timing, vec![uploaded], unchanged)
            }
            Job::Download => {
                let (timing, host) = method.time(device, || Ok(inputs[0].to_vec::<f32>()?))?;
                (timing, vec![Tensor::from_slice(&host, sizes, &Device::cpu())?], unchanged)
            }
        };
        verify(self, sizes, &inputs, &results, reference)?;

        let written = if matches!(self.job, Job::Compute(_)) { &results[..] } else { &[] };
        let amount = match self.flops {
            Some(flops) => Amount::Flops(flops(sizes)),
            None => Amount::bytes_of(inputs.iter().chain(written)),
        };
        Ok(Measurement { timing, amount })
    }
}
