//! Users' own OpenCL queues and buffers.

#![allow(deprecated, reason = "OpenCL 1.2 has no other way to create a queue")]

use std::ffi::c_void;
use std::sync::mpsc;
use std::time::Duration;
use std::{ptr, thread};

use opencl3::command_queue::{self as queue, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::event;
use opencl3::memory::{self, Buffer, ClMem};
use twinsor::interop::opencl;
use twinsor::{DType, Device, ForeignBuffer, ForeignLayout, Result, Tensor, args};

use crate::{axpy, on, refused};

/// A program with an OpenCL context of its own.
struct Owner {
    queue: CommandQueue,
    context: Context,
}

impl Owner {
    fn beside(device: &Device) -> Result<Self> {
        let context = Context::from_device(&opencl::handles(device)?.device.into()).unwrap();
        Ok(Self { queue: CommandQueue::create_default(&context, 0).unwrap(), context })
    }

    fn device(&self) -> Result<Device> {
        unsafe { opencl::device(self.queue.get()) }
    }

    /// Holds 0, 1, 2 and so on.
    fn counting(&self, length: usize, flags: u64) -> Buffer<f32> {
        let mut values: Vec<_> = (0..length).map(|i| i as f32).collect();
        let flags = flags | memory::CL_MEM_COPY_HOST_PTR;
        unsafe { Buffer::create(&self.context, flags, length, values.as_mut_ptr().cast()) }.unwrap()
    }
}

fn read<const N: usize>(on: *mut c_void, buffer: *mut c_void) -> [f32; N] {
    let mut values = [0.0f32; N];
    let target = values.as_mut_ptr().cast();
    unsafe {
        let event = queue::enqueue_read_buffer(on, buffer, 1, 0, 4 * N, target, 0, ptr::null());
        event::release_event(event.unwrap()).unwrap();
    }
    values
}

fn write(on: *mut c_void, buffer: *mut c_void, values: &[f32]) {
    let (bytes, source) = (size_of_val(values), values.as_ptr().cast());
    unsafe {
        let event = queue::enqueue_write_buffer(on, buffer, 1, 0, bytes, source, 0, ptr::null());
        event::release_event(event.unwrap()).unwrap();
    }
}

fn floats<const N: usize>(shape: [usize; N]) -> ForeignLayout {
    ForeignLayout::new(shape, DType::F32)
}

#[track_caller]
fn wrap(device: &Device, buffer: &Buffer<f32>, layout: ForeignLayout) -> Result<ForeignBuffer> {
    unsafe { opencl::wrap(device, buffer.get(), layout) }
}

fn with_owner(test: impl Fn(&Owner, &Device) -> Result<()>) {
    on(&["opencl"], |device| {
        let owner = Owner::beside(device)?;
        test(&owner, &owner.device()?)
    });
}

#[test]
fn every_reference_that_is_taken_is_given_back() {
    on(&["opencl"], |device| {
        let owner = Owner::beside(device)?;
        let buffer = owner.counting(4, 0);
        let counts = || {
            let of_buffer =
                memory::get_mem_object_info(buffer.get(), memory::CL_MEM_REFERENCE_COUNT);
            let of_queue = owner.queue.reference_count().unwrap();
            [of_buffer.unwrap().to_uint(), of_queue, owner.context.reference_count().unwrap()]
        };
        let before = counts();
        let device = owner.device()?;
        let handles = opencl::handles(&device)?;
        assert_eq!((handles.context, handles.queue), (owner.context.get(), owner.queue.get()));
        refused(wrap(&device, &buffer, floats([5])), "reaches");
        assert_eq!(counts()[0], before[0]);
        let tensor = unsafe { wrap(&device, &buffer, floats([4]))?.as_tensor() };
        drop(device);
        assert!(counts().iter().zip(before).all(|(&now, before)| now > before), "{:?}", counts());
        let device = tensor.device().clone();
        drop(tensor);
        assert_eq!((counts()[0], device.stats().bytes_idle), (before[0], 0));
        drop(device);
        // The driver's own threads let go of a finished command a little later.
        let settled = (0..1000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            counts() == before
        });
        assert!(settled, "{:?}, from {before:?}", counts());
        Ok(())
    });
}

#[test]
fn a_tensor_outlives_the_users_own_references() {
    on(&["opencl"], |device| {
        let owner = Owner::beside(device)?;
        let x = unsafe { wrap(&owner.device()?, &owner.counting(3, 0), floats([3]))?.as_tensor() };
        drop(owner);
        assert_eq!((x + 1.0).to_vec::<f32>()?, [1.0, 2.0, 3.0]);
        Ok(())
    });
}

