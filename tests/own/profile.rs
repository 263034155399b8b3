//! Profiles, traces, and the events for compiles.

use std::time::{Duration, Instant};

use serde_json::Value;
use twinsor::{Clock, Device, Grid, Kernel, Tensor, args};

use crate::events::Events;
use crate::{DRIVERS, axpy, on, refused};

#[test]
fn a_profile_counts_what_ran_while_it_lasted() {
    on(&["cpu", "opencl", "wgpu"], |device| {
        let x = Tensor::from_slice(&[0.5f32; 64 * 64], [64, 64], device)?;
        (&x + 1.0).realize()?;
        let (began, profiler) = (Instant::now(), device.profile()?);
        refused(device.profile(), "being profiled already");
        let product = x.matmul(&x)?;
        product.realize()?;
        let (sums, line) = ([1.0, 2.0, 3.0].map(|term| &product + term), line!());
        sums.iter().try_for_each(Tensor::realize)?;
        let (profile, elapsed) = (profiler.finish()?, began.elapsed());
        assert_eq!(sums[2].to_vec::<f32>()?, [19.0; 64 * 64]);

        let on_host = device.info().backend == "cpu";
        assert_eq!(profile.clock(), if on_host { Clock::Host } else { Clock::Device });
        assert_eq!(profile.to_string().contains("host's clock"), on_host);
        let rows = profile.kernels();
        let mut counts: Vec<_> =
            rows.iter().map(|row| (&*row.ops, row.calls, row.bytes, row.flops)).collect();
        counts.sort();
        assert_eq!(
            counts,
            [("add", 3, 3 * 2 * 16384, 3 * 4096), ("matmul", 1, 3 * 16384, 2 << 18)]
        );
        assert!(rows[0].time >= rows[1].time && rows[1].time > Duration::ZERO, "{profile}");
        assert!(rows[0].time + rows[1].time <= elapsed, "{profile}");
        let rate = rows[0].bytes as f64 / rows[0].time.as_secs_f64() / 1e9;
        assert!((rows[0].gigabytes_per_second() / rate - 1.0).abs() < 1e-9);

        let folder = tempfile::tempdir().unwrap();
        refused(profile.save_trace(folder.path()), "cannot write");
        let path = folder.path().join("trace.json");
        profile.save_trace(&path)?;
        let trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        assert!(events.iter().all(|event| event["name"].is_string() && event["pid"] == 1));
        let slices: Vec<_> = events.iter().filter(|event| event["ph"] != "M").collect();
        assert!(slices.iter().all(|slice| slice["ph"] == "X" && slice["tid"].is_u64()));
        assert!(slices.is_sorted_by_key(|slice| slice["ts"].as_f64().unwrap()));
        let microseconds: f64 = slices.iter().map(|slice| slice["dur"].as_f64().unwrap()).sum();
        assert!((microseconds - (rows[0].time + rows[1].time).as_secs_f64() * 1e6).abs() < 1e-3);
        let last = &slices.last().unwrap()["args"];
        assert!(last["at"].as_str().unwrap().contains(&format!("profile.rs:{line}:")), "{last}");
        Ok(())
    });
}

#[test]
fn thousands_of_timed_launches_keep_their_order_among_transfers() {
    on(DRIVERS, |device| {
        let (mut x, mut y) = (Tensor::new([0.0f32], device)?, Tensor::new([0.0f32], device)?);
        let (kernel, profiler) = (axpy(), device.profile()?);
        for step in 0..2100 {
            x.upload(&[step as f32])?;
            let arguments = args![&x, &mut y, None::<&Tensor>, 1.0f32, 1u32];
            unsafe { kernel.launch(Grid::new(1).flops(2), arguments) }?;
        }
        assert_eq!(y.to_scalar::<f32>()?, 2100.0 * 2099.0 / 2.0);
        let profile = profiler.finish()?;
        let [row] = profile.kernels() else { panic!("{profile}") };
        assert_eq!((&*row.kernel, row.calls, row.bytes, row.flops), ("axpy", 2100, 8 * 2100, 4200));
        Ok(())
    });
}

#[test]
fn a_profiler_that_is_dropped_leaves_nothing_behind() -> twinsor::Result<()> {
    let device = Device::builder("cpu").build()?;
    let profiler = device.profile()?;
    (Tensor::new([1.0f32], &device)? + 1.0).realize()?;
    drop(profiler);
    let profile = device.profile()?.finish()?;
    assert_eq!(profile.kernels(), []);
    assert!(profile.to_string().contains("0.000 ms"), "{profile}");
    Ok(())
}

#[test]
fn each_compile_is_an_event_with_its_source() {
    let events = Events::default();
    // A subscriber for one thread would miss call sites that another thread met first.
    tracing::subscriber::set_global_default(events.clone()).unwrap();
    let own = Kernel::new("traced").opencl("kernel void traced(global float *x) {}").wgsl(
        "@group(0) @binding(0) var<storage> x: f32; @compute @workgroup_size(1) fn traced() { _ = x; }",
    );
    on(DRIVERS, |device| {
        // No other test of this program takes a hyperbolic tangent.
        let x = Tensor::new([1.0f32], device)?.tanh();
        unsafe { own.launch(1, args![&x]) }?;
        let seen = events.take();
        for word in ["tanh", "traced("] {
            let has_word = |text: &&String| {
                text.split_once("source=").is_some_and(|(_, source)| source.contains(word))
            };
            assert!(
                seen.iter().filter(has_word).any(|text| text.contains("message=compiled")),
                "{word}"
            );
        }
        Ok(())
    });
}
