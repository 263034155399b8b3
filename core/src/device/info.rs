//! What a device is and has.

use std::fmt;

use crate::DType;

/// An installed driver and its devices, which may be none.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Platform {
    /// `opencl`, `wgpu` or `cpu`.
    pub backend: &'static str,
    /// The OpenCL platform's name, or the API under wgpu, such as `Vulkan`.
    pub name: String,
    /// Its version, where it has one.
    pub version: String,
    /// Its devices.
    pub devices: Vec<DeviceInfo>,
}

/// What a device is and has, as its driver reports it. Sizes count bytes.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The text that opens this device, such as `opencl:0`.
    pub spec: String,
    /// `opencl`, `wgpu` or `cpu`.
    pub backend: &'static str,
    /// The name of its [`Platform`].
    pub platform: String,
    /// The device's name.
    pub name: String,
    /// Its maker.
    pub vendor: String,
    /// The driver's name and version.
    pub driver: String,
    /// What sort of processor it is.
    pub kind: DeviceKind,
    /// All its memory, where the driver tells.
    pub memory: Option<u64>,
    /// The most memory that one tensor can take.
    pub largest_buffer: u64,
    /// Whether it shares its memory with the host.
    pub unified_memory: bool,
    /// The memory that a work-group can share.
    pub local_memory: u64,
    /// Whether that is faster memory of its own, not a part of the global memory.
    pub dedicated_local_memory: bool,
    /// How many work-groups run side by side, at least, where the driver tells.
    pub compute_units: Option<u32>,
    /// The most work-items in a work-group.
    pub max_group_size: usize,
    /// The most work-items along each dimension of a work-group.
    pub max_group_shape: [usize; 3],
    /// What its queues can do, such as `profiling` and `out-of-order`.
    pub queue_properties: Vec<String>,
    /// Its OpenCL extensions, or its wgpu features.
    pub extensions: Vec<String>,
    /// The dtypes that tensors on it can have.
    pub dtypes: Vec<DType>,
}

/// What sort of processor a device is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with memory of its own.
    DiscreteGpu,
    /// A GPU that shares the host's memory.
    IntegratedGpu,
    /// The host's processor, with or without a driver.
    Cpu,
    /// Anything else, such as an FPGA or a virtual GPU.
    #[default]
    Other,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::DiscreteGpu => "discrete GPU",
            Self::IntegratedGpu => "integrated GPU",
            Self::Cpu => "CPU",
            Self::Other => "other",
        })
    }
}