#[test]
fn a_window_is_read_and_written_where_it_stands() {
    with_owner(|owner, device| {
        let (source, target) = (owner.counting(7, 0), owner.counting(8, 0));
        let input = wrap(device, &source, floats([2, 2]).strides(&[3, -1]).offset(3))?;
        let output = wrap(device, &target, floats([2, 2]).strides(&[1, 4]).offset(1))?;
        output.write(&(unsafe { input.as_tensor() } + 10.0))?;
        assert_eq!(
            read(owner.queue.get(), target.get()),
            [0.0, 13.0, 16.0, 3.0, 4.0, 12.0, 15.0, 7.0]
        );
        let stats = device.stats();
        assert_eq!(
            (stats.launches, stats.allocations, stats.uploads, stats.downloads),
            (1, 0, 0, 0)
        );
        Ok(())
    });
}

#[test]
fn values_keep_what_the_buffer_held_and_only_write_changes_it() {
    with_owner(|owner, device| {
        let (buffer, queue) = (owner.counting(4, 0), owner.queue.get());
        let place = || wrap(device, &buffer, floats([2, 2]));
        let (mut x, mut y) = unsafe { (place()?.as_tensor(), place()?.as_tensor()) };
        x += 1.0;
        x.realize()?;
        y.upload(&[9.0f32; 4])?;
        assert_eq!(read(queue, buffer.get()), [0.0, 1.0, 2.0, 3.0]);

        let view = unsafe { place()?.as_tensor() };
        let waiting = &view + 1.0;
        place()?.write(&view.transpose(0, 1)?)?;
        assert_eq!(read(queue, buffer.get()), [0.0, 2.0, 1.0, 3.0]);
        assert_eq!(waiting.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);

        let (waiting, copy) = (unsafe { place()?.as_tensor() } + 1.0, place()?.to_tensor()?);
        place()?.reclaim()?;
        write(queue, buffer.get(), &[7.0; 4]);
        assert_eq!(waiting.to_vec::<f32>()?, [1.0, 3.0, 2.0, 4.0]);
        assert_eq!(copy.to_vec::<f32>()?, [0.0, 2.0, 1.0, 3.0]);
        Ok(())
    });
}

#[test]
fn a_kernel_writes_a_foreign_buffer_and_is_timed_on_a_queue_without_profiling() {
    with_owner(|owner, device| {
        let (buffer, x) = (owner.counting(2, 0), Tensor::new([10.0f32, 20.0], device)?);
        let launch = |x: &Tensor, y: &mut ForeignBuffer| unsafe {
            axpy().launch(2, args![x, y, None::<&Tensor>, 1.0f32, 2u32])
        };
        let (mut y, profiler) = (wrap(device, &buffer, floats([2]))?, device.profile()?);
        launch(&x, &mut y)?;
        assert_eq!(read(owner.queue.get(), buffer.get()), [10.0, 21.0]);
        assert_eq!(profiler.finish()?.kernels()[0].calls, 1);
        refused(launch(&unsafe { y.as_tensor() }, &mut y), "passed twice");
        refused(launch(&x, &mut wrap(device, &buffer, floats([1]).offset(1))?), "contiguous");
        Ok(())
    });
}

#[test]
fn a_bad_index_is_reported_before_other_code_could_meet_it() {
    with_owner(|owner, device| {
        let place = wrap(device, &owner.counting(2, 0), floats([2]))?;
        let x = Tensor::new([5.0f32, 6.0], device)?;
        let picked = || x.index_select(0, &Tensor::new([0, 9], device)?);
        refused(opencl::lend(&picked()?), "index_select");
        refused(place.write(&picked()?), "index_select");
        assert_eq!(place.to_tensor()?.to_vec::<f32>()?, [0.0, 1.0]);
        place.write(&x)?;
        assert_eq!(place.to_tensor()?.to_vec::<f32>()?, [5.0, 6.0]);
        Ok(())
    });
}

#[test]
fn a_loan_gives_the_layout_and_a_mutable_one_is_exclusive() {
    on(&["opencl"], |device| {
        let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], device)? + 1.0;
        let view = x.flip(0)?;
        let loan = opencl::lend(&view)?;
        assert_eq!((loan.shape(), loan.strides(), loan.offset()), (&[2, 2][..], &[-2, 1][..], 2));
        assert_eq!(read(loan.queue(), loan.buffer()), [2.0, 3.0, 4.0, 5.0]);

        let mut y = x.clone();
        let own = opencl::lend_mut(&mut y)?;
        assert_ne!(own.buffer(), loan.buffer());
        write(own.queue(), own.buffer(), &[9.0]);
        drop(own);
        assert_eq!(y.to_vec::<f32>()?, [9.0, 3.0, 4.0, 5.0]);
        assert_eq!(x.to_vec::<f32>()?, [2.0, 3.0, 4.0, 5.0]);
        drop(opencl::lend_mut(&mut y)?);
        assert_eq!(device.stats().copies, 1);

        refused(opencl::lend(&x.narrow(0, 0, 0)?), "empty");
        refused(opencl::lend(&x.to_device(&Device::cpu())?), "is no OpenCL device");
        Ok(())
    });
}

