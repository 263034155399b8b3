//! Inputs whose products and sums are exact, and the comparison of results with the reference's.

use twinsor::{DType, Device, Result, Tensor, bf16, f16};

/// Eighths from -1 to 1, in no simple pattern.
pub fn eighths(shape: &[usize], seed: usize, dtype: DType, device: &Device) -> Result<Tensor> {
    let value = |i: usize| ((i * (i % 1013) / 5 + i * seed) % 17) as f32 / 8.0 - 1.0;
    let values = (0..shape.iter().product()).map(value);
    match dtype {
        DType::F16 => {
            Tensor::from_slice(&values.map(f16::from_f32).collect::<Vec<_>>(), shape, device)
        }
        DType::BF16 => {
            Tensor::from_slice(&values.map(bf16::from_f32).collect::<Vec<_>>(), shape, device)
        }
        DType::F64 => Tensor::from_slice(&values.map(f64::from).collect::<Vec<_>>(), shape, device),
        _ => Tensor::from_slice(&values.collect::<Vec<_>>(), shape, device),
    }
}

/// Checks that `op` gives the reference's result on `device`, to within `tolerance`.
pub fn agrees(
    what: &str,
    tolerance: f32,
    device: &Device,
    op: impl Fn(&Device) -> Result<Tensor>,
) -> Result<()> {
    let values =
        |device| op(device)?.to_device(&Device::cpu())?.to_dtype(DType::F32).to_vec::<f32>();
    let cpu = Device::cpu();
    let (found, expected) = (values(device)?, values(&cpu)?);
    assert_eq!(found.len(), expected.len(), "{what} on {device}");
    for (i, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "{what} on {device}: [{i}] is {found}, not {expected}"
        );
    }
    Ok(())
}
