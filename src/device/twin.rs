//! What the twin's crate is given, since it stands on the core alone.

use twinsor_backend_cpu::Cpu;
use twinsor_core::RawDevice;
use twinsor_core::device::Options;
use twinsor_twin::Services;

pub(crate) const SERVICES: Services = Services {
    reference,
    #[cfg(feature = "io")]
    save,
};

fn reference() -> RawDevice {
    RawDevice::new(Box::<Cpu>::default(), Options::default())
}

#[cfg(feature = "io")]
fn save(path: &std::path::Path, file: twinsor_twin::ReplayFile) -> crate::Result<()> {
    let (device, mut tensors) = (reference(), Vec::new());
    for (name, host) in file.tensors {
        tensors.push((name, crate::Tensor::from_raw(host.upload(&device)?)));
    }
    crate::io::save_safetensors(path, tensors, &file.metadata)
}
