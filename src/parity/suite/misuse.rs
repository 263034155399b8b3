//! Every op on inputs that it was not meant for. It may refuse them, but it may not panic, lose a
//! failed operand's error, or mix devices.

use std::panic::{AssertUnwindSafe, catch_unwind};

use twinsor_core::error;

use super::catalogue;
use super::record::Sample;
use crate::{DType, Device, Error, Result, Tensor};

/// Calls `try_out` with each op's first sample and its inputs, and gathers its complaints.
fn for_each_op(try_out: impl Fn(&Sample, &[Tensor], &mut dyn FnMut(String))) {
    let mut complaints = Vec::new();
    for (entry, record) in catalogue::records() {
        let sample = &record.samples[0];
        let inputs = sample.inputs.iter().enumerate().map(|(place, input)| {
            let host = input.generate(sample.dtypes(&record)[0], place);
            Tensor::from_raw(host.upload(Device::cpu().raw()).unwrap())
        });
        let mut complain = |complaint| complaints.push(format!("{}: {complaint}", entry.name));
        try_out(sample, &inputs.collect::<Vec<_>>(), &mut complain);
    }
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

fn run(sample: &Sample, inputs: Vec<Tensor>) -> Result<()> {
    (sample.call)(inputs)?.iter().try_for_each(Tensor::check)
}

fn replaced(inputs: &[Tensor], place: usize, input: Tensor) -> Vec<Tensor> {
    let mut inputs = inputs.to_vec();
    inputs[place] = input;
    inputs
}

/// A way to get a tensor's shape or dtype wrong.
type Distortion = Box<dyn Fn(&Tensor) -> Result<Tensor>>;

fn distortions() -> Vec<Distortion> {
    let mut distortions: Vec<Distortion> = Vec::new();
    for &dtype in DType::ALL {
        distortions.push(Box::new(move |x| Ok(x.to_dtype(dtype))));
    }
    for rank in 0..=8 {
        for size in [0, 1, 2] {
            distortions
                .push(Box::new(move |x| Tensor::ones(vec![size; rank], x.dtype(), x.device())));
        }
    }
    for axis in -5..0 {
        distortions.push(Box::new(move |x| x.select(axis, 0)));
        distortions.push(Box::new(move |x| x.unsqueeze(axis)));
        for size in [0, 1, 2] {
            distortions.push(Box::new(move |x| x.narrow(axis, 0, size)));
        }
    }
    distortions
}

#[test]
fn no_shape_or_dtype_makes_an_op_panic() {
    let distortions = distortions();
    for_each_op(|sample, inputs, complain| {
        for distort in &distortions {
            let distorted: Vec<_> =
                inputs.iter().map(|x| distort(x).unwrap_or_else(|_| x.clone())).collect();
            let one_each = (0..inputs.len()).map(|i| replaced(inputs, i, distorted[i].clone()));
            for inputs in one_each.chain((inputs.len() > 1).then(|| distorted.clone())) {
                let kinds: Vec<_> =
                    inputs.iter().map(|x| (x.dtype(), x.shape().to_vec())).collect();
                match catch_unwind(AssertUnwindSafe(|| run(sample, inputs))) {
                    Err(_) => complain(format!("panics on {kinds:?}")),
                    Ok(Err(error)) if error.details().op().is_none() => {
                        complain(format!("names no op on {kinds:?}: {error}"));
                    }
                    Ok(_) => {}
                }
            }
        }
    });
}

#[test]
fn every_op_hands_on_the_error_of_a_failed_operand() {
    for_each_op(|sample, inputs, complain| {
        // Such an input only tells a dtype and a device.
        if sample.text.contains("like.dtype()") {
            return;
        }
        for (place, input) in inputs.iter().enumerate() {
            let failed = Tensor::from_raw(input.raw().failed(error!(Io, "planted")));
            let result = run(sample, replaced(inputs, place, failed));
            if !matches!(result, Err(Error::Io(_))) {
                complain(format!("with input {place} failed, it gives {result:?}"));
            }
        }
    });
}

#[test]
fn every_op_refuses_operands_on_two_devices() {
    let other = Device::builder("cpu").build().unwrap();
    for_each_op(|sample, inputs, complain| {
        for (place, input) in inputs.iter().enumerate().filter(|_| inputs.len() > 1) {
            let result = run(sample, replaced(inputs, place, input.to_device(&other).unwrap()));
            if !matches!(result, Err(Error::Device(_))) {
                complain(format!("with input {place} elsewhere, it gives {result:?}"));
            }
        }
    });
}
