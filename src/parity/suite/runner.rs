//! Crossing a record's samples with dtypes, arrangements and devices.
//!
//! The reference reads contiguous inputs wherever that gives the same values, so a mistake in the
//! layout code that all backends share shows too.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use twinsor_core::bail;
use twinsor_core::raw::Reading;
use twinsor_core::wait::without_blocking;

use super::arrangement::{Arranged, Arrangement};
use super::compare::compare;
use super::data::Input;
use super::record::{Record, Sample};
use super::{Entry, Finding, Verdict};
use crate::{DType, Device, Error, Result, Tensor};
use twinsor_twin::host::Host;
use twinsor_twin::tolerance::Tolerance;

/// What a call returned.
type Answer = Result<Vec<Host>>;

/// How the devices' results are read.
#[derive(Clone, Copy)]
pub enum Reads {
    Blocking,
    Awaited,
}

pub struct Runner<'a> {
    reads: Reads,
    /// The op whose results are spoiled.
    planted: Option<&'a str>,
    devices: &'a [Device],
    /// Each device with the reference, then with each later one that has another driven backend.
    pairs: Vec<(usize, Option<usize>)>,
}

/// A sample's inputs in each of its dtypes, and what the reference makes of them.
struct Question {
    inputs: Vec<Vec<Host>>,
    expected: Vec<Answer>,
    /// For [`Tolerance::Terms`].
    terms: Option<Vec<Answer>>,
}

impl<'a> Runner<'a> {
    pub fn new(devices: &'a [Device], reads: Reads, planted: Option<&'a str>) -> Self {
        let mut pairs: Vec<_> = (0..devices.len()).map(|device| (device, None)).collect();
        let backend = |device: usize| devices[device].info().backend;
        for first in (0..devices.len()).filter(|&first| backend(first) != "cpu") {
            let is_peer = |&second: &usize| ![backend(first), "cpu"].contains(&backend(second));
            pairs.extend((first..devices.len()).filter(is_peer).map(|peer| (first, Some(peer))));
        }
        Self { reads, planted, devices, pairs }
    }

    /// [`run`](Self::run), whose [blocking](Reads::Blocking) reads leave nothing to await.
    pub fn run_now(&self, entry: Entry, record: &Record) -> Result<Vec<Finding>> {
        match pin!(self.run(entry, record)).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(findings) => findings,
            Poll::Pending => bail!(WouldBlock, "the check's reads have to be awaited"),
        }
    }

    pub async fn run(&self, entry: Entry, record: &Record) -> Result<Vec<Finding>> {
        let mut findings = Vec::<Finding>::new();
        for (number, sample) in record.samples.iter().enumerate() {
            self.run_sample(record, sample, number, &mut |dtype, (device, peer), verdict| {
                let (device, peer) = (&self.devices[device], peer.map(|peer| &self.devices[peer]));
                let known = findings.iter_mut().find(|known| {
                    (known.dtype, &known.device, known.peer.as_ref()) == (dtype, device, peer)
                });
                if let Some(known) = known {
                    known.verdict.merge(verdict);
                } else {
                    let (device, peer) = (device.clone(), peer.cloned());
                    findings.push(Finding { entry, dtype, device, peer, verdict });
                }
            })
            .await?;
        }
        Ok(findings)
    }

    async fn run_sample(
        &self,
        record: &Record,
        sample: &Sample,
        number: usize,
        found: &mut (dyn FnMut(DType, (usize, Option<usize>), Verdict) + Send),
    ) -> Result<()> {
        let (dtypes, tolerance) =
            (sample.dtypes(record), sample.tolerance.unwrap_or(record.tolerance));
        let ask = |arrangement| Question::new(sample, dtypes, tolerance, arrangement);
        let plain = ask(Arrangement::Contiguous);
        plain.vet(record, sample)?;

        for &arrangement in sample.arrangements {
            let altered = (!arrangement.keeps_values()).then(|| ask(arrangement));
            let question = altered.as_ref().unwrap_or(&plain);
            let arrangements = arrangements(sample, arrangement, number);
            let inputs = arranged(&question.inputs, &arrangements);
            let mut answers = Vec::new();
            for device in self.devices {
                answers.push(match self.reads {
                    Reads::Blocking => self::answers(sample, &inputs, device),
                    Reads::Awaited => awaited_answers(sample, &inputs, device).await,
                });
            }
            if self.planted == Some(record.name) {
                answers.iter_mut().for_each(|answers| spoil(answers));
            }

            for (i, &dtype) in dtypes.iter().enumerate() {
                let terms = question.terms.as_ref().and_then(|terms| terms[i].as_deref().ok());
                for &(device, peer) in &self.pairs {
                    let expected = peer.map_or(&question.expected[i], |peer| &answers[peer][i]);
                    let verdict = match (&answers[device][i], expected) {
                        (Err(error @ Error::Unsupported(_)), _)
                        | (_, Err(error @ Error::Unsupported(_))) => {
                            Verdict::Unsupported { error: error.clone() }
                        }
                        (Err(error @ Error::WouldBlock(_)), _)
                        | (_, Err(error @ Error::WouldBlock(_))) => {
                            Verdict::NotRun { error: error.clone() }
                        }
                        (answer, _) => match judge(answer, expected, tolerance, terms) {
                            Ok(worst_error) => Verdict::Agrees { worst_error },
                            Err(difference) => Verdict::Differs {
                                sample: describe(sample, &arrangements),
                                difference,
                            },
                        },
                    };
                    found(dtype, (device, peer), verdict);
                }
            }
        }
        Ok(())
    }
}

