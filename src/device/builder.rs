//! A device's settings: from the builder, or else from the environment.

use std::env::{self, VarError};
use std::path::PathBuf;

use twinsor_core::device::Options;
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{RawDevice, Site, bail};
use twinsor_twin::{Policy, Twin};

use super::discovery::{self, Choice};
use super::{Device, SERVICES};
use crate::{KernelFamily, Result};

/// Makes a private [`Device`], with its own queue, pool, counters and settings. It shares compiled
/// programs with the others on the same hardware, but not tensors.
///
/// A setting that is not given here comes from its environment variable.
///
/// ```
/// # use twinsor::Device;
/// let device = Device::builder("cpu").fusion(false).memory_limit(1 << 20).build()?;
/// assert_ne!(device, Device::cpu());
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DeviceBuilder {
    spec: String,
    fusion: Option<bool>,
    gpu_profile: Option<String>,
    kernels: Option<KernelFamily>,
    memory_limit: Option<usize>,
    poison: Option<bool>,
    runs_ahead: bool,
    tf32: Option<bool>,
    tuning_folder: Option<PathBuf>,
    carry_on: Option<bool>,
    replay_folder: Option<PathBuf>,
}

impl DeviceBuilder {
    pub(super) fn new(spec: &str) -> Self {
        Self {
            spec: spec.into(),
            fusion: None,
            gpu_profile: None,
            kernels: None,
            memory_limit: None,
            poison: None,
            runs_ahead: false,
            tf32: None,
            tuning_folder: None,
            carry_on: None,
            replay_folder: None,
        }
    }

    /// Whether elementwise ops are fused, as they are by default. It changes no result beyond the
    /// rounding of a sum. The variable is `TWINSOR_FUSION`, `0` or `1`.
    pub fn fusion(self, fusion: bool) -> Self {
        Self { fusion: Some(fusion), ..self }
    }

    /// The kind of GPU that OpenCL's kernels are chosen for, such as `mali` or `intel-arc`, in place of the one that
    /// the device seems to be. The variable is `TWINSOR_GPU_PROFILE`.
    #[cfg(feature = "opencl")]
    pub fn gpu_profile(self, name: &str) -> Self {
        Self { gpu_profile: Some(name.into()), ..self }
    }

    /// Where the [tuner](Device::tuner) saves its files, and where the device looks for its own as it opens. The
    /// variable is `TWINSOR_TUNING_DIR`, and the default `twinsor/tuning` in the user's folder for local data.
    #[cfg(feature = "opencl")]
    pub fn tuning_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { tuning_folder: Some(folder.into()), ..self }
    }

    /// Which kernels run. The variable is `TWINSOR_KERNELS`: `auto`, `portable`, `gpu`, `registers` or `subgroups`.
    pub fn kernels(self, kernels: KernelFamily) -> Self {
        Self { kernels: Some(kernels), ..self }
    }

    /// The most bytes that the device may hold, its pool included. The variable is
    /// `TWINSOR_MEMORY_LIMIT`: bytes, or a whole number of `KiB`, `MiB` or `GiB`.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Whether every buffer is filled with `0xFF` bytes (NaN, or -1) before it is handed out, so
    /// that an element which no kernel wrote shows. It is slow, and off by default. The variable is
    /// `TWINSOR_POISON`, `0` or `1`.
    pub fn poison(self, poison: bool) -> Self {
        Self { poison: Some(poison), ..self }
    }

    /// Whether ops return at once however far the device is behind, as they do in a browser. By default an op
    /// now and then waits for earlier ones, which bounds the queue. An async program can bound it instead, by
    /// awaiting its results.
    pub fn runs_ahead(self, runs_ahead: bool) -> Self {
        Self { runs_ahead, ..self }
    }

    /// Whether large f32 matrix products may cut their operands to TF32, which has 10 bits of
    /// fraction, where tensor cores make that faster. It is off by default. The variable is
    /// `TWINSOR_TF32`, `0` or `1`.
    pub fn tf32(self, tf32: bool) -> Self {
        Self { tf32: Some(tf32), ..self }
    }

    /// Whether a twin only counts a disagreement in its [summary](Device::twin_summary), where by
    /// default it fails the op. The variable is `TWINSOR_CARRY_ON`, `0` or `1`; if that turns it on,
    /// the summary goes to stderr as the process ends.
    pub fn carry_on(self, carry_on: bool) -> Self {
        Self { carry_on: Some(carry_on), ..self }
    }

    /// Where a twin saves each op's first disagreement, as a [`Replay`](crate::parity::Replay). By
    /// default it saves none. The variable is `TWINSOR_REPLAY_DIR`.
    #[cfg(feature = "io")]
    pub fn replay_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { replay_folder: Some(folder.into()), ..self }
    }

    /// Opens the device.
    ///
    /// # Errors
    /// As for [`Device::open`].
    #[track_caller]
    pub fn build(&self) -> Result<Device> {
        let _call = Site::enter("DeviceBuilder::build");
        self.open(discovery::find(&self.spec)?)
    }

    /// [`build`](Self::build), without blocking.
    ///
    /// # Errors
    /// As for [`Device::open`].
    #[track_caller]
    pub fn build_async(&self) -> impl Future<Output = Result<Device>> + Send + use<> {
        let (_call, builder) = (Site::enter("DeviceBuilder::build_async"), self.clone());
        discovery::unblocked(Site::current(), move || builder.build())
    }

    /// Opens the first of `choices`, or its twin with the second, whatever the builder's own spec is.
    pub(super) fn open(&self, choices: (Choice, Option<Choice>)) -> Result<Device> {
        self.open_with(choices, self.options()?)
    }

    pub(super) fn open_with(
        &self,
        (first, second): (Choice, Option<Choice>),
        options: Options,
    ) -> Result<Device> {
        Ok(Device(match second {
            None => RawDevice::new(first.open(&options)?, options),
            Some(_) if IS_BROWSER => {
                bail!(Unsupported, "a twin waits for each op, which a browser cannot")
            }
            Some(second) => Twin::open(
                [&|options| first.open(options), &|options| second.open(options)],
                options,
                self.policy()?,
                SERVICES,
            )?,
        }))
    }

    fn policy(&self) -> Result<Policy> {
        let carry_on = setting(self.carry_on, "TWINSOR_CARRY_ON", switch)?.unwrap_or(false);
        let replay_folder = match &self.replay_folder {
            Some(folder) => Some(folder.clone()),
            None => variable("TWINSOR_REPLAY_DIR")?.map(PathBuf::from),
        };
        if replay_folder.is_some() && !cfg!(feature = "io") {
            bail!(Argument, "TWINSOR_REPLAY_DIR needs the feature `io`, which this build lacks");
        }
        Ok(Policy { carry_on, print_at_exit: carry_on && self.carry_on.is_none(), replay_folder })
    }

    fn options(&self) -> Result<Options> {
        let default = Options::default();
        let gpu_profile =
            setting(self.gpu_profile.clone(), "TWINSOR_GPU_PROFILE", |name| Ok(name.into()))?;
        let tuning_folder =
            self.tuning_folder.clone().or(variable("TWINSOR_TUNING_DIR")?.map(PathBuf::from));
        #[cfg(all(feature = "opencl", not(target_family = "wasm")))]
        let tuning_folder = {
            gpu_profile.as_deref().map(twinsor_backend_cl::profile_named).transpose()?;
            tuning_folder.or_else(twinsor_backend_cl::usual_tuning_folder)
        };
        Ok(Options {
            gpu_profile,
            tuning_folder,
            fusion: setting(self.fusion, "TWINSOR_FUSION", switch)?.unwrap_or(default.fusion),
            kernels: setting(self.kernels, "TWINSOR_KERNELS", family)?.unwrap_or(default.kernels),
            memory_limit: setting(self.memory_limit, "TWINSOR_MEMORY_LIMIT", byte_count)?,
            poison: setting(self.poison, "TWINSOR_POISON", switch)?.unwrap_or(default.poison),
            runs_ahead: self.runs_ahead,
            tf32: setting(self.tf32, "TWINSOR_TF32", switch)?.unwrap_or(default.tf32),
        })
    }
}

