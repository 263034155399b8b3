//! The async forms of opening and reading.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake};
use std::thread;
use std::time::Duration;

use twinsor::{DType, Device, DeviceKind, Error, Result, Tensor, no_grad};
use twinsor_core::wait::without_blocking;

use crate::common::{on_each_device, targets};

fn awaited<T>(future: impl Future<Output = T> + Send + 'static) -> T {
    pollster::block_on(future)
}

#[test]
fn a_device_opens_as_it_does_with_blocking() -> Result<()> {
    assert_eq!(awaited(Device::best_async())?, Device::best()?);
    for target in targets() {
        assert_eq!(awaited(Device::open_async(&target.spec))?, Device::open(&target.spec)?);
        let private = awaited(target.builder().memory_limit(4096).build_async())?;
        assert_eq!(private.memory_limit(), Some(4096));
    }
    let (error, line) = (awaited(Device::open_async("abacus")).unwrap_err(), line!());
    let details = error.details();
    assert_eq!(
        (details.op(), details.location().unwrap().line()),
        (Some("Device::open_async"), line)
    );
    Ok(())
}

#[test]
fn a_read_gives_the_values_of_its_call() {
    on_each_device(|device| {
        let mut x = Tensor::new([[1, 2], [3, 4]], device)?;
        let (all, sum) =
            (x.transpose(0, 1)?.to_vec_async::<i32>(), x.sum(..)?.to_scalar_async::<i32>());
        let (moved, truths) = (x.to_device_async(&Device::cpu()), x.gt(2).to_vec_async::<bool>());
        let (none, same) = (x.narrow(0, 0, 0)?.to_vec_async::<i32>(), x.to_device_async(device));
        drop(x.to_vec_async::<i32>());
        x += 10;
        assert_eq!(awaited(x.to_vec_async::<i32>())?, [11, 12, 13, 14]);
        assert_eq!((awaited(sum)?, awaited(all)?, awaited(none)?), (10, vec![1, 3, 2, 4], vec![]));
        assert_eq!(awaited(truths)?, [false, false, true, true]);
        for (moved, device) in [(awaited(moved)?, &Device::cpu()), (awaited(same)?, device)] {
            assert_eq!((moved.device(), moved.shape()), (device, &[2, 2][..]));
            assert_eq!(moved.to_vec::<i32>()?, [1, 2, 3, 4]);
        }
        assert!(matches!(awaited(x.to_vec_async::<f32>()), Err(Error::DType(_))));
        let error = awaited(x.to_scalar_async::<i32>()).unwrap_err().to_string();
        assert!(
            error.starts_with("to_scalar_async: needs one element") && error.contains(file!()),
            "{error}"
        );
        Ok(())
    });
}

#[test]
fn a_gradient_passes_a_move_wherever_that_is_awaited() {
    on_each_device(|device| {
        let x = Tensor::new([1.0f32, 2.0], device)?.requires_grad();
        let moving = (&x * 3.0).to_device_async(&Device::cpu());
        let gradients = no_grad(|| awaited(moving))?.sum(..)?.backward()?;
        assert_eq!(gradients.get(&x).unwrap().to_vec::<f32>()?, [3.0, 3.0]);
        Ok(())
    });
}

#[test]
fn a_bad_index_fails_only_the_reads_that_depend_on_it() {
    on_each_device(|device| {
        let table = Tensor::new([5, 6], device)?;
        let look_up = |index: i32| table.index_select(0, &Tensor::new([index], device)?);
        let (before, bad, after) = (look_up(0)?, look_up(2)? + 1, look_up(1)?);
        let (read, checked) = (bad.to_vec_async::<i32>(), bad.check_async());
        assert_eq!(awaited(after.to_vec_async::<i32>())?, [6]);
        assert!(matches!(awaited(read), Err(Error::Index(_))));
        assert!(matches!(awaited(checked), Err(Error::Index(_))));
        assert!(matches!(
            awaited(bad.to_device_async(&Device::builder("cpu").build()?)),
            Err(Error::Index(_))
        ));
        awaited(before.check_async())?;

        let (good, bad) = (look_up(1)?, look_up(7)?);
        awaited(device.synchronize_async())?;
        without_blocking(|| good.check())?;
        assert!(matches!(without_blocking(|| bad.check()), Err(Error::Index(_))));
        Ok(())
    });
}