impl Question {
    fn new(
        sample: &Sample,
        dtypes: &[DType],
        tolerance: Tolerance,
        arrangement: Arrangement,
    ) -> Self {
        let mut recipes = sample.inputs.clone();
        if arrangement == Arrangement::Empty {
            // An axis as long as the first input's leading one is taken to be that axis.
            let leading = recipes[0].shape.first().copied();
            let sizes = recipes.iter_mut().filter_map(|recipe| recipe.shape.first_mut());
            sizes.filter(|size| Some(**size) == leading).for_each(|size| *size = 0);
        }
        let generate = |&dtype| {
            recipes.iter().enumerate().map(|(i, recipe)| recipe.generate(dtype, i)).collect()
        };
        let inputs: Vec<_> = dtypes.iter().map(generate).collect();

        let unless_plain = |own: Arrangement| {
            if own.keeps_values() { Arrangement::Contiguous } else { own }
        };
        let arrangements: Vec<_> =
            arrangements(sample, arrangement, 0).into_iter().map(unless_plain).collect();
        let (arranged, reference) = (arranged(&inputs, &arrangements), Device::cpu());
        let size = |input: Tensor| {
            if input.dtype().is_float() { input.abs().to_dtype(DType::F64) } else { input }
        };
        let terms = |inputs: &Vec<Arranged>| {
            let inputs = upload(inputs, &reference)?.into_iter().map(size).collect();
            (sample.call)(inputs)?.iter().map(|result| Host::download(result.raw())).collect()
        };
        Self {
            expected: answers(sample, &arranged, &reference),
            terms: matches!(tolerance, Tolerance::Terms(_))
                .then(|| arranged.iter().map(terms).collect()),
            inputs,
        }
    }

    /// Makes sure that the reference refuses what it must, and nothing else. Otherwise devices
    /// could agree by all failing alike.
    fn vet(&self, record: &Record, sample: &Sample) -> Result<()> {
        let (op, text) = (record.name, &sample.text);
        for answer in self.expected.iter().chain(self.terms.iter().flatten()) {
            match (answer, sample.refusal) {
                (Ok(_), None) => {}
                (Err(error), Some(cause)) if error.to_string().contains(cause) => {}
                (Err(error), _) => bail!(Device, "the reference fails {op} at `{text}`: {error}"),
                (Ok(_), Some(_)) => bail!(Device, "the reference does not refuse {op} at `{text}`"),
            }
        }
        Ok(())
    }
}

