//! Faults that only this crate can bring about. They are one test, because they share an adapter.

use twinsor_core::backend::Provider;
use twinsor_core::device::Options;
use twinsor_core::expr::Binary;
use twinsor_core::{DType, Error, RawDevice, RawTensor, Result};

use crate::{Wgpu, adapters};

fn doubled(device: &RawDevice) -> Result<Vec<i32>> {
    let x = RawTensor::from_bytes(bytemuck::bytes_of(&[1, 2, 3]), &[3], DType::I32, device)?;
    x.with(Binary::Mul, 2)?.to_vec()
}

#[test]
fn faults_are_errors() -> Result<()> {
    if Wgpu.platforms().is_empty() {
        assert!(matches!(Wgpu.open(0, &Options::default()), Err(Error::Device(_))));
        return Ok(());
    }
    let open = || Ok(RawDevice::new(Wgpu.open(0, &Options::default())?, Options::default()));
    let device = open()?;

    // A refused buffer and a refused pipeline lose nothing.
    assert!(device.backend().allocate(usize::MAX / 2 + 1).is_err());
    let overreaching = Wgpu.open_as(0, |target| target.dialect.immediate_bytes = usize::MAX)?;
    let overreaching = RawDevice::new(overreaching, Options::default());
    let ones = RawTensor::full(1.into(), &[2; 16], DType::I32, &overreaching)?;
    let sum = (0..4).try_fold(ones, |sum, axis| {
        let positions = RawTensor::positions(&[2; 16], &overreaching)?;
        let order: Vec<_> = (0..16).rev().collect();
        sum.with(Binary::Add, &positions.view(positions.layout().permute(&order).flip(axis)))
    });
    let refusal = sum?.to_vec::<i32>().unwrap_err().to_string();
    assert!(refusal.contains("compiling the shader `Map of i32` failed"), "{refusal}");
    assert_eq!(doubled(&overreaching)?, [2, 4, 6]);

    // A lost device fails all that is asked of it, and the adapter can be opened again.
    adapters::get(0)?.gpu()?.device.destroy();
    for _ in 0..2 {
        assert!(matches!(doubled(&device), Err(Error::Driver(_))));
    }
    assert!(device.backend().synchronize().unwrap_err().to_string().contains("lost"));
    assert_eq!(doubled(&open()?)?, [2, 4, 6]);
    Ok(())
}
