//! Deciding whether two devices agree on an op, and if they do not, which is wrong.
//!
//! Each step costs more than the one before, and sees only the elements that it left open:
//!
//! 1. The two answers are equal, or as close as the op's last rounding allows.
//! 2. Both lie within the [`Bounds`] that the second device's sums give.
//! 3. Both lie within those of the reference. A device that does not is blamed.
//! 4. If the op is fused, it is run node by node to find the one at fault.

use twinsor_core::op::{MapBatch, Op};
use twinsor_core::{RawDevice, Site};

use crate::bounds::{Bounds, Guide};
use crate::disagreement::{Blame, Disagreement};
use crate::host::unequal;
use crate::interval::real;
use crate::nodes::{self, Traced};
use crate::tolerance::Precision;
use crate::trial::{Answers, Trial};
use crate::{Services, rules};
use twinsor_core::{Error, Result, Scalar};

/// After so many wrong elements, the rest are not judged.
pub const MOST_WRONG: usize = 1000;

/// The devices that judge an op. No op hook watches any of them.
#[derive(Clone)]
pub struct Panel {
    /// On the hardware of the device that is checked.
    pub first: RawDevice,
    pub second: RawDevice,
    pub reference: RawDevice,
    pub services: Services,
}

/// What the first device's answers were compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Against {
    Second,
    Reference,
    Nothing,
}

/// The outcome of one op.
pub struct Judgement {
    pub against: Against,
    /// The largest difference between two elements, and that in units in the last place.
    pub largest: [f64; 2],
    pub disagreement: Option<Disagreement>,
}

/// An element that the two devices differ on.
#[derive(Clone, Copy)]
pub struct Mismatch {
    pub answer: usize,
    pub position: usize,
    pub values: [Scalar; 2],
    pub distance: f64,
    /// Which of the values the last bounds allowed.
    pub allowed: [bool; 2],
}

/// Two devices' answers to a trial, and the elements where one of them is wrong, the worst first.
pub struct Comparison<'a> {
    pub devices: [&'a RawDevice; 2],
    pub answers: [Answers; 2],
    /// The reference's, if it was asked and could tell.
    pub truth: Option<Answers>,
    pub wrong: Vec<Mismatch>,
    pub largest: [f64; 2],
    pub services: Services,
}

impl Comparison<'_> {
    pub fn blame(&self) -> Blame {
        let wrong = [0, 1].map(|side| self.wrong.iter().any(|mismatch| !mismatch.allowed[side]));
        match wrong {
            _ if self.truth.is_none() => Blame::Undecided,
            [true, false] => Blame::First,
            [false, true] => Blame::Second,
            _ => Blame::Both,
        }
    }
}

impl Panel {
    /// Judges what the first device made of `trial`, which the call at `site` asked for.
    pub fn judge(&self, trial: &Trial, first: Answers, site: Option<Site>) -> Result<Judgement> {
        let (against, other, second) = match trial.run(&self.second) {
            Ok(answers) => (Against::Second, &self.second, answers),
            Err(Error::Unsupported(_) | Error::OutOfMemory(_)) => {
                match trial.run(&self.reference) {
                    Ok(answers) => (Against::Reference, &self.reference, answers),
                    Err(Error::Unsupported(_)) => {
                        let against = Against::Nothing;
                        return Ok(Judgement { against, largest: [0.0; 2], disagreement: None });
                    }
                    Err(error) => return Err(error),
                }
            }
            Err(error) => return Err(error),
        };
        let comparison = self.compare(trial, [&self.first, other], [first, second])?;
        let disagreement = match comparison.wrong.first() {
            None => None,
            Some(worst) => {
                let site = site_of(&trial.op, worst.answer).or(site);
                let traced = match &trial.op {
                    Op::MapBatch(batch) => self.trace_batch(batch, trial, &comparison, site),
                    _ => nodes::trace(self, trial, &comparison, site),
                };
                let whole = |note| Some(Disagreement::new(trial, &comparison, site, note));
                match traced {
                    Ok(Traced::Allowed) => None,
                    Ok(Traced::Node(disagreement)) => Some(disagreement),
                    Ok(Traced::OnlyFused) => whole(Some(
                        "each of its nodes is right alone, so the fault lies in fusing them".into(),
                    )),
                    // The finding stands even if it cannot be narrowed down.
                    Ok(Traced::Whole) | Err(_) => whole(None),
                }
            }
        };
        Ok(Judgement { against, largest: comparison.largest, disagreement })
    }