/// The arrangement of each input of sample `number`, when it runs in `arrangement`.
fn arrangements(sample: &Sample, arrangement: Arrangement, number: usize) -> Vec<Arrangement> {
    let own = |(input, turn): (&Input, _)| input.pinned.unwrap_or(arrangement).in_turn(turn);
    sample.inputs.iter().zip(number..).map(own).collect()
}

fn arranged(inputs: &[Vec<Host>], arrangements: &[Arrangement]) -> Vec<Vec<Arranged>> {
    let arrange = |(place, input)| Arrangement::arrange(arrangements[place], input, place);
    inputs.iter().map(|inputs| inputs.iter().enumerate().map(arrange).collect()).collect()
}

fn upload(inputs: &[Arranged], device: &Device) -> Result<Vec<Tensor>> {
    inputs.iter().map(|input| input.upload(device)).collect()
}

/// The sample's results for each set of inputs, and how enqueuing them went. Elementwise results share kernels across
/// the sets, since compiling is most of a check's cost.
fn enqueue(
    sample: &Sample,
    inputs: &[Vec<Arranged>],
    device: &Device,
) -> (Vec<Result<Vec<Tensor>>>, Result<()>) {
    let results: Vec<_> =
        inputs.iter().map(|inputs| (sample.call)(upload(inputs, device)?)).collect();
    let sound = results.iter().flatten().flatten().filter(|result| result.raw().status().is_ok());
    let shared = match Tensor::realize_all(&sound.collect::<Vec<_>>()) {
        // Each result is still pending, and will say whether it is the one.
        Err(Error::Unsupported(_)) => Ok(()),
        shared => shared,
    };
    (results, shared)
}

/// The sample's answer to each set of inputs.
fn answers(sample: &Sample, inputs: &[Vec<Arranged>], device: &Device) -> Vec<Answer> {
    let (results, shared) = enqueue(sample, inputs, device);
    let download = |results: Result<Vec<Tensor>>| {
        let answer =
            results?.iter().map(|result| Host::download(result.raw())).collect::<Answer>()?;
        shared.clone().map(|()| answer)
    };
    results.into_iter().map(download).collect()
}

/// The same without blocking. All the transfers begin before the first is awaited, so they take one round trip.
async fn awaited_answers(
    sample: &Sample,
    inputs: &[Vec<Arranged>],
    device: &Device,
) -> Vec<Answer> {
    let (results, shared) = without_blocking(|| enqueue(sample, inputs, device));
    let begin = |result: Tensor| {
        let (dtype, shape) = (result.dtype(), result.shape().to_vec());
        let bytes = Reading::awaited(&|| result.raw().begin_read());
        async move { Ok(Host { dtype, shape, bytes: bytes.await? }) }
    };
    let begun = |results: Result<Vec<_>>| Ok(results?.into_iter().map(begin).collect());
    let mut answers = Vec::new();
    for downloads in results.into_iter().map(begun).collect::<Vec<Result<Vec<_>>>>() {
        let answer = async {
            let mut answer = Vec::new();
            for download in downloads? {
                let host: Result<Host> = download.await;
                answer.push(host?);
            }
            shared.clone().map(|()| answer)
        };
        answers.push(answer.await);
    }
    answers
}

/// Flips a high bit in the last element of each result: one of the exponent, in a float.
fn spoil(answers: &mut [Answer]) {
    let results = answers.iter_mut().flatten().flatten();
    results.filter_map(|result| result.bytes.last_mut()).for_each(|byte| *byte ^= 0x40);
}

