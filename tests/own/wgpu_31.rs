//! An application's own wgpu device and buffers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use twinsor::interop::wgpu_31::{self, wgpu};
use twinsor::{DType, Device, ForeignLayout, Result, Tensor};
use wgpu::BufferUsages;

use crate::kernels::add_to;
use crate::{on, refused};

/// A device of the application's, with wgpu's default features and the given limits.
fn application(beside: &Device, required_limits: wgpu::Limits) -> (wgpu::Device, wgpu::Queue) {
    static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        wgpu::Instance::new(descriptor)
    });
    let adapters = pollster::block_on(INSTANCE.enumerate_adapters(wgpu::Backends::PRIMARY));
    let adapter = adapters.iter().find(|adapter| adapter.get_info().name == beside.info().name);
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    pollster::block_on(adapter.unwrap().request_device(&descriptor)).unwrap()
}

fn with_application(test: impl Fn(&wgpu::Device, &Device) -> Result<()>) {
    on(&["wgpu"], |beside| {
        let (gpu, queue) = application(beside, wgpu::Limits::default());
        test(&gpu, &wgpu_31::device(&gpu, &queue)?)
    });
}

fn buffer(gpu: &wgpu::Device, size: u64, usage: BufferUsages) -> wgpu::Buffer {
    gpu.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// Holds 0, 1, 2 and so on.
fn counting(gpu: &wgpu::Device, length: u16) -> wgpu::Buffer {
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    let (buffer, values) =
        (buffer(gpu, 4 * u64::from(length), usage), Vec::from_iter((0..length).map(f32::from)));
    gpu.queue().write_buffer(&buffer, 0, bytemuck::cast_slice(&values));
    buffer
}

fn read(gpu: &wgpu::Device, source: &wgpu::Buffer, length: u64) -> Vec<f32> {
    let stage = buffer(gpu, 4 * length, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut encoder = gpu.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(source, 0, &stage, 0, 4 * length);
    gpu.queue().submit([encoder.finish()]);
    stage.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    gpu.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&stage.get_mapped_range(..).unwrap())
}

fn floats<const N: usize>(shape: [usize; N]) -> ForeignLayout {
    ForeignLayout::new(shape, DType::F32)
}

#[test]
fn buffers_pass_both_ways_without_a_transfer() {
    with_application(|gpu, device| {
        assert_eq!((&wgpu_31::handles(device)?.0, device.supports(DType::I64)), (gpu, false));
        let (source, target) = (counting(gpu, 8), counting(gpu, 8));
        let input = wgpu_31::wrap(device, &source, floats([2, 2]).strides(&[3, -1]).offset(3))?;
        let output = wgpu_31::wrap(device, &target, floats([2, 2]).strides(&[1, 4]).offset(1))?;
        let x = unsafe { input.as_tensor() };
        output.write(&(&x + 10.0))?;
        assert_eq!(read(gpu, &target, 8), [0.0, 13.0, 16.0, 3.0, 4.0, 12.0, 15.0, 7.0]);

        let mut y = &x + 1.0;
        add_to(&mut y, &x, 1.0)?;
        assert_eq!(read(gpu, wgpu_31::lend(&y)?.buffer(), 4), [7.0, 5.0, 13.0, 11.0]);
        let stats = device.stats();
        assert_eq!((stats.uploads, stats.downloads, stats.copies), (0, 0, 0));

        let loan = wgpu_31::lend_mut(&mut y)?;
        gpu.queue().write_buffer(loan.buffer(), 0, &9.0f32.to_ne_bytes());
        gpu.queue().submit([]);
        drop(loan);
        assert_eq!(y.to_vec::<f32>()?, [9.0, 5.0, 13.0, 11.0]);
        Ok(())
    });
}

#[test]
fn one_buffer_wrapped_twice_is_one_place() {
    with_application(|gpu, device| {
        let buffer = counting(gpu, 4);
        let half = |offset| wgpu_31::wrap(device, &buffer, floats([2]).offset(offset));
        half(0)?.write(&(unsafe { half(2)?.as_tensor() } + 10.0))?;
        let waiting = unsafe { half(0)?.as_tensor() } + 1.0;
        half(0)?.reclaim()?;
        gpu.queue().write_buffer(&buffer, 0, &[0; 4]);
        assert_eq!(read(gpu, &buffer, 4), [0.0, 13.0, 2.0, 3.0]);
        assert_eq!(waiting.to_vec::<f32>()?, [13.0, 14.0]);
        Ok(())
    });
}

#[test]
fn the_applications_handlers_hear_its_own_faults_and_none_of_ours() {
    on(&["wgpu"], |beside| {
        let ((gpu, queue), [errors, losses]) =
            (application(beside, Default::default()), <[Arc<AtomicUsize>; 2]>::default());
        let count = |counter: &AtomicUsize| _ = counter.fetch_add(1, Ordering::Relaxed);
        let (on_error, on_loss) = (errors.clone(), losses.clone());
        gpu.on_uncaptured_error(Arc::new(move |_| count(&on_error)));
        gpu.set_device_lost_callback(move |_, _| count(&on_loss));
        let device = wgpu_31::device(&gpu, &queue)?;

        let destroyed = counting(&gpu, 4);
        gpu.queue().submit([]);
        destroyed.destroy();
        let stranger = counting(&wgpu_31::handles(beside)?.0, 4);
        refused(wgpu_31::wrap(&device, &destroyed, floats([4])), "destroyed");
        refused(wgpu_31::wrap(&device, &stranger, floats([4])), "another device");
        assert_eq!((Tensor::new([1.0f32], &device)? + 1.0).to_scalar::<f32>()?, 2.0);
        assert_eq!(errors.load(Ordering::Relaxed), 0);

        buffer(&gpu, 4, BufferUsages::empty());
        assert_eq!(errors.load(Ordering::Relaxed), 1);
        gpu.destroy();
        let _ = gpu.poll(wgpu::PollType::wait_indefinitely());
        assert_eq!(losses.load(Ordering::Relaxed), 1);
        assert!(Tensor::new([1.0f32], &device).and_then(|x| x.to_vec::<f32>()).is_err());
        Ok(())
    });
}

#[test]
fn what_cannot_work_is_refused() {
    with_application(|gpu, device| {
        refused(
            wgpu_31::wrap(device, &buffer(gpu, 16, BufferUsages::STORAGE), floats([4])),
            "COPY_SRC",
        );
        refused(
            wgpu_31::wrap(device, &counting(gpu, 4), floats([5])),
            "reaches the elements 0 to 4",
        );
        refused(wgpu_31::wrap(device, &counting(gpu, 6), floats([6])), "needs 32 bytes, not 24");
        refused(wgpu_31::handles(&Device::cpu()), "is no wgpu device");
        refused(device.profile(), "TIMESTAMP_QUERY");
        let (small, queue) = application(device, wgpu::Limits::downlevel_defaults());
        refused(wgpu_31::device(&small, &queue), "4 storage buffers");
        refused(wgpu_31::device(gpu, &queue), "another device's");
        Ok(())
    });
}