/// The settings of a device that no builder made.
pub(super) fn defaults() -> Result<Options> {
    DeviceBuilder::new("").options()
}

/// The value of an environment variable, unless it is unset or blank.
pub(super) fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(error) => bail!(Argument, "{name}: {error}"),
    }
}

/// A parser of a variable's text, in lower case. Its error says what the text should be.
type Parser<T> = fn(&str) -> Result<T, &'static str>;

fn setting<T>(given: Option<T>, name: &str, parse: Parser<T>) -> Result<Option<T>> {
    let (None, Some(text)) = (&given, variable(name)?) else { return Ok(given) };
    match parse(&text.to_lowercase()) {
        Ok(value) => Ok(Some(value)),
        Err(expected) => bail!(Argument, "{name} is `{text}`, but must be {expected}"),
    }
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "on" | "true" => Ok(true),
        "0" | "off" | "false" => Ok(false),
        _ => Err("`0` or `1`"),
    }
}

fn family(text: &str) -> Result<KernelFamily, &'static str> {
    match text {
        "auto" => Ok(KernelFamily::Auto),
        "portable" => Ok(KernelFamily::Portable),
        "gpu" => Ok(KernelFamily::Gpu),
        "registers" => Ok(KernelFamily::Registers),
        "subgroups" => Ok(KernelFamily::Subgroups),
        _ => Err("`auto`, `portable`, `gpu`, `registers` or `subgroups`"),
    }
}

fn byte_count(text: &str) -> Result<usize, &'static str> {
    let with_unit = |(unit, shift)| Some((text.strip_suffix(unit)?, shift));
    let units = [("kib", 10), ("mib", 20), ("gib", 30)];
    let (count, shift) = units.into_iter().find_map(with_unit).unwrap_or((text, 0));
    let bytes = count.trim().parse().ok().and_then(|count: usize| count.checked_mul(1 << shift));
    bytes.ok_or("a number of bytes, or a whole number of KiB, MiB or GiB")
}

#[cfg(test)]
mod tests {
    use super::byte_count;

    #[test]
    fn a_memory_limit_takes_binary_units() {
        assert_eq!(
            ["4096", "3kib", "512 mib"].map(byte_count),
            [Ok(4096), Ok(3072), Ok(512 << 20)]
        );
        for text in ["-1", "1.5gib", "2gb", "99999999999999999gib"] {
            assert!(byte_count(text).is_err(), "{text}");
        }
    }
}