#[test]
fn a_wait_that_a_browser_refuses_names_its_async_form_and_costs_nothing() {
    on_each_device(|device| {
        let x = Tensor::new([0, 6], device)?.index_select(0, &Tensor::new([1, 0], device)?)?;
        let waits = without_blocking(|| {
            [x.to_vec::<i32>().map(drop), x.check(), x.nonzero().map(drop), device.synchronize()]
        });
        for wait in waits {
            match wait {
                Err(error @ Error::WouldBlock(_)) => {
                    assert!(error.to_string().contains("`to_vec_async`"))
                }
                other => assert!(other.is_ok() && device.info().backend == "cpu", "{other:?}"),
            }
        }
        assert_eq!(awaited(x.to_vec_async::<i32>())?, [6, 0]);
        Ok(())
    });
}

#[test]
fn an_empty_batch_is_indexed_without_a_wait() {
    on_each_device(|device| {
        let (batch, index) =
            (Tensor::zeros([0, 5], DType::F32, device)?, Tensor::new([4, 0], device)?);
        let picked = without_blocking(|| batch.index_select(1, &index))?;
        let added = without_blocking(|| batch.index_add(1, &index, &picked))?;
        assert_eq!((picked.shape(), added.shape()), (&[0, 2][..], &[0, 5][..]));
        Ok(())
    });
}

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

/// Whether a read of a few products of that `side` is still pending after its first poll, and after more reads have begun.
fn outlasts_its_polls(side: usize, device: &Device) -> Result<bool> {
    let ones = Tensor::full([side; 2], 1.0 / side as f64, DType::F32, device)?;
    ones.realize()?;
    let (table, index) = (Tensor::new([5, 6], device)?, Tensor::new([1], device)?);
    let (sender, bell) = mpsc::channel();
    let waker = Arc::new(Bell(sender)).into();
    let context = &mut Context::from_waker(&waker);

    let product = (0..4).try_fold(ones.clone(), |x, _| x.matmul(&ones))?;
    let mut sum = pin!(product.sum(..)?.to_scalar_async::<f32>());
    if sum.as_mut().poll(context).is_ready() {
        return Ok(false);
    }
    // By now a thread should be waiting for the device, and must not hold up this one.
    thread::sleep(Duration::from_millis(5));
    let later = table.index_select(0, &index)?.to_vec_async::<i32>();
    let all = device.synchronize_async();
    let is_pending = sum.as_mut().poll(context).is_pending();
    if is_pending {
        bell.recv().unwrap();
        let is_right = matches!(sum.poll(context), Poll::Ready(Ok(sum)) if sum == side as f32);
        assert!(is_right && bell.try_recv().is_err());
    }
    assert_eq!((awaited(later)?, awaited(all)?), (vec![6], ()));
    Ok(is_pending)
}

/// The device's work grows, and the host's does not, until the device takes longer, which a poll that waits would never show.
#[test]
fn a_poll_does_not_wait_for_a_busy_device_and_is_woken_once() -> Result<()> {
    for target in targets().iter().filter(|target| target.spec != "cpu") {
        let device = target.builder().poison(false).runs_ahead(true).build()?;
        if device.info().kind != DeviceKind::Cpu {
            // A GPU keeps up with the host on products that a CPU finishes in good time.
            continue;
        }
        let mut outcomes = (6..=11).map(|power| outlasts_its_polls(1 << power, &device));
        assert!(outcomes.any(|outcome| outcome.unwrap()), "{target}");
    }
    Ok(())
}
