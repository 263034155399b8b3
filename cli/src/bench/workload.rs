//! A row that sets itself up and checks its own result: a network, a factorisation, a solver.

use twinsor::{DType, Device, Tensor};

use super::timing::{Method, Timing};
use crate::Result;

/// Work that is ready to run again and again.
pub trait Workload {
    /// The call that is timed. Its results are realized, and then dropped.
    fn run(&self) -> Result<Vec<Tensor>>;

    /// Fails unless `results`, which are those of the last call, are right.
    fn check(&self, results: &[Tensor]) -> Result<()>;

    /// How much one call does.
    fn amount(&self) -> Amount;
}

/// Makes a workload from a row's sizes and dtype, on a device. This is not timed.
pub type SetUp = fn(&[usize], DType, &Device) -> Result<Box<dyn Workload>>;

pub enum Amount {
    Flops(f64),
    /// The least traffic that the work needs.
    Bytes(usize),
    /// So many of a unit, such as `"token"`. The time is then given for one of them.
    Units(usize, &'static str),
}

impl Amount {
    /// The traffic of reading or writing each of `tensors` once.
    pub fn bytes_of<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Self {
        let bits = tensors.into_iter().map(|tensor| tensor.numel() * tensor.dtype().bits());
        Self::Bytes(bits.sum::<usize>() / 8)
    }
}

pub struct Measurement {
    pub timing: Timing,
    pub amount: Amount,
}

pub fn measure(workload: &dyn Workload, device: &Device, method: Method) -> Result<Measurement> {
    let (timing, results) = method.time_realized(device, || workload.run())?;
    workload.check(&results)?;
    Ok(Measurement { timing, amount: workload.amount() })
}

/// Fails unless each element of `got` is within `tolerance` times the scale of `expected`, which is
/// its largest magnitude, and at least `least_scale`. NaN is close to nothing.
pub fn compare(got: &Tensor, expected: &Tensor, tolerance: f64, least_scale: f64) -> Result<()> {
    if got.shape() != expected.shape() {
        return Err(format!("wrong shape: {:?}, not {:?}", got.shape(), expected.shape()).into());
    }
    let values =
        |tensor: &Tensor| tensor.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec::<f64>();
    let (got, expected) = (values(got)?, values(expected)?);
    let allowed = tolerance * expected.iter().fold(least_scale, |most, x| most.max(x.abs()));
    let close = |(got, expected): (&f64, &f64)| (got - expected).abs() <= allowed;
    let mut wrong = got.iter().zip(&expected).filter(|&pair| !close(pair));
    let Some((first, right)) = wrong.next() else { return Ok(()) };
    let (count, total) = (wrong.count() + 1, got.len());
    Err(format!("wrong at {count} of {total} sampled elements: {first:.7}, not {right:.7}").into())
}

/// Asserts that the check of a workload passes its results on the built-in CPU, and fails when any
/// one of them is spoiled.
#[cfg(test)]
pub fn assert_check_can_fail(set_up: SetUp, sizes: &[usize], dtype: DType) -> Result<()> {
    let workload = set_up(sizes, dtype, &Device::cpu())?;
    let results = workload.run()?;
    assert!(!results.is_empty());
    workload.check(&results)?;
    for (which, result) in results.iter().enumerate() {
        let faults = if result.dtype().is_float() {
            vec![result * 1.1, result * f64::NAN]
        } else {
            vec![result + 1]
        };
        for fault in faults {
            let mut spoiled = results.clone();
            spoiled[which] = fault;
            assert!(workload.check(&spoiled).is_err(), "result {which} passed though spoiled");
        }
    }
    Ok(())
}
