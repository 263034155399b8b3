//! The devices that the tests run on.
//!
//! Tests take the best device of each backend that is installed, and say which. With
//! `TWINSOR_REQUIRE_BACKENDS=1`, which `scripts/test` sets, a backend without one is a failure.
//! `TWINSOR_TEST_DEVICES` names others instead, separated by commas: `opencl:1,wgpu`. A spec
//! followed by `/gpu`, `/portable`, `/registers` or `/subgroups` runs that family of kernels.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::io::Write;
use std::sync::LazyLock;
use std::{env, fmt, io};

use twinsor::{Device, DeviceBuilder, KernelFamily};

/// A device with one family of kernels.
pub struct Target {
    pub spec: String,
    pub kernels: KernelFamily,
}

impl Target {
    /// Sets up a private device, whose buffers are poisoned before they are handed out.
    pub fn builder(&self) -> DeviceBuilder {
        Device::builder(&self.spec).kernels(self.kernels).fusion(true).poison(true)
    }

    pub fn open(&self) -> Device {
        self.builder().build().unwrap_or_else(|error| panic!("{self}: {error}"))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kernels {
            KernelFamily::Auto => f.pad(&self.spec),
            family => f.pad(&format!("{}/{family:?}", self.spec).to_lowercase()),
        }
    }
}

/// The built-in CPU first, and then the others.
pub fn targets() -> &'static [Target] {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        let mut targets = vec![target("cpu")];
        match env::var("TWINSOR_TEST_DEVICES") {
            Ok(list) => targets.extend(list.split(',').filter(|&spec| spec != "cpu").map(target)),
            Err(_) => targets.extend(installed()),
        }
        for target in &targets {
            say(format_args!("testing on {target}: {}", target.open().info().name));
        }
        targets
    });
    &TARGETS
}

/// Runs `test` on a new private device for each target.
pub fn on_each_device(test: impl Fn(&Device) -> twinsor::Result<()>) {
    for target in targets() {
        println!("on {target}");
        test(&target.open()).unwrap_or_else(|error| panic!("on {target}: {error}"));
    }
}

/// Whether the target at `place` among [`targets`] takes the case, or group of cases, of that `number`.
///
/// Cases with outside answers test the core, which the backends share, and compiling their kernels is most of their
/// cost. So the built-in CPU takes all, and each other target one in `TWINSOR_CASE_SHARE`. That is `usual` unless the
/// targets were named, and then 1.
pub fn takes(place: usize, number: usize, usual: usize) -> bool {
    let default = if env::var_os("TWINSOR_TEST_DEVICES").is_some() { 1 } else { usual };
    let share = env::var("TWINSOR_CASE_SHARE").map_or(default, |it| it.parse().unwrap());
    place == 0 || number % share == place % share
}

/// Writes a line past the harness, which hides what a passing test prints.
pub fn say(line: impl fmt::Display) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// The target that prints as `text`.
pub fn target(text: &str) -> Target {
    let (spec, kernels) = match text.split_once('/') {
        None => (text, KernelFamily::Auto),
        Some((spec, "gpu")) => (spec, KernelFamily::Gpu),
        Some((spec, "portable")) => (spec, KernelFamily::Portable),
        Some((spec, "registers")) => (spec, KernelFamily::Registers),
        Some((spec, "subgroups")) => (spec, KernelFamily::Subgroups),
        Some((_, family)) => panic!("there is no family of kernels called `{family}`"),
    };
    Target { spec: spec.into(), kernels }
}

fn installed() -> Vec<Target> {
    let required = env::var("TWINSOR_REQUIRE_BACKENDS").is_ok_and(|value| value == "1");
    let backends = [("opencl", cfg!(feature = "opencl")), ("wgpu", cfg!(feature = "wgpu"))];
    let mut targets = Vec::new();
    for (backend, _) in backends.into_iter().filter(|&(_, built)| built) {
        match Device::builder(backend).build() {
            Ok(_) => targets.push(target(backend)),
            Err(error) if required => panic!("the tests need {backend}: {error}"),
            Err(error) => say(format_args!("not testing {backend}: {error}")),
        }
    }
    targets
}
