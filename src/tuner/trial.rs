//! Checking and timing the variants of one class.
//!
//! The inputs are small multiples of an eighth, so sums are exact. A sample of each variant's results is compared with
//! the built-in CPU's, and all of them with the usual variant's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use twinsor_backend_cl::{Recorded, Variant};
use twinsor_core::device::Storage;
use twinsor_core::expr::{Binary, Unary};
use twinsor_core::op::{Access, Fold, Op, Operand};
use twinsor_core::{RawDevice, RawTensor, ensure};
use twinsor_twin::host::Host;

use super::{Tuned, backend};
use crate::{DType, Device, Result};

/// A variant is chosen if it takes less than this share of the usual time, and saves at least this much. Smaller gains
/// are within the noise, and within the differences among the ops of a class.
const WORTHWHILE: (f64, Duration) = (0.9, Duration::from_micros(3));
/// One that takes this many times as long as the best so far is timed no further.
const HOPELESS: f64 = 1.4;
const SHORTEST_BATCH: Duration = Duration::from_millis(3);
const ROUNDS: usize = 4;
/// What the output holds before each check, so that an earlier variant's results cannot pass for this one's.
const UNWRITTEN: i32 = 12_345;

pub struct Trial<'a> {
    recorded: &'a Recorded,
    device: &'a RawDevice,
    inputs: Vec<Arc<Storage>>,
    /// The reference's results for the sample.
    expected: RawTensor,
}

/// A variant that is right, and the least time that it has taken.
struct Entrant {
    variant: Option<Variant>,
    time: Duration,
}

impl<'a> Trial<'a> {
    pub fn new(recorded: &'a Recorded, device: &'a RawDevice) -> Result<Self> {
        let (cpu, specimen) = (Device::cpu(), &recorded.specimen);
        let (mut inputs, mut mirrors) = (Vec::new(), Vec::new());
        for used in specimen.op.uses().iter().filter(|used| used.access == Access::Read) {
            let bytes = pattern(used.operand.dtype, used.operand.slot, used.bytes().end);
            inputs.push(device.upload(&bytes)?);
            mirrors.push(cpu.raw().upload(&bytes)?);
        }
        let expected = results(&specimen.sample, &mirrors, cpu.raw())?.to_device(device)?;
        Ok(Self { recorded, device, inputs, expected })
    }

    /// The variant to choose, and the report.
    pub fn run(self) -> Result<(Option<Variant>, Tuned)> {
        let Recorded { class, specimen, calls } = self.recorded;
        let usual = self.checked(None, None)?;
        let candidates = backend(self.device)?.candidates(specimen)?;
        let (mut entrants, mut rejected) =
            (vec![Entrant { variant: None, time: Duration::MAX }], Vec::new());
        for &variant in &candidates {
            match self.checked(Some(variant), Some(&usual)) {
                Ok(_) => entrants.push(Entrant { variant: Some(variant), time: Duration::MAX }),
                Err(error) => rejected.push((variant.to_string(), error)),
            }
        }

        // They take turns, so that all meet the same clocks and the same load.
        let storages = [&self.inputs[..], &[usual.storage()?]].concat();
        let mut least = Duration::MAX;
        for round in 0..ROUNDS {
            for entrant in &mut entrants {
                if round < 2 || entrant.variant.is_none() || entrant.time <= least.mul_f64(HOPELESS)
                {
                    entrant.time = entrant.time.min(self.time(entrant.variant, &storages)?);
                    least = least.min(entrant.time);
                }
            }
        }
        let before = entrants[0].time;
        let pays = |it: &&Entrant| {
            it.time < before.mul_f64(WORTHWHILE.0) && it.time + WORTHWHILE.1 < before
        };
        let best = entrants.iter().filter(pays).min_by_key(|it| it.time).unwrap_or(&entrants[0]);
        let (class, calls, variant) =
            (class.clone(), *calls, best.variant.map(|it| it.to_string()));
        let (after, tried) = (best.time, candidates.len());
        Ok((best.variant, Tuned { class, calls, variant, before, after, tried, rejected }))
    }

    fn take(&self, variant: Option<Variant>) -> Result<()> {
        backend(self.device)?.tuning().choose(&self.recorded.class, variant)
    }

    /// The results of `variant`, if they agree with the reference's and with the `usual` ones.
    fn checked(&self, variant: Option<Variant>, usual: Option<&RawTensor>) -> Result<RawTensor> {
        let Recorded { class, specimen, .. } = self.recorded;
        self.take(variant)?;
        let found = results(&specimen.op, &self.inputs, self.device);
        // The comparison is a reduction, and so may be of the class on trial.
        let found = self.take(None).and(found)?;
        let sample = found.view(specimen.window.clone());
        ensure!(
            agree(&sample, &self.expected, specimen.tolerance)?,
            Driver,
            "the results of {class} differ from the reference's"
        );
        ensure!(
            usual.map_or(Ok(true), |usual| agree(&found, usual, specimen.tolerance))?,
            Driver,
            "the results of {class} differ from those of the usual kernels"
        );
        Ok(found)
    }

    /// The time of one op, in a batch that is long enough to time.
    fn time(&self, variant: Option<Variant>, storages: &[Arc<Storage>]) -> Result<Duration> {
        self.take(variant)?;
        let mut calls = 1;
        loop {
            let start = Instant::now();
            (0..calls)
                .try_for_each(|_| self.device.execute(&self.recorded.specimen.op, storages))?;
            self.device.synchronize()?;
            let taken = start.elapsed();
            if taken >= SHORTEST_BATCH {
                return Ok(taken / calls);
            }
            calls = (f64::from(calls) * 1.3 * SHORTEST_BATCH.div_duration_f64(taken).min(1000.0))
                .ceil() as u32;
        }
    }
}

/// What `op` makes of `inputs`.
fn results(op: &Op, inputs: &[Arc<Storage>], device: &RawDevice) -> Result<RawTensor> {
    let Operand { dtype, layout, .. } = op.outputs()[0];
    let output =
        RawTensor::full(UNWRITTEN.into(), &layout.shape, *dtype, device)?.copy()?.realized()?;
    device.execute(op, &[inputs, &[output.storage()?]].concat())?;
    Ok(output)
}

/// NaN agrees with nothing.
fn agree(a: &RawTensor, b: &RawTensor, tolerance: f64) -> Result<bool> {
    let is_close = match a.dtype().is_float() {
        true => a.widen()?.with(Binary::Sub, b)?.unary(Unary::Abs)?.with(Binary::Le, tolerance)?,
        false => a.with(Binary::Eq, b)?,
    };
    let axes: Vec<_> = (0..a.shape().len()).collect();
    Ok(is_close.fold(Fold::Min, &axes, DType::Bool)?.to_vec::<bool>()? == [true])
}

/// So many `bytes` of eighths from -1 to 1, or of small integers. The second half of each period takes back the first, so
/// that even the longest sums stay exact, and its length is a multiple of no likely stride.
fn pattern(dtype: DType, seed: usize, bytes: usize) -> Vec<u8> {
    const HALF: u64 = 32_749;
    let mixed =
        |i: u64| (i + seed as u64 * HALF + 1).pow(2).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
    let half = (0..HALF).map(|i| (mixed(i) % 17) as i64 - 8);
    let period = half.clone().chain(half.rev().map(|value| -value));
    let period = match dtype.is_float() {
        true => Host::of_reals(dtype, &[], period.map(|value| value as f64 / 8.0)),
        false => Host::of_integers(dtype, &[], period),
    };
    let mut all = period.bytes.repeat(bytes.div_ceil(period.bytes.len()));
    all.truncate(bytes);
    all
}
