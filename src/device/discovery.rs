//! From a spec, or from none, to a device. A backend is woken only if the answer depends on it.

use twinsor_backend_cpu::Cpu;
use twinsor_core::backend::{Backend, Provider};
use twinsor_core::device::Options;
use twinsor_core::wait::{IS_BROWSER, Waiter};
use twinsor_core::{Site, bail, ensure, gate};

use super::probe;
use crate::stable_sort::StableSort;
use crate::{Device, DeviceInfo, DeviceKind, Platform, Result};

/// In order of preference.
const PROVIDERS: &[&dyn Provider] = &[
    #[cfg(all(feature = "opencl", not(target_family = "wasm")))]
    &twinsor_backend_cl::OpenCl,
    #[cfg(feature = "wgpu")]
    &twinsor_backend_wgpu::Wgpu,
];

/// In order of preference.
const KINDS: [DeviceKind; 4] =
    [DeviceKind::DiscreteGpu, DeviceKind::IntegratedGpu, DeviceKind::Other, DeviceKind::Cpu];

/// A device that has been found, but not opened.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Driven { provider: &'static dyn Provider, number: usize, info: &'static DeviceInfo },
    BuiltIn,
}

impl Choice {
    /// A new queue on the device.
    pub fn open(self, options: &Options) -> Result<Box<dyn Backend>> {
        match self {
            Self::Driven { provider, number, .. } => provider.open(number, options),
            Self::BuiltIn => Ok(Box::<Cpu>::default()),
        }
    }

    pub fn spec(self) -> &'static str {
        if let Self::Driven { info, .. } = self { &info.spec } else { "cpu" }
    }
}

pub(super) fn platforms() -> Vec<Platform> {
    let info = Cpu::default().info().clone();
    let mut built_in = Platform::default();
    built_in.backend = info.backend;
    built_in.name = info.platform.clone();
    built_in.devices = vec![info];
    PROVIDERS.iter().flat_map(|provider| provider.platforms()).cloned().chain([built_in]).collect()
}

/// What `open` gives, as a part of the call at `site`. Drivers block as they load, so it runs on a thread. A browser
/// has none, and is asked beforehand for all that it gives only asynchronously.
pub(super) async fn unblocked(
    site: Option<Site>,
    open: impl FnOnce() -> Result<Device> + Send + 'static,
) -> Result<Device> {
    if !IS_BROWSER {
        return Waiter::default().run(site, open).await;
    }
    for provider in PROVIDERS {
        provider.prepare().await;
    }
    let _call = Site::resume(site);
    open()
}

/// Refuses to look among the devices of `provider` if it cannot list them.
fn ensure_usable(provider: &dyn Provider) -> Result<()> {
    ensure!(
        provider.is_prepared(),
        WouldBlock,
        "a browser opens a device only through `Device::open_async`, `Device::best_async` or \
         `DeviceBuilder::build_async`"
    );
    gate::ensure_not_forked()
}

pub(super) fn best() -> Result<Choice> {
    PROVIDERS.iter().try_for_each(|&provider| ensure_usable(provider))?;
    let of_kind = |kind| {
        // Vulkan on a CPU is for checking; it is slower than the built-in CPU.
        let wanted = move |_, info: &DeviceInfo| {
            info.kind == kind && (kind != DeviceKind::Cpu || info.backend == "opencl")
        };
        PROVIDERS.iter().flat_map(move |&provider| ranked(provider, &wanted))
    };
    Ok(probe::first_working(KINDS.into_iter().flat_map(of_kind))?.unwrap_or(Choice::BuiltIn))
}

/// The device that `spec` names, and if that is a twin, its second one.
pub(super) fn find(spec: &str) -> Result<(Choice, Option<Choice>)> {
    let Some((first, second)) = spec.split_once('+') else { return Ok((find_one(spec)?, None)) };
    ensure!(
        !second.contains('+') && !first.trim().is_empty() && !second.trim().is_empty(),
        Device,
        "unknown device `{spec}`: a twin is two devices, as in `opencl+wgpu`"
    );
    Ok((find_one(first)?, Some(find_one(second)?)))
}

fn find_one(spec: &str) -> Result<Choice> {
    let lower = spec.to_lowercase();
    let (backend, which) = lower.split_once(':').unwrap_or((&lower, ""));
    let (backend, which) = (backend.trim(), which.trim());
    let Some(&provider) = PROVIDERS.iter().find(|provider| provider.name() == backend) else {
        match (backend, which) {
            ("cpu", "" | "0") => return Ok(Choice::BuiltIn),
            ("opencl", _) if IS_BROWSER => bail!(Device, "a browser has no OpenCL: open `wgpu`"),
            ("opencl" | "wgpu", _) => {
                bail!(Device, "`{spec}` needs the feature `{backend}`, which this build lacks")
            }
            _ => bail!(
                Device,
                "unknown device `{spec}`: write `opencl`, `wgpu` or `cpu`, or pick one of several \
                 as in `opencl:1` or `wgpu:nvidia`"
            ),
        }
    };
    ensure_usable(provider)?;
    let wanted = |number, info: &DeviceInfo| match which.parse::<usize>() {
        Ok(asked) if asked < devices(provider).count() => number == asked,
        // A number that is no device's may still be a model's, as in `opencl:4090`.
        Ok(asked) if asked < 100 => false,
        _ => [&info.name, &info.vendor, &info.platform]
            .iter()
            .any(|text| text.to_lowercase().contains(which)),
    };
    match ranked(provider, &wanted)[..] {
        [] => {}
        [only] => return Ok(only),
        // If none works, the first one's ops say why.
        ref all @ [first, ..] => {
            return Ok(probe::first_working(all.iter().copied())?.unwrap_or(first));
        }
    }
    let known: Vec<_> =
        devices(provider).map(|info| format!("{} ({})", info.spec, info.name)).collect();
    if known.is_empty() {
        bail!(Device, "{}", provider.advice());
    }
    bail!(Device, "no device matches `{spec}`: there is {}", known.join(", "))
}

fn devices(provider: &'static dyn Provider) -> impl Iterator<Item = &'static DeviceInfo> {
    provider.platforms().iter().flat_map(|platform| &platform.devices)
}

/// The devices that are `wanted` by their number and info, the best kind first.
fn ranked(
    provider: &'static dyn Provider,
    wanted: &dyn Fn(usize, &DeviceInfo) -> bool,
) -> Vec<Choice> {
    let mut found: Vec<_> =
        devices(provider).enumerate().filter(|&(number, info)| wanted(number, info)).collect();
    found.stable_sort_by_key(|(_, info)| KINDS.iter().position(|&kind| kind == info.kind));
    found.into_iter().map(|(number, info)| Choice::Driven { provider, number, info }).collect()
}
