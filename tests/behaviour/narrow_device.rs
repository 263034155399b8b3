//! A device with neither i64 nor f64, as most phones and browsers have.

use twinsor::{Device, Result};

use crate::common::targets;

/// Runs `test` on each device. With the feature `wgpu-31`, it runs on each of wgpu's
/// again, without 64-bit types.
pub fn on_each_device_and_without_64_bits(test: impl Fn(&Device) -> Result<()>) {
    for target in targets() {
        println!("on {target}");
        let device = target.open();
        test(&device).unwrap();
        #[cfg(feature = "wgpu-31")]
        if device.info().backend == "wgpu" {
            println!("and without i64 and f64");
            test(&without_64_bits(&device).unwrap()).unwrap();
        }
    }
}

/// The adapter of `device`, with wgpu's default features.
#[cfg(feature = "wgpu-31")]
fn without_64_bits(device: &Device) -> Result<Device> {
    use std::sync::LazyLock;

    use twinsor::interop::wgpu_31::{self, wgpu};

    static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        wgpu::Instance::new(descriptor)
    });
    let adapters = pollster::block_on(INSTANCE.enumerate_adapters(wgpu::Backends::PRIMARY));
    let adapter = adapters.iter().find(|adapter| adapter.get_info().name == device.info().name);
    let request = adapter.unwrap().request_device(&Default::default());
    let (gpu, queue) = pollster::block_on(request).unwrap();
    let narrow = wgpu_31::device(&gpu, &queue)?;
    assert!(!narrow.supports(twinsor::DType::I64));
    Ok(narrow)
}
