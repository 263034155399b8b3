//! The settings that are fixed when a device is made.

use std::path::PathBuf;

/// Which kernels a device runs. All give the same answers, within rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum KernelFamily {
    /// The fastest for the device.
    #[default]
    Auto,
    /// Those shaped for the device, without any vendor's own instructions.
    Portable,
    /// Those shaped for a GPU with local memory, even on a CPU device, where they are slow. This is for testing them.
    Gpu,
    /// On any OpenCL device, register tiles with no local memory and no barrier, as for Mali and Adreno.
    Registers,
    /// On an OpenCL device that has them, sub-group shuffles, as for Intel's GPUs.
    Subgroups,
}

/// The settings that are fixed when a device is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Whether elementwise ops wait to be run together.
    pub fusion: bool,
    /// The name of the kind of GPU that OpenCL plans for, in place of the one that the device seems to be.
    pub gpu_profile: Option<String>,
    /// Which kernels run.
    pub kernels: KernelFamily,
    /// The most bytes that the device may hold, idle buffers included.
    pub memory_limit: Option<usize>,
    /// Whether every buffer is filled with `0xFF` bytes before it is handed out.
    pub poison: bool,
    /// Whether the host waits only when it is told to, and so neither to stay within reach of the device nor
    /// for a full round of bounds checks. It then paces itself, by the reads that it has begun.
    pub runs_ahead: bool,
    /// Whether f32 matrix products may round their operands to TF32, where that is faster.
    pub tf32: bool,
    /// Where tuning files are. With none, the device is not tuned.
    pub tuning_folder: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            fusion: true,
            gpu_profile: None,
            kernels: KernelFamily::Auto,
            memory_limit: None,
            poison: false,
            runs_ahead: false,
            tf32: false,
            tuning_folder: None,
        }
    }
}
