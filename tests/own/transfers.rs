//! Transfers into existing memory, and between devices.

use twinsor::{DType, Device, KernelFamily, Tensor};

use crate::common::{on_each_device, targets};
use crate::{on, refused};

#[test]
fn a_frame_loop_allocates_nothing() {
    on_each_device(|device| {
        let mut frame = Tensor::new([0u8; 5], device)?;
        let (before, mut shown) = (device.stats(), [0u8; 5]);
        for time in 1..4 {
            frame.upload(&[time; 5])?;
            frame.read_into(&mut shown)?;
            assert_eq!(shown, [time; 5]);
        }
        let after = device.stats();
        assert_eq!((after.allocations, after.launches), (before.allocations, 0));
        assert_eq!((after.uploads - before.uploads, after.downloads), (3, 3));
        Ok(())
    });
}

#[test]
fn an_upload_shows_through_no_other_tensor() {
    on(&["cpu", "opencl", "wgpu"], |device| {
        let mut x = Tensor::new([1.0f32, 2.0], device)?;
        let waiting = &x + 1.0;
        x.upload(&[3.0f32, 4.0])?;
        let kept = x.clone();
        x.upload(&[5.0f32, 6.0])?;
        let mut reversed = Tensor::new([0.0f32; 2], device)?.flip(0)?;
        reversed.upload(&[7.0f32, 8.0])?;
        for (tensor, expected) in [(waiting, 2.0), (kept, 3.0), (x, 5.0), (reversed, 7.0)] {
            assert_eq!(tensor.to_vec::<f32>()?, [expected, expected + 1.0]);
        }
        Ok(())
    });
}

#[test]
fn slices_must_match_the_tensor() -> twinsor::Result<()> {
    let mut x = Tensor::new([true, false], &Device::cpu())?;
    refused(x.upload(&[1u8, 0]), "holds bool, but the slice u8");
    refused(x.read_into(&mut [true; 3]), "holds 2 elements, but the slice 3");
    let mut read = [false, true];
    x.read_into(&mut read)?;
    assert_eq!(read, [true, false]);
    let mut empty = Tensor::zeros([0, 3], DType::F32, &Device::cpu())?;
    empty.upload::<f32>(&[])?;
    empty.read_into::<f32>(&mut [])
}

/// Where OpenCL shares the host's memory, the kernels for GPUs come with staging and the others with mapping.
#[test]
fn large_odd_windows_survive_both_mapping_and_staging() -> twinsor::Result<()> {
    let bytes: Vec<u8> = (0..9_000_003u32).map(|i| (i % 251) as u8).collect();
    for target in targets() {
        for family in [KernelFamily::Auto, KernelFamily::Gpu] {
            let device = target.builder().kernels(family).build()?;
            let mut x = Tensor::from_slice(&vec![0u8; bytes.len()], [bytes.len()], &device)?;
            x.upload(&bytes)?;
            let window = x.narrow(0, 5, bytes.len() - 7)?;
            let is_whole = || window.to_vec::<u8>().unwrap() == bytes[5..bytes.len() - 2];
            let (one, other) = std::thread::scope(|scope| {
                let other = scope.spawn(is_whole);
                (is_whole(), other.join().unwrap())
            });
            assert!(one && other, "on {target} with {family:?}");
        }
    }
    Ok(())
}

#[test]
fn tensors_move_between_any_two_devices() {
    on_each_device(|from| {
        for to in targets() {
            let (values, to) = ([1.5f32, -2.0, 3.0], to.open());
            let moved = Tensor::new(values, from)?.to_device(&to)?;
            assert_eq!((moved.device(), moved.to_vec::<f32>()?), (&to, values.into()));
        }
        Ok(())
    });
}

#[test]
fn threads_read_the_same_bytes_at_once() {
    let bytes: Vec<u8> = (0..300_000u32).map(|i| (i % 251) as u8).collect();
    on(crate::DRIVERS, |device| {
        let x = Tensor::from_slice(&bytes, [bytes.len()], device)?;
        let read = || (0..100).for_each(|_| assert!(x.to_vec::<u8>().unwrap() == bytes));
        std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(read))));
        Ok(())
    });
}
