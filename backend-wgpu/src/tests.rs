//! Faults that only this crate can bring about. They are one test, because they share an adapter.

use std::cell::Cell;

use twinsor_core::backend::Provider;
use twinsor_core::device::Options;
use twinsor_core::expr::Binary;
use twinsor_core::{DType, Error, RawDevice, RawTensor, Result, ensure};

use crate::{Wgpu, adapters};

thread_local! {
    /// How many batches this thread may begin, and how many after those find no memory.
    static BATCHES: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// The failure that is planted in what wgpu is about to be asked to do.
pub fn planted(doing: &str) -> Result<()> {
    let (spared, failing) = BATCHES.get();
    if doing == "beginning a batch" && failing > 0 {
        BATCHES.set(if spared > 0 { (spared - 1, failing) } else { (0, failing - 1) });
        ensure!(spared > 0, OutOfMemory, "no memory left for {doing}");
    }
    Ok(())
}

/// Adds 1 in place, in launches that fill several batches, while so many after the first are `failing`.
fn increment_in_pieces(failing: usize) -> Result<(Result<()>, Result<Vec<i32>>)> {
    let weak = Wgpu.open_as(0, |target| target.launch_work = 1 << 14)?;
    let device = RawDevice::new(weak, Options::default());
    let mut x = RawTensor::from_bytes(&vec![0; 4 << 20], &[1 << 20], DType::I32, &device)?;
    let mut increment = || x.update(&|all| Ok(all.clone()), &|x| x.with(Binary::Add, 1));
    increment()?;
    device.synchronize()?;
    BATCHES.set((1, failing));
    let outcome = increment();
    assert!(BATCHES.replace((0, 0)).1 < failing, "the op took a single batch");
    Ok((outcome, x.to_vec()))
}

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
    assert!(refusal.contains("compiling the shader `map of i32` failed"), "{refusal}");
    assert_eq!(doubled(&overreaching)?, [2, 4, 6]);

    // An update that is half done is finished, or else nobody sees it.
    let (outcome, values) = increment_in_pieces(1)?;
    assert!(outcome.is_ok() && values?.iter().all(|&value| value == 2), "{outcome:?}");
    let (outcome, values) = increment_in_pieces(100)?;
    for result in [outcome, values.map(drop)] {
        assert!(result.unwrap_err().to_string().contains("queued work was lost"));
    }

    // A lost device fails all that is asked of it, and the adapter can be opened again.
    adapters::get(0)?.gpu()?.device.destroy();
    for _ in 0..2 {
        assert!(matches!(doubled(&device), Err(Error::Driver(_))));
    }
    assert!(device.backend().synchronize().unwrap_err().to_string().contains("lost"));
    assert_eq!(doubled(&open()?)?, [2, 4, 6]);
    Ok(())
}
