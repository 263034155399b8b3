//! How a process starts: without drivers or a desktop, under a limit, with a cold cache.

use std::sync::Barrier;
use std::thread;

use twinsor::{Device, Error, Result};

use crate::process::{again, role, run};
use crate::{assert_works, cold, counting, refused, specs};

#[test]
fn without_drivers_the_cpu_serves_and_errors_say_what_to_install() -> Result<()> {
    if role().is_none() {
        let empty = tempfile::tempdir().unwrap();
        let lists = ["OCL_ICD_VENDORS", "VK_DRIVER_FILES", "VK_ICD_FILENAMES"];
        let mut command = again("bare");
        command.env_remove("OCL_ICD_FILENAMES").env_remove("TWINSOR_DEVICE");
        run(command.envs(lists.map(|variable| (variable, empty.path()))));
        return Ok(());
    }
    assert_eq!(Device::best()?, Device::cpu());
    for (spec, built, advice) in [
        ("opencl", cfg!(feature = "opencl"), "no OpenCL platform found: install"),
        ("wgpu", cfg!(feature = "wgpu"), "no wgpu adapter found: install"),
    ] {
        let error = refused(Device::open(spec), if built { advice } else { "feature" });
        assert!(matches!(error, Error::Device(_)));
    }
    assert_works(&counting(8, &Device::best()?)?)
}

#[test]
fn the_memory_limit_comes_from_the_environment() -> Result<()> {
    let Some(specs) = role() else {
        run(again(&specs().join(",")).env("TWINSOR_MEMORY_LIMIT", "8KiB"));
        return Ok(());
    };
    for spec in specs.split(',') {
        let device = Device::builder(spec).build()?;
        refused(counting(4096, &device), "16384 bytes pass the device's memory limit, 8192 bytes");
        let (x, ballast) = (counting(1024, &device)?, counting(512, &device)?);
        refused((&x + 1).check(), "4096 bytes asked and 6144 held pass the memory limit, 8192");
        drop(ballast);
        assert_works(&x)?;
    }
    Ok(())
}

#[test]
fn eight_threads_start_on_a_cold_cache() -> Result<()> {
    let Some(spec) = role() else {
        for spec in specs() {
            run(cold(&mut again(spec), tempfile::tempdir().unwrap().path()));
        }
        return Ok(());
    };
    // They race to open the device too. Half of them want each kernel first.
    let start = Barrier::new(8);
    let work = |number: i32| {
        start.wait();
        let x = counting(100 + number, &Device::open(&spec)?)?;
        for turn in number..number + 2 {
            match turn % 2 {
                0 => assert_works(&x)?,
                _ => assert_eq!(x.amax(0)?.to_scalar::<i32>()?, 99 + number),
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|number| scope.spawn(move || work(number))).collect();
        threads.into_iter().try_for_each(|thread| -> Result<()> { thread.join().unwrap() })
    })?;
    let compiles = Device::open(&spec)?.stats().compiles;
    assert_eq!(compiles, if spec == "cpu" { 0 } else { 2 });
    Ok(())
}

#[test]
fn nothing_prints_an_error_where_there_is_no_desktop() -> Result<()> {
    let Some(specs) = role() else {
        let mut command = again(&specs().join(","));
        let printed = run(command.env_remove("XDG_RUNTIME_DIR").env_remove("WAYLAND_DISPLAY"));
        assert!(!printed.contains("error:"), "{printed}");
        return Ok(());
    };
    specs.split(',').try_for_each(|spec| assert_works(&counting(8, &Device::open(spec)?)?))
}
