//! Compares a result with PyTorch's, element by element.

use twinsor::{DType, Element, Result, Scalar, Tensor, bf16, f16};

use crate::case::{Case, Data, real, whole};

/// The first way in which `got` differs from the outputs of `case`.
pub fn difference(case: &Case, got: &[Tensor]) -> Result<Option<String>> {
    if got.len() != case.outputs.len() {
        return Ok(Some(format!("got {} outputs, want {}", got.len(), case.outputs.len())));
    }
    for (position, (got, want)) in got.iter().zip(&case.outputs).enumerate() {
        if let Some(difference) = output_difference(case, got, want)? {
            return Ok(Some(format!("output {position}: {difference}")));
        }
    }
    Ok(None)
}

fn output_difference(case: &Case, got: &Tensor, want: &Data) -> Result<Option<String>> {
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
    let (atol, rtol) = (case.atol.unwrap_or(1e-5), case.rtol.unwrap_or(1e-4));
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
