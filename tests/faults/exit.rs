//! How a process ends: with work queued, while other threads compile, and as a forked child.

#![expect(unsafe_code, reason = "the standard library does not fork")]

use std::ffi::{c_int, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;
use std::{mem, process, thread};

use twinsor::{DType, Device, Error, Result, Tensor};

use crate::common::{target, targets};
use crate::process::{again, role, run};
use crate::{assert_works, cold, counting, refused, specs};

/// Each process has work queued on every driver. Some leave by `exit` and some by returning, some
/// have flushed, and one in `cold_every` has to compile.
fn exit_with_work_queued(cold_every: usize) -> Result<()> {
    let Some(role) = role() else {
        for number in 0..50 {
            let mut command = again(&format!("{number},{}", specs().join(",")));
            let folder = tempfile::tempdir().unwrap();
            run(if number % cold_every == 1 % cold_every {
                cold(&mut command, folder.path())
            } else {
                &mut command
            });
        }
        return Ok(());
    };
    let (number, specs) = role.split_once(',').unwrap();
    let number: usize = number.parse().unwrap();
    for spec in specs.split(',').filter(|&spec| spec != "cpu") {
        let device = target(spec).builder().poison(false).build()?;
        let mut x = Tensor::from_slice(&[0; 1 << 16], 1 << 16, &device)?;
        (0..40).try_for_each(|_| x.try_add_assign(1))?;
        if number % 4 < 2 {
            device.flush()?;
        }
        mem::forget(x);
    }
    if number % 2 == 1 {
        process::exit(0);
    }
    Ok(())
}

#[test]
fn fifty_exits_with_work_queued_are_clean() -> Result<()> {
    exit_with_work_queued(25)
}

#[test]
#[ignore = "each exit compiles its kernels, which takes a minute in all"]
fn fifty_exits_from_a_cold_cache_are_clean() -> Result<()> {
    exit_with_work_queued(1)
}

/// Runs a kernel of its own for each `number`, which is quick to compile if that is small.
fn run_new_kernel(number: usize, device: &Device) -> Result<()> {
    let x = counting(64, device)?.to_dtype(DType::F32);
    let step = |y: Tensor, bit: u32| if number >> bit & 1 == 1 { y.sqrt() } else { y + 1.0 };
    (0..=number.ilog2()).fold(x, step).to_vec::<f32>().map(drop)
}

/// The exit comes at any moment from the loading of the driver on, from a thread that never used it.
#[test]
fn an_exit_while_another_thread_compiles_is_clean() {
    let Some(role) = role() else {
        for spec in specs().into_iter().filter(|&spec| spec != "cpu") {
            // PoCL takes a second for each kernel.
            for number in 0..if spec.starts_with("opencl") { 4 } else { 24 } {
                let folder = tempfile::tempdir().unwrap();
                let printed = run(cold(&mut again(&format!("{number},{spec}")), folder.path()));
                assert!(!printed.contains("panicked"), "{printed}");
            }
        }
        return;
    };
    let (number, spec) = role.split_once(',').unwrap();
    let (number, spec): (u64, _) = (number.parse().unwrap(), spec.to_owned());
    let (progress, kernels) = mpsc::channel();
    thread::spawn(move || {
        let device = Device::open(&spec).unwrap();
        for kernel in 1.. {
            let _ = progress.send(());
            run_new_kernel(kernel, &device).unwrap();
        }
    });
    // It leaves before the device is open, during the first kernel, or during a later one.
    let begun = number % 4;
    kernels.iter().take(begun as usize).for_each(drop);
    thread::sleep(Duration::from_millis(5 + 7 * number));
    if number / 4 % 2 == 1 {
        process::exit(0);
    }
}

/// A thread that is loading stands for a driver whose static went before our handler ran.
#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn an_exit_keeps_its_status_if_a_loading_driver_faults() {
    use twinsor_core::gate;

    unsafe extern "C" {
        safe fn raise(signal: c_int) -> c_int;
    }
    if role().is_none() {
        return assert_eq!(again("").output().unwrap().status.code(), Some(3));
    }
    let (began, loading) = mpsc::channel();
    thread::spawn(move || {
        let _loading = gate::loading().unwrap();
        let closing = thread::spawn(|| while gate::try_enter().is_some() {});
        began.send(()).unwrap();
        closing.join().unwrap();
        raise(11);
        process::abort();
    });
    loading.recv().unwrap();
    thread::spawn(|| process::exit(3)).join().unwrap();
}

/// Asserts that `child`, run in a fork of this process, passes and exits in time.
fn in_a_fork(child: impl FnOnce() -> Result<()>) {
    unsafe extern "C" {
        fn fork() -> c_int;
        fn waitpid(process: c_int, status: *mut c_int, options: c_int) -> c_int;
        safe fn alarm(seconds: c_uint) -> c_uint;
    }
    // SAFETY: the child runs this thread alone, and never returns to the harness.
    let forked = unsafe { fork() };
    if forked == 0 {
        alarm(50);
        let outcome = catch_unwind(AssertUnwindSafe(|| child().unwrap()));
        process::exit(outcome.is_err().into());
    }
    let mut status = -1;
    // SAFETY: the pointer is to one `int`.
    assert_eq!((unsafe { waitpid(forked, &raw mut status, 0) }, status), (forked, 0));
}

#[test]
fn a_forked_child_exits_cleanly_and_cannot_use_its_parents_drivers() -> Result<()> {
    let Some(role) = role() else {
        for target in &targets()[1..] {
            run(&mut again(&target.to_string()));
        }
        return Ok(());
    };
    let target = target(&role);
    in_a_fork(|| assert_works(&counting(8, &target.open())?));

    let device = target.builder().poison(false).build()?;
    let mut x = counting(8, &device)?;
    (0..4).try_for_each(|_| x.try_add_assign(0))?;
    in_a_fork(|| Ok(()));

    let mut inherited = Some((x, device));
    in_a_fork(|| {
        let (mut x, device) = inherited.take().unwrap();
        for result in [
            x.try_add_assign(0),
            x.to_vec::<i32>().map(drop),
            x.sum(..).and_then(|total| total.realize()),
            counting(8, &device).map(drop),
            device.flush(),
            device.synchronize(),
            Device::best().map(drop),
            Device::open(&target.spec).map(drop),
            target.builder().build().map(drop),
        ] {
            assert!(matches!(refused(result, "was forked"), Error::Device(_)));
        }
        drop((x, device));
        assert_eq!(Device::available(), [Device::cpu().info().clone()]);
        assert_works(&counting(8, &Device::cpu())?)
    });
    assert_works(&inherited.unwrap().0)
}
