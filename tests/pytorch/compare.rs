//! Compares a result with PyTorch's, element by element.

use twinsor::{DType, Device, Element, Result, Scalar, Tensor, bf16, f16};

use crate::args::Args;
use crate::case::{Case, Data, real, whole};

/// The first way in which `got` differs from the outputs of `case`.
pub fn difference(case: &Case, got: &[Tensor]) -> Result<Option<String>> {
    if got.len() != case.outputs.len() {
        return Ok(Some(format!("got {} outputs, want {}", got.len(), case.outputs.len())));
    }
    for (position, (got, want)) in got.iter().zip(&case.outputs).enumerate() {
        if let Some(difference) = output_difference(case, case.atol.unwrap_or(1e-5), got, want)? {
            return Ok(Some(format!("output {position}: {difference}")));
        }
    }
    Ok(None)
}

/// The first way in which the gradients of `output` differ from those of `case`.
pub fn gradient_difference(
    case: &Case,
    args: &Args<'_>,
    output: &Tensor,
) -> Result<Option<String>> {
    let weights: Vec<_> = (0..output.numel()).map(|i| (i as f64).cos()).collect();
    let weights = Tensor::from_slice(&weights, output.shape(), &Device::cpu())?;
    let weights = weights.to_dtype(output.dtype()).to_device(output.device())?;
    let gradients = output.backward_with(&weights)?;
    for (name, wanted) in &case.grads {
        let leaves = args.tensors(name);
        if leaves.len() != wanted.len() {
            return Ok(Some(format!("{name} is not {} tensors", wanted.len())));
        }
        for (leaf, want) in leaves.iter().zip(wanted) {
            let difference = match gradients.get(leaf) {
                Some(got) => output_difference(case, 1e-4, got, want)?,
                None => Some("there is none".into()),
            };
            if let Some(difference) = difference {
                return Ok(Some(format!("gradient of {name}: {difference}")));
            }
        }
    }
    Ok(None)
}

fn output_difference(case: &Case, atol: f64, got: &Tensor, want: &Data) -> Result<Option<String>> {
    got.check()?;
    let (dtype, shape) = (got.dtype(), got.shape());
    if (dtype, shape) != (want.dtype, &want.shape[..]) {
        return Ok(Some(format!("got {dtype} {shape:?}, want {} {:?}", want.dtype, want.shape)));
    }
    let places = want.at.clone().unwrap_or_else(|| (0..got.numel()).collect());
    if places.len() != want.values.len() {
        return Ok(Some(format!(
            "the case has {} values for {} places",
            want.values.len(),
            places.len()
        )));
    }
    let rtol = case.rtol.unwrap_or(1e-4);
    let agree = |got: Scalar, want: Scalar| match (real(got), real(want)) {
        _ if !dtype.is_float() => whole(got) == whole(want),
        (got, want) if want.is_finite() => (got - want).abs() <= atol + rtol * want.abs(),
        (got, want) => got == want || (got.is_nan() && want.is_nan()),
    };
    let mut elements = places.iter().zip(download(got, &places)?).zip(&want.values);
    Ok(elements.find(|&((_, got), &want)| !agree(got, want)).map(|((place, got), want)| {
        format!("element {place} of {dtype} {shape:?} is {got}, want {want}")
    }))
}

/// The elements at `places`, read in their own dtype so that no cast stands in between.
fn download(tensor: &Tensor, places: &[usize]) -> Result<Vec<Scalar>> {
    fn pick<T: Element>(tensor: &Tensor, places: &[usize]) -> Result<Vec<Scalar>> {
        let elements = tensor.to_vec::<T>()?;
        Ok(places.iter().map(|&place| elements[place].into()).collect())
    }
    let pick = match tensor.dtype() {
        DType::Bool => pick::<bool>,
        DType::U8 => pick::<u8>,
        DType::I8 => pick::<i8>,
        DType::U16 => pick::<u16>,
        DType::I16 => pick::<i16>,
        DType::I32 => pick::<i32>,
        DType::U32 => pick::<u32>,
        DType::I64 => pick::<i64>,
        DType::F16 => pick::<f16>,
        DType::BF16 => pick::<bf16>,
        DType::F32 => pick::<f32>,
        DType::F64 => pick::<f64>,
        other => unreachable!("a case holds no {other}"),
    };
    pick(tensor, places)
}
