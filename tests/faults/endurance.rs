//! Long runs: nothing recurses, and no memory piles up.

use std::thread;

use twinsor::{Device, Result, Tensor};

use crate::common::{target, targets};
use crate::process::{again, resident, role, run};

/// Runs `test` on each target, in a process whose memory is its alone.
fn alone(test: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
    match role() {
        Some(spec) => test(&target(&spec).builder().poison(false).build()?),
        None => {
            targets().iter().for_each(|target| print!("{}", run(&mut again(&target.to_string()))));
            Ok(())
        }
    }
}

/// Asserts that the last three quarters of `steps` leave no more memory behind than the first did.
fn assert_flat(
    device: &Device,
    steps: usize,
    mut step: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let mut run = |range: std::ops::Range<usize>| -> Result<_> {
        range.into_iter().try_for_each(&mut step)?;
        device.synchronize()?;
        Ok((resident(), device.stats()))
    };
    let ((host_before, before), (host, after)) = (run(0..steps / 4)?, run(steps / 4..steps)?);
    let [held_before, held] = [before, after].map(|it| it.bytes_in_use + it.bytes_idle);
    println!("{device}: host {host_before} to {host} bytes, device {held_before} to {held}");
    assert_eq!((after.bytes_in_use, after.compiles), (before.bytes_in_use, before.compiles));
    assert!(held <= held_before + held_before / 4, "the device holds more and more");
    assert!(host <= host_before + (1 << 20), "the host holds more and more");
    Ok(())
}

/// Gradient descent on four numbers, which never reads until the end.
fn small_steps(steps: usize) -> Result<()> {
    alone(|device| {
        let goal = Tensor::new([1f32, 2.0, 3.0, 4.0], device)?;
        let mut x = Tensor::new([0f32; 4], device)?;
        assert_flat(device, steps, |_| {
            let tracked = x.requires_grad();
            let gradients = (&tracked - &goal).square().sum(..)?.backward()?;
            x = &x - gradients.get(&tracked).unwrap() * 0.25;
            x.realize()
        })?;
        assert_eq!(x.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
        Ok(())
    })
}

#[test]
fn small_steps_take_flat_memory() -> Result<()> {
    small_steps(1000)
}

#[test]
#[ignore = "takes minutes"]
fn a_hundred_thousand_small_steps_take_flat_memory() -> Result<()> {
    small_steps(100_000)
}

#[test]
fn a_thousand_shapes_take_flat_memory_and_no_more_kernels() -> Result<()> {
    alone(|device| {
        let ones = [1; 64 * 64];
        assert_flat(device, 1000, |step| {
            // This visits each pair of sizes once, large and small ones mixed.
            let (rows, columns) = (2 + step * 37 % 1000 / 25, 2 + step * 37 % 25);
            let x = Tensor::from_slice(&ones[..rows * columns], [rows, columns], device)?;
            let totals = (x + step as i32).sum(1)?.to_vec::<i32>()?;
            assert_eq!(totals, vec![((step + 1) * columns) as i32; rows]);
            Ok(())
        })
    })
}

/// Builds, reads and drops chains of `length` ops, on a stack that a frame for each would overflow.
fn chains(length: usize) -> Result<()> {
    alone(|device| {
        let chain = |x: &Tensor| (0..length / 2).fold(x.clone(), |y, _| -(y + 0.5));
        let work = || {
            let x = Tensor::new([1f32, 2.0], device)?;
            let (held, tracked) = (device.stats().bytes_in_use, x.requires_grad());
            assert_eq!(chain(&x).to_vec::<f32>()?, [1.0, 2.0]);
            drop(chain(&tracked));

            let y = chain(&tracked);
            assert_eq!(y.to_vec::<f32>()?, [1.0, 2.0]);
            let gradients = (y * 3.0).sum(..)?.backward()?;
            assert_eq!(gradients.get(&tracked).unwrap().to_vec::<f32>()?, [3.0, 3.0]);
            drop(gradients);
            assert_eq!(device.stats().bytes_in_use, held);
            Ok(())
        };
        // Drivers compile on the caller's stack, so it cannot be much smaller.
        let thread = thread::Builder::new().stack_size(512 << 10);
        thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
    })
}

#[test]
fn a_long_chain_is_built_read_and_dropped() -> Result<()> {
    chains(8000)
}

#[test]
#[ignore = "takes minutes"]
fn a_chain_of_a_million_ops_is_built_read_and_dropped() -> Result<()> {
    chains(1_000_000)
}