    /// Judges each map of `batch` that has wrong elements alone, if both devices then give the same answers
    /// as they did in the batch.
    fn trace_batch(
        &self,
        batch: &MapBatch,
        trial: &Trial,
        comparison: &Comparison<'_>,
        site: Option<Site>,
    ) -> Result<Traced> {
        let mut judged = Vec::new();
        for Mismatch { answer, .. } in &comparison.wrong {
            let Some((number, output)) = rules::output_among(&batch.maps, *answer) else {
                return Ok(Traced::Whole);
            };
            if judged.contains(&number) {
                continue;
            }
            judged.push(number);
            let map = &batch.maps[number];
            let alone = Trial::new(Op::Map(map.clone()), trial.buffers.clone());
            let answers = [alone.run(comparison.devices[0])?, alone.run(comparison.devices[1])?];
            let is_same = |side: usize| {
                let in_batch = &comparison.answers[side][answer - output..][..map.outputs.len()];
                in_batch.iter().zip(&answers[side]).all(|(a, b)| a.bytes == b.bytes)
            };
            if !(is_same(0) && is_same(1)) {
                return Ok(Traced::Whole);
            }
            let [first, _] = answers;
            if let Some(disagreement) = self.judge(&alone, first, site)?.disagreement {
                return Ok(Traced::Node(disagreement));
            }
        }
        Ok(Traced::Allowed)
    }

    /// Finds the elements of `answers` that differ by more than rounding explains.
    pub fn compare<'a>(
        &self,
        trial: &Trial,
        devices: [&'a RawDevice; 2],
        answers: [Answers; 2],
    ) -> Result<Comparison<'a>> {
        let (mut open, largest) = mismatches(trial, &answers);
        let tf32 = devices.iter().any(|device| device.options().tf32);
        let judged = rules::of(&trial.op);
        let settle = |open: &mut Vec<Mismatch>, guide: Guide<'_>, most: usize| {
            let bounds = Bounds::new(trial, guide)?;
            let accepts = |side: usize| judged.accepts(trial, &answers[side]);
            let (wholes, outputs) = ([0, 1].map(accepts), trial.outputs().count());
            let judged = open.iter().map(|&mismatch| {
                let allowed = match wholes {
                    [Some(first), Some(second)] if mismatch.answer < outputs => [first, second],
                    _ => bounds.allow(mismatch.answer, mismatch.position, mismatch.values),
                };
                Mismatch { allowed, ..mismatch }
            });
            *open = judged.filter(|mismatch| mismatch.allowed != [true; 2]).take(most).collect();
            Ok::<_, Error>(())
        };
        let worst_first =
            |open: &mut Vec<Mismatch>| open.sort_by(|a, b| b.distance.total_cmp(&a.distance));

        let is_custom = matches!(trial.op, Op::Custom(_));
        if !open.is_empty() && judged.is_costly() {
            let guide =
                Guide { device: devices[1], answers: &answers[1], tf32, is_reference: false };
            match settle(&mut open, guide, usize::MAX) {
                // The reference can do without this first look.
                Ok(()) | Err(Error::Unsupported(_) | Error::OutOfMemory(_)) => {}
                Err(error) => return Err(error),
            }
        }
        worst_first(&mut open);
        let mut truth = None;
        if !open.is_empty() && !is_custom {
            let answers = truth.insert(trial.run(&self.reference)?);
            let guide = Guide { device: &self.reference, answers, tf32, is_reference: true };
            settle(&mut open, guide, MOST_WRONG)?;
        }
        Ok(Comparison { devices, answers, truth, wrong: open, largest, services: self.services })
    }
}

/// The call that asked for an answer of `op`, where results that share a launch each had their own.
fn site_of(op: &Op, answer: usize) -> Option<Site> {
    if !matches!(op, Op::Map(_) | Op::MapBatch(_) | Op::MapReduce(_)) {
        return None;
    }
    let mut sites = (op.expressions().into_iter())
        .flat_map(|fused| fused.expr.roots.iter().map(|&root| fused.sites[usize::from(root)]));
    sites.nth(answer).flatten()
}

/// The elements that differ by more than any correct result could be from the right one anyway, and
/// the largest difference of all.
fn mismatches(trial: &Trial, [first, second]: &[Answers; 2]) -> (Vec<Mismatch>, [f64; 2]) {
    let (mut mismatches, mut largest) = (Vec::new(), [0.0; 2]);
    for (answer, (first, second)) in first.iter().zip(second).enumerate() {
        let (tolerance, dtype) = (rules::of(&trial.op).last_rounding(answer), first.dtype);
        for position in unequal(first, second) {
            let values = [first.get(position), second.get(position)];
            let [a, b] = values.map(real);
            if a.is_nan() && b.is_nan() {
                continue;
            }
            // A NaN is infinitely far from any number.
            let distance = (a - b).abs().min(f64::INFINITY);
            if distance > largest[0] {
                let size = a.abs().max(b.abs());
                let unit = if dtype.is_float() { Precision::of(dtype).unit(size) } else { 1.0 };
                largest = [distance, (distance / unit).min(f64::INFINITY)];
            }
            if !dtype.is_float() || tolerance.error(a, b, None, dtype).is_none() {
                mismatches.push(Mismatch {
                    answer,
                    position,
                    values,
                    distance,
                    allowed: [false; 2],
                });
            }
        }
    }
    (mismatches, largest)
}
