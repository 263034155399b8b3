//! `twinsor devices`: what is installed, what is missing, and what is used by default.

use std::io::{self, Write};

use indicatif::HumanBytes;
use serde_json::{Value, json};
use twinsor::{Device, DeviceInfo, Platform};

use crate::{Result, message, write_json};

/// Lists every driver and device, and says which one is used by default.
#[derive(clap::Args)]
pub struct Options {
    /// Print one JSON object, with sizes in bytes
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let platforms = Device::platforms();
    // The list is still printed if `TWINSOR_DEVICE` is wrong: it shows what would be right.
    let best = Device::best();
    let advice = advice(&platforms);
    if options.json {
        let platforms: Vec<_> = platforms.iter().map(platform_json).collect();
        let best = best.as_ref().ok().map(|device| &device.info().spec);
        write_json(out, &json!({ "platforms": platforms, "best": best, "advice": advice }))?;
    } else {
        platforms.iter().try_for_each(|platform| write_platform(out, platform))?;
        advice.iter().try_for_each(|advice| writeln!(out, "{advice}\n"))?;
        if let Ok(device) = &best {
            writeln!(out, "Device::best() takes {device}")?;
        }
    }
    Ok(best.map(drop)?)
}

/// What to install, for each backend that has no device, and why a device was passed over.
fn advice(platforms: &[Platform]) -> Vec<String> {
    let has_device = |backend| {
        platforms.iter().any(|platform| platform.backend == backend && !platform.devices.is_empty())
    };
    let missing = ["opencl", "wgpu"].into_iter().filter(|&backend| !has_device(backend));
    let errors = missing.filter_map(|backend| Device::open(backend).err());
    let passed_over = Device::passed_over().into_iter().map(|(device, error)| {
        format!("{} ({}) is passed over: {}", device.spec, device.name, message(&error))
    });
    errors.map(|error| message(&error)).chain(passed_over).collect()
}

fn write_platform(out: &mut dyn Write, platform: &Platform) -> io::Result<()> {
    let Platform { backend, name, version, devices, .. } = platform;
    let version = if version.is_empty() { String::new() } else { format!(" ({version})") };
    writeln!(out, "[{backend}] {name}{version}")?;
    if devices.is_empty() {
        writeln!(out, "  no devices\n")?;
    }
    for device in devices {
        writeln!(out, "  {}  {}", device.spec, device.name)?;
        for (label, value) in facts(device).iter().filter(|(_, value)| !value.is_empty()) {
            writeln!(out, "    {label:<16}{value}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Labels and values. What the driver does not tell is empty.
fn facts(device: &DeviceInfo) -> [(&'static str, String); 11] {
    let memory = device.memory.map_or("size unknown".into(), byte_size);
    let shared = if device.unified_memory { "unified with the host's" } else { "not unified" };
    let local = if device.dedicated_local_memory { "dedicated" } else { "in global memory" };
    let [x, y, z] = device.max_group_shape;
    let group = format!("{} work-items, within {x} x {y} x {z}", device.max_group_size);
    // The built-in CPU has no work-groups.
    let of_groups = |text| if device.backend != "cpu" { text } else { String::new() };
    [
        ("kind", device.kind.to_string()),
        ("vendor", device.vendor.clone()),
        ("driver", device.driver.clone()),
        ("memory", format!("{memory}, {shared}")),
        ("largest buffer", byte_size(device.largest_buffer)),
        ("local memory", of_groups(format!("{}, {local}", byte_size(device.local_memory)))),
        ("compute units", device.compute_units.map(|units| units.to_string()).unwrap_or_default()),
        ("work-group", of_groups(group)),
        ("queues", device.queue_properties.join(" ")),
        ("dtypes", dtype_names(device).join(" ")),
        ("extensions", device.extensions.join(" ")),
    ]
}

fn platform_json(platform: &Platform) -> Value {
    json!({
        "backend": platform.backend,
        "name": platform.name,
        "version": platform.version,
        "devices": platform.devices.iter().map(device_json).collect::<Vec<_>>(),
    })
}

fn device_json(device: &DeviceInfo) -> Value {
    json!({
        "spec": device.spec,
        "name": device.name,
        "kind": device.kind.to_string(),
        "vendor": device.vendor,
        "driver": device.driver,
        "memory": device.memory,
        "largest_buffer": device.largest_buffer,
        "unified_memory": device.unified_memory,
        "local_memory": device.local_memory,
        "dedicated_local_memory": device.dedicated_local_memory,
        "compute_units": device.compute_units,
        "max_group_size": device.max_group_size,
        "max_group_shape": device.max_group_shape,
        "queue_properties": device.queue_properties,
        "extensions": device.extensions,
        "dtypes": dtype_names(device),
    })
}

fn dtype_names(device: &DeviceInfo) -> Vec<&'static str> {
    device.dtypes.iter().map(|dtype| dtype.name()).collect()
}

fn byte_size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}
