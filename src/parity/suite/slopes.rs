//! The gradient of every op in the catalogue, against finite differences in f64 on the reference.
//!
//! For each float input of a sample, the results are weighted and summed, and the input is nudged
//! along a random direction. A wrong element of the gradient changes the slope along it.

use twinsor_core::ensure;

use super::catalogue::records;
use super::data::Input;
use super::record::Sample;
use crate::{DType, Device, Generator, Result, Tensor};

/// The second is for inputs that lie within the first of a corner or a pole.
const STEPS: [f64; 2] = [1e-6, 1e-9];
/// Of the size of the slope's terms.
const TOLERANCE: f64 = 1e-7;
/// Larger samples are there for the kernels' edges, and have the same rules.
const MAX_ELEMENTS: usize = 6_000;
/// Inputs come from the first of these ranges in which all results are finite.
const DOMAINS: [(f64, f64); 3] = [(-2.0, 2.0), (0.1, 0.9), (1.1, 2.0)];

#[test]
fn every_gradient_is_the_slope_of_its_op() {
    let (mut wrong, mut unchecked, mut count) = (Vec::new(), Vec::new(), 0);
    // Gradients have none of their own.
    for (entry, mut record) in
        records().into_iter().filter(|(entry, _)| entry.family != "gradients")
    {
        if entry.name == "batch_norm_training" {
            // As in PyTorch, the running statistics that follow the result are not tracked.
            record.samples = record.samples.into_iter().map(first_result).collect();
        }
        let samples = record.samples.iter().filter(|sample| {
            sample.refusal.is_none() && sample.dtypes(&record).iter().any(|dtype| dtype.is_float())
        });
        let (mut slopes, mut passed_over) = (0, 0);
        for sample in samples {
            match check(sample) {
                Ok(Some(checked)) => slopes += checked,
                Ok(None) => passed_over += 1,
                Err(why) => wrong.push(format!("{}: `{}`: {why}", entry.name, sample.text)),
            }
        }
        if slopes == 0 && passed_over > 0 {
            unchecked.push(entry.name);
        }
        count += slopes;
    }
    println!("{count} slopes checked");
    assert!(wrong.is_empty(), "{} are wrong:\n{}", wrong.len(), wrong.join("\n"));
    assert!(unchecked.is_empty(), "these need a small sample with finite results: {unchecked:?}");
}

#[test]
fn a_slightly_wrong_rule_and_a_missing_one_are_found() {
    use super::data::real;
    let right = sample!(x = real([7, 9]) => x.sin());
    assert_eq!(check(&right), Ok(Some(1)));
    let off = sample!(x = real([7, 9]) => {
        let slope = x.cos() + x.eq(x.amax(..)?) * 0.01;
        x.sin().with_gradient([&x], move |dy| Ok([dy * slope]))
    });
    assert!(check(&off).is_err());
    assert!(check(&sample!(x = real([7, 9]) => x.sin().detach())).is_err());
}

fn first_result(mut sample: Sample) -> Sample {
    let call = sample.call;
    sample.call = Box::new(move |inputs| Ok(call(inputs)?[..1].to_vec()));
    sample
}

/// The number of slopes that agree, or none if the sample is too large or has no finite results.
fn check(sample: &Sample) -> Result<Option<usize>, String> {
    let size = |input: &Input| input.shape.iter().product::<usize>();
    if sample.inputs.iter().map(size).sum::<usize>() > MAX_ELEMENTS {
        return Ok(None);
    }
    for domain in DOMAINS {
        let generate = |(place, input): (_, &Input)| {
            let host = input.clone().smooth(domain).generate(DType::F64, place);
            host.upload(Device::cpu().raw()).map(Tensor::from_raw)
        };
        let inputs = sample.inputs.iter().enumerate().map(generate).collect::<Result<Vec<_>>>();
        let inputs = inputs.map_err(|error| error.to_string())?;
        if loss(sample, &inputs).and_then(|loss| loss.to_scalar()).is_ok_and(f64::is_finite) {
            return compare(sample, &inputs).map(Some).map_err(|error| error.to_string());
        }
    }
    Ok(None)
}

fn compare(sample: &Sample, inputs: &[Tensor]) -> Result<usize> {
    let places = || (0..inputs.len()).filter(|&place| inputs[place].dtype() == DType::F64);
    let mut leaves = inputs.to_vec();
    places().for_each(|place| leaves[place] = inputs[place].requires_grad());
    let tracked = loss(sample, &leaves)?;
    let gradients = if tracked.is_tracked() { tracked.backward()? } else { Default::default() };

    for place in places() {
        let direction = noise(&inputs[place], 100 + place as u64)?;
        let nudged = |step: f64| {
            let mut inputs = inputs.to_vec();
            inputs[place] = &inputs[place] + &direction * step;
            loss(sample, &inputs)?.to_scalar::<f64>()
        };

        let terms =
            gradients.get(&leaves[place]).map_or(&direction * 0.0, |slope| slope * &direction);
        let (slope, size): (f64, f64) =
            (terms.sum(..)?.to_scalar()?, terms.abs().sum(..)?.to_scalar()?);
        let (mut measured, mut agrees) = (0.0, false);
        for step in STEPS {
            let (above, below) = (nudged(step)?, nudged(-step)?);
            let rounding = 16.0 * f64::EPSILON * above.abs().max(size).max(1.0) / step;
            measured = (above - below) / (2.0 * step);
            agrees = (slope - measured).abs() <= TOLERANCE * size + rounding;
            if agrees {
                break;
            }
        }
        ensure!(agrees, Argument, "{} has the slope {slope}, not {measured}", sample.inputs[place]);
    }
    Ok(places().count())
}

/// The sum of the results in f64, each element with a weight of its own.
fn loss(sample: &Sample, inputs: &[Tensor]) -> Result<Tensor> {
    let mut loss = Tensor::zeros([], DType::F64, &Device::cpu())?;
    for (seed, result) in (0..).zip((sample.call)(inputs.to_vec())?) {
        if result.dtype() == DType::F64 {
            loss += (noise(&result, seed)? * result).sum(..)?;
        }
    }
    loss.checked()
}

fn noise(like: &Tensor, seed: u64) -> Result<Tensor> {
    Tensor::randn(like.shape(), DType::F64, like.device(), &Generator::new(seed))
}