/// The worst error of `answer`, or else how it differs.
fn judge(
    answer: &Answer,
    expected: &Answer,
    tolerance: Tolerance,
    terms: Option<&[Host]>,
) -> Result<f64, String> {
    match (answer, expected) {
        (Ok(answer), Ok(expected)) if answer.len() == expected.len() => {
            (0..answer.len()).try_fold(0.0, |worst, i| {
                compare(&answer[i], &expected[i], tolerance, terms.map(|terms| &terms[i]))
                    .map(|error| error.max(worst))
                    .map_err(|difference| format!("in result {i}, {difference}"))
            })
        }
        (Ok(answer), Ok(expected)) => {
            Err(format!("it gives {} results, not {}", answer.len(), expected.len()))
        }
        (Err(error), Err(expected)) if error.to_string() == expected.to_string() => Ok(0.0),
        (Err(error), _) => Err(format!("it fails: {error}")),
        (Ok(_), Err(expected)) => Err(format!("it does not fail with: {expected}")),
    }
}

fn describe(sample: &Sample, arrangements: &[Arrangement]) -> String {
    let input = |(input, arrangement)| format!("{input} {arrangement:?}").to_lowercase();
    let inputs: Vec<_> = sample.inputs.iter().zip(arrangements).map(input).collect();
    format!("`{}` with {}", sample.text, inputs.join(", "))
}

#[cfg(test)]
mod tests {
    use super::super::data::{grid, spiked};
    use super::super::record::op;
    use super::*;
    use crate::s;

    /// The verdict on a device that computes `planted` where the reference computes `right`.
    fn verdict(
        input: Input,
        right: fn(Tensor) -> Result<Tensor>,
        planted: fn(Tensor) -> Result<Tensor>,
    ) -> String {
        let sample =
            sample!(x = input => if x.device() == &Device::cpu() { right(x) } else { planted(x) });
        let record = op("planted", &[DType::F32], Tolerance::Terms(8), [sample]);
        let devices = [Device::builder("cpu").build().unwrap()];
        let findings = Runner::new(&devices, Reads::Blocking, None)
            .run_now(Entry { name: "planted", family: "" }, &record);
        findings.unwrap()[0].verdict.to_string()
    }

    #[test]
    fn a_faithful_device_agrees() {
        assert_eq!(verdict(spiked([5, 67]), |x| x.sum(1), |x| x.sum(1)), "agrees exactly");
    }

    #[test]
    fn one_wrong_edge_element_is_found() {
        let verdict = verdict(grid([5, 67]), Ok, |mut x| x.assign(s![-1.., -1..], 9).map(|()| x));
        assert!(verdict.contains("x [5, 67] contiguous"), "{verdict}");
        assert!(verdict.contains("element [4, 66] of f32 [5, 67] is 9.0"), "{verdict}");
        assert!(verdict.contains("1 of 335 are wrong"), "{verdict}");
    }

    #[test]
    fn a_lost_term_a_dropped_nan_and_a_wrong_tie_are_found() {
        let lost = verdict(grid([3, 4097]), |x| x.sum(1), |x| x.slice(s![.., ..-1])?.sum(1));
        let dropped = verdict(spiked([5, 67]), |x| x.amax(1), |x| x.isnan().if_else(0, &x).amax(1));
        let tie = verdict(grid([5, 67]), |x| x.argmax(1), |x| Ok(66 - x.flip(1)?.argmax(1)?));
        for verdict in [lost, dropped, tie] {
            assert!(verdict.starts_with("differs"), "{verdict}");
        }
    }

    #[test]
    fn a_fault_in_one_layout_is_found() {
        let verdict = verdict(grid([5, 67]), Ok, |x| Ok(if x.is_contiguous() { x } else { -x }));
        assert!(verdict.contains("x [5, 67] window"), "{verdict}");
    }

    #[test]
    fn an_error_differs_unless_it_says_unsupported() {
        let failed = verdict(grid([3]), Ok, |_| bail!(Driver, "lost"));
        assert!(failed.ends_with("it fails: lost"), "{failed}");
        let lacking = verdict(grid([3]), Ok, |_| bail!(Unsupported, "no f32"));
        assert_eq!(lacking, "is unsupported: no f32");
    }
}
