//! Which of its host's devices a rank takes.
//!
//! Finding the best device opens it. If every rank did that, each would keep memory on the first GPU. So the first
//! rank of a host does, and tells the others which devices are like it.

use std::env;

use twinsor::{Device, DeviceInfo};

use crate::call::Call;
use crate::description::Description;
use crate::error::Result;

/// This rank's device. It is collective.
pub fn device(call: &Call<'_>) -> Result<Device> {
    let local = call.link.local;
    let setting = env::var("TWINSOR_DEVICE").unwrap_or_default();
    let offer = match local.rank == 0 && local.size > 1 && !setting.contains(',') {
        true => Device::best()
            .map(|best| peers_of(best.info(), &setting, &Device::available()).join(",")),
        false => Ok(String::new()),
    };
    call.agree(offer.clone().map(|_| Description::default()).map_err(Into::into), 0)?;
    let settings = call.all_gather_bytes(setting.as_bytes());
    let offers = call.all_gather_bytes(offer?.as_bytes());
    // A launcher may give each rank a setting of its own.
    let offer = Some(&offers[local.leader])
        .filter(|it| !it.is_empty() && settings[local.leader] == setting.as_bytes());
    let list = offer
        .map(|it| String::from_utf8_lossy(it).into_owned())
        .or(setting.contains(',').then_some(setting));
    let device = match list {
        Some(list) => {
            let specs = Vec::from_iter(list.split(','));
            Device::open(specs[local.rank % specs.len()].trim())
        }
        None => Device::best(),
    };
    call.ready(device.map_err(Into::into))
}

/// The specs of the devices that ranks take in turn, if `setting` has led to `best`: all of its model and driver,
/// since those round alike, unless the setting asks for that very one.
fn peers_of(best: &DeviceInfo, setting: &str, available: &[DeviceInfo]) -> Vec<String> {
    let is_pinned =
        setting.contains('+') || setting.replace(' ', "").eq_ignore_ascii_case(&best.spec);
    if is_pinned {
        return vec![best.spec.clone()];
    }
    let is_alike = |it: &&DeviceInfo| {
        (it.backend, &it.platform, &it.name) == (best.backend, &best.platform, &best.name)
    };
    available.iter().filter(is_alike).map(|it| it.spec.clone()).collect()
}

#[cfg(test)]
mod tests {
    use twinsor::DeviceInfo;

    use super::peers_of;

    #[test]
    fn ranks_take_the_devices_that_are_like_the_best() {
        let available = [
            ("opencl:0", "opencl", "Intel", "Iris"),
            ("opencl:1", "opencl", "AMD", "gfx1100"),
            ("opencl:2", "opencl", "AMD", "gfx1030"),
            ("opencl:3", "opencl", "AMD", "gfx1100"),
            ("opencl:4", "opencl", "rusticl", "gfx1100"),
            ("wgpu:0", "wgpu", "AMD", "gfx1100"),
        ]
        .map(|(spec, backend, platform, name)| {
            let mut info = DeviceInfo::default();
            (info.spec, info.backend, info.platform, info.name) =
                (spec.into(), backend, platform.into(), name.into());
            info
        });
        let peers = |setting| peers_of(&available[1], setting, &available);
        for setting in ["", "opencl", "opencl:amd"] {
            assert_eq!(peers(setting), ["opencl:1", "opencl:3"], "{setting}");
        }
        assert_eq!(peers("OpenCL: 1"), ["opencl:1"]);
    }
}
