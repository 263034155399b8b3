//! The pool, the memory limit, and sizes that no device holds.

use twinsor::{DType, Error, Result, Tensor, s};

use crate::common::{on_each_device, targets};
use crate::{counting, integers};

#[test]
fn a_steady_loop_allocates_nothing() {
    on_each_device(|device| {
        let x = counting(&[64, 64], device)?;
        let step = || (x.matmul(&x)? * 2 + &x).sum(1)?.realize();
        step()?;
        let before = device.stats();
        (0..20).try_for_each(|_| step())?;
        let after = device.stats();
        assert_eq!((after.allocations, after.compiles), (before.allocations, before.compiles));
        assert_eq!(after.peak_bytes_in_use, before.peak_bytes_in_use);
        Ok(())
    });
}

#[test]
fn memory_goes_back_with_the_last_tensor_that_needs_it() {
    on_each_device(|device| {
        let held = || (device.stats().bytes_in_use, device.stats().bytes_idle);
        let result = counting(&[1024], device)?.flip(0)? + 1;
        assert_eq!(held(), (4096, 0));
        result.realize()?;
        assert_eq!(held(), (4096, 4096));
        drop(result);
        assert_eq!(held(), (0, 8192));
        device.release_idle_memory();
        assert_eq!(held(), (0, 0));
        Ok(())
    });
}

#[test]
fn data_moves_only_when_asked() {
    on_each_device(|device| {
        let x = counting(&[10, 10], device)?;
        let sums = (x.matmul(&x)? * 2 + &x).sum(1)?;
        integers(&sums.slice(s![2..5])?)?;
        let stats = device.stats();
        assert_eq!((stats.uploads, stats.uploaded_bytes), (1, 400));
        assert_eq!((stats.downloads, stats.downloaded_bytes), (1, 12));
        Ok(())
    });
}

#[test]
fn the_limit_refuses_and_loses_nothing() -> Result<()> {
    for target in targets() {
        let device = target.builder().memory_limit(10_000).build()?;
        assert!(matches!(counting(&[4096], &device), Err(Error::OutOfMemory(_))), "on {target}");
        let (mut x, ballast) = (counting(&[1024], &device)?, counting(&[1024], &device)?);
        let pending = &x + 1;
        let error = pending.realize().unwrap_err();
        assert!(matches!(error, Error::OutOfMemory(_)), "on {target}: {error}");
        assert!(error.to_string().contains("memory limit, 10000"), "on {target}: {error}");
        assert!(matches!(x.assign(s![0], 9), Err(Error::OutOfMemory(_))), "on {target}");

        drop(ballast);
        assert!(integers(&x)?.into_iter().eq(0..1024), "on {target}");
        assert!(integers(&pending)?.into_iter().eq(1..1025), "on {target}");
        assert!(device.stats().peak_bytes_in_use <= 10_000, "on {target}");
    }
    Ok(())
}

#[test]
fn absurd_sizes_are_refused() {
    on_each_device(|device| {
        let one = counting(&[1], device)?;
        let (column, row) = (one.broadcast_to([1 << 25, 1])?, one.broadcast_to([1, 1 << 25])?);
        let vast = one.broadcast_to([1 << 50])?;
        let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, device).map(drop);
        let results = [
            zeros(&[1 << 50]),
            zeros(&[usize::MAX]),
            zeros(&[1 << 32, 1 << 32]),
            zeros(&[0, usize::MAX, usize::MAX]),
            one.reshape([usize::MAX, usize::MAX]).map(drop),
            one.broadcast_to([1 << 40, 1 << 40]).map(drop),
            (&column + &row).realize(),
            (vast.unsqueeze(1)? + &vast).check(),
            column.matmul(&row).map(drop),
            integers(&vast).map(drop),
            vast.to_device(&twinsor::Device::cpu()).map(drop),
            vast.softmax(0).map(drop),
            vast.argmax(0).map(drop),
            vast.clone().assign(s![0], 1),
            one.index_select(0, &vast).map(drop),
            Tensor::cat(&[&vast; 1000], 0).map(drop),
        ];
        for (number, result) in results.into_iter().enumerate() {
            let refused = matches!(result, Err(Error::Shape(_) | Error::OutOfMemory(_)));
            assert!(refused, "case {number}: {result:?}");
        }
        assert_eq!(integers(&(vast.slice(s![-2..])? + 1))?, [1, 1]);
        Ok(())
    });
}

/// The target would take this size, so the source has to refuse before the host allocates it.
#[test]
fn a_move_that_the_host_has_no_room_for_is_refused() -> Result<()> {
    let (from, to) =
        (twinsor::Device::builder("cpu").memory_limit(4096).build()?, twinsor::Device::cpu());
    let largest = usize::try_from(to.info().largest_buffer).unwrap();
    let vast = counting(&[1], &from)?.broadcast_to([largest / 4])?;
    assert!(matches!(vast.to_device(&to).map(drop), Err(Error::OutOfMemory(_))));
    Ok(())
}

#[test]
fn the_cpu_refuses_a_product_whose_rows_no_memory_holds() -> Result<()> {
    let vast = counting(&[1], &twinsor::Device::cpu())?.broadcast_to([1 << 55])?;
    assert!(matches!(vast.matmul(&vast)?.check(), Err(Error::OutOfMemory(_))));
    Ok(())
}