#[test]
fn layouts_must_lie_inside_the_buffer() {
    with_owner(|owner, device| {
        let buffer = owner.counting(6, 0);
        for (layout, text) in [
            (floats([7]), "the elements 0 to 6, but 24 bytes hold 6 of f32"),
            (floats([6]).offset(1), "1 to 6"),
            (floats([2]).strides(&[-1]), "-1 to 0"),
            (floats([3, 3]).strides(&[isize::MAX, isize::MIN]), "reaches"),
            (floats([]).offset(usize::MAX), "reaches"),
            (floats([2, 3]).strides(&[1]), "differ in length"),
            (floats([usize::MAX, 2]), "too large"),
            (floats([1; 9]), "at most 8 axes"),
        ] {
            refused(wrap(device, &buffer, layout), text);
        }
        let one = Tensor::new(1.0f32, device)?;
        wrap(device, &buffer, floats([0, 9]).offset(99))?.write(&one)?;
        let lone = wrap(device, &buffer, floats([1]).strides(&[isize::MIN]).offset(5))?;
        assert_eq!(unsafe { lone.as_tensor() }.flip(0)?.to_vec::<f32>()?, [5.0]);
        refused(wrap(device, &buffer, floats([2]).strides(&[0]))?.write(&one), "repeat");
        refused(lone.write(&Tensor::new([1.0f32; 2], device)?), "does not broadcast");
        refused(lone.write(&one.to_device(&Device::cpu())?), "different devices");
        assert_eq!(read(owner.queue.get(), buffer.get()), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        Ok(())
    });
}

#[test]
fn handles_that_cannot_work_are_refused() {
    with_owner(|owner, device| {
        refused(unsafe { opencl::device(ptr::null_mut()) }, "null");
        refused(unsafe { opencl::wrap(device, ptr::null_mut(), floats([1])) }, "null");
        refused(
            wrap(device, &Owner::beside(device)?.counting(1, 0), floats([1])),
            "another context",
        );
        refused(wrap(&Device::cpu(), &owner.counting(1, 0), floats([1])), "is no OpenCL device");
        refused(
            wrap(device, &owner.counting(1, memory::CL_MEM_WRITE_ONLY), floats([1])),
            "WRITE_ONLY",
        );
        let fixed = wrap(device, &owner.counting(1, memory::CL_MEM_READ_ONLY), floats([1]))?;
        refused(fixed.write(&fixed.to_tensor()?), "read-only");
        if device.info().queue_properties.iter().any(|property| property == "out-of-order") {
            let queue = CommandQueue::create_default(
                &owner.context,
                CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
            );
            refused(unsafe { opencl::device(queue.as_ref().unwrap().get()) }, "out of order");
        }
        if device.info().unified_memory {
            let mut host = [0.0f32; 64];
            let start = host.as_ptr().align_offset(128) + 1;
            let pointer = host[start..].as_mut_ptr().cast();
            let buffer =
                unsafe { Buffer::create(&owner.context, memory::CL_MEM_USE_HOST_PTR, 4, pointer) };
            refused(wrap(device, &buffer.unwrap(), floats([4])), "not aligned to 128 bytes");
        }
        Ok(())
    });
}

#[test]
fn a_twin_sees_what_was_written_through_a_loan() {
    on(&["opencl"], |device| {
        let twin = Device::builder(&format!("{}+cpu", device.info().spec)).build()?;
        let mut x = Tensor::new([1.0f32, 2.0], &twin)?;
        assert_eq!((&x + 1.0).to_vec::<f32>()?, [2.0, 3.0]);
        let loan = opencl::lend_mut(&mut x)?;
        write(loan.queue(), loan.buffer(), &[9.0]);
        drop(loan);
        assert_eq!((&x + 1.0).to_vec::<f32>()?, [10.0, 3.0]);
        Ok(())
    });
}

#[test]
fn an_upload_does_not_wait_for_the_work_ahead_of_it() {
    with_owner(|owner, device| {
        let upload = |value: f32| Tensor::from_slice(&vec![value; 100_000], [100_000], device);
        let first = upload(1.0)?;
        // A driver may wait at a kernel's first launch.
        (&first * 2).to_vec::<f32>()?;
        let gate = event::Event::new(event::create_user_event(owner.context.get()).unwrap());
        unsafe { owner.queue.enqueue_barrier_with_wait_list(&[gate.get()]) }.unwrap();
        let ahead = &first * 2;
        ahead.realize()?;

        let (sender, receiver) = mpsc::channel();
        let has_returned = thread::scope(|scope| {
            scope.spawn(|| sender.send(upload(3.0)).is_ok());
            let uploaded = receiver.recv_timeout(Duration::from_secs(60));
            event::set_user_event_status(gate.get(), event::CL_COMPLETE).unwrap();
            uploaded
        });
        assert_eq!(
            (has_returned.expect("the upload waits")? + ahead).to_vec::<f32>()?,
            [5.0; 100_000]
        );
        Ok(())
    });
}
