//! The gradient of every op in the catalogue, against finite differences in f64 on the reference.
//!
//! For each float input of a sample, the results are weighted and summed, and the input is nudged
//! along a random direction. A wrong element of the gradient changes the slope along it. Second derivatives are
//! checked in the same way, with the gradients of that sum, squared, as the results.

use twinsor_core::ensure;

use super::catalogue::records;
use super::data::Input;
use super::record::Sample;
use crate::{BackwardOptions, DType, Device, Generator, Result, Tensor, detect_anomaly};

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
    check_catalogue(loss);
}

#[test]
fn every_second_derivative_is_the_slope_of_its_gradient() {
    check_catalogue(loss_of_gradients);
}

#[test]
fn no_op_makes_a_nan_on_the_way_to_a_finite_result() {
    detect_anomaly(|| check_catalogue(loss));
}

/// Compositions choose between formulas at 0, and products divide by their factors.
#[test]
fn second_derivatives_are_right_at_zero() {
    use super::data::real;
    type Function = fn(&Tensor) -> Result<Tensor>;
    #[rustfmt::skip]
    let functions: [Function; 12] = [
        |x| Ok(x.sigmoid()), |x| Ok(x.silu()), |x| Ok(x.log_sigmoid()), |x| Ok(x.softplus(1.0, 20.0)),
        |x| Ok(x.mish()), |x| Ok(x.gelu()), |x| Ok(x.pow(2) + x.pow(3)), |x| x.logsumexp(1),
        |x| x.prod(1), |x| x.prod(..), |x| x.cumprod(1), |x| x.var(1, 1),
    ];
    let rows = [[0.0, 0.7, -1.2, 0.0, 0.4], [1.3, 0.0, 0.6, -0.9, 1.1]];
    let x = Tensor::new(rows, &Device::cpu()).unwrap();
    for (number, function) in functions.into_iter().enumerate() {
        let sample = sample!(x = real([2, 5]) => function(&x));
        for x in [x.clone(), x.narrow(0, 1, 1).unwrap()] {
            compare(&sample, &[x], loss_of_gradients)
                .unwrap_or_else(|why| panic!("{number}: {why}"));
        }
    }
}

/// What is differentiated, from a sample and its inputs.
type Loss = fn(&Sample, &[Tensor]) -> Result<Tensor>;

fn check_catalogue(loss: Loss) {
    let (mut wrong, mut unchecked, mut count) = (Vec::new(), Vec::new(), 0);
    // These samples are gradients, which were not recorded.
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
            match check(sample, loss) {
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
    assert_eq!(check(&right, loss), Ok(Some(1)));
    let off = sample!(x = real([7, 9]) => {
        let slope = x.cos() + x.eq(x.amax(..)?) * 0.01;
        x.sin().with_gradient([&x], move |dy| Ok([dy * slope]))
    });
    assert!(check(&off, loss).is_err());
    assert!(check(&sample!(x = real([7, 9]) => x.sin().detach()), loss).is_err());
    let flat = sample!(x = real([7, 9]) => {
        let slope = x.detach().cos();
        x.sin().with_vjp(&[&x], move |dy, _| Ok(vec![dy * &slope]))
    });
    assert_eq!(check(&flat, loss), Ok(Some(1)));
    assert!(check(&flat, loss_of_gradients).is_err());
}

fn first_result(mut sample: Sample) -> Sample {
    let call = sample.call;
    sample.call = Box::new(move |inputs| Ok(call(inputs)?[..1].to_vec()));
    sample
}

/// The number of slopes that agree, or none if the sample is too large or has no finite results.
fn check(sample: &Sample, differentiated: Loss) -> Result<Option<usize>, String> {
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
            return compare(sample, &inputs, differentiated)
                .map(Some)
                .map_err(|error| error.to_string());
        }
    }
    Ok(None)
}

fn compare(sample: &Sample, inputs: &[Tensor], loss: Loss) -> Result<usize> {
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
    weighted_sum((sample.call)(inputs.to_vec())?, 0)
}

fn weighted_sum(results: impl IntoIterator<Item = Tensor>, first_seed: u64) -> Result<Tensor> {
    let mut loss = Tensor::zeros([], DType::F64, &Device::cpu())?;
    for (seed, result) in (first_seed..).zip(results) {
        if result.dtype() == DType::F64 {
            loss += (noise(&result, seed)? * result).sum(..)?;
        }
    }
    loss.checked()
}

/// The same sum of the gradients of the squared results. Squaring makes the gradient that each rule is given depend on
/// the inputs, so the rules of linear ops are differentiated too.
fn loss_of_gradients(sample: &Sample, inputs: &[Tensor]) -> Result<Tensor> {
    let is_leaf = |input: &Tensor| input.dtype() == DType::F64 && !input.is_tracked();
    let leaves = Vec::from_iter(
        inputs.iter().map(|x| if is_leaf(x) { x.requires_grad() } else { x.clone() }),
    );
    let first =
        weighted_sum((sample.call)(leaves.clone())?.iter().map(|result| result * result), 0)?;
    if !first.is_tracked() {
        return first.zeros_like();
    }
    let gradients = first.backward_using(BackwardOptions::default().create_graph(true))?;
    weighted_sum(leaves.iter().filter_map(|leaf| gradients.get(leaf).cloned()), 200)
}

fn noise(like: &Tensor, seed: u64) -> Result<Tensor> {
    Tensor::randn(like.shape(), DType::F64, like.device(), &Generator::new(seed))
}
