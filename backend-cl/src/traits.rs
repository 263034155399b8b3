//! What the choice of kernels may assume of a device: what its driver says, and what its profile adds.

use opencl3::device as cl;
use twinsor_core::device::{DeviceKind, KernelFamily, Options};
use twinsor_core::{Result, ensure, error};
use twinsor_kernels::{
    Dialect, Family, IntegerDot, Processor, Profile, Subgroups, Traits, VendorPaths,
};

use crate::context::Context;
use crate::discovery::version;

/// From `cl_intel_required_subgroup_size`.
const CL_DEVICE_SUB_GROUP_SIZES_INTEL: u32 = 0x4108;

/// The profile that a user calls `name`.
pub fn profile_named(name: &str) -> Result<Profile> {
    Profile::named(name).ok_or_else(|| {
        let known = Profile::ALL.map(|profile| profile.name).join(", ");
        error!(Argument, "there is no GPU profile `{name}`, only {known}")
    })
}

impl Context {
    /// What the choice of kernels may assume under `options`.
    pub fn traits(&self, options: &Options) -> Result<Traits> {
        let (info, device) = (&self.info, self.device);
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let is_cpu = info.kind == DeviceKind::Cpu;
        let forced = match (&options.gpu_profile, options.kernels) {
            (Some(name), _) => Some(name.as_str()),
            // It has the most kinds of portable kernels to test, short of those that only NVIDIA's cards run.
            (None, KernelFamily::Gpu) => Some("amd-rdna"),
            (None, KernelFamily::Registers) if is_cpu => Some("mali"),
            (None, KernelFamily::Subgroups) if is_cpu => Some("intel-xe-lp"),
            (None, _) => None,
        };
        let forced = forced.map(profile_named).transpose()?;
        let typical = forced.unwrap_or_else(|| self.profile()).typical;
        let has_local_memory = typical.has_local_memory && info.dedicated_local_memory;
        let mut traits = Traits {
            processor: Processor::Gpu,
            family: match options.kernels {
                KernelFamily::Gpu => Family::Tiles,
                KernelFamily::Registers => Family::Registers,
                KernelFamily::Subgroups => Family::Subgroups,
                _ if forced.is_none() && !is_cpu && !has_local_memory => Family::Registers,
                _ => typical.family,
            },
            max_group: info.max_group_size.min(info.max_group_shape[0]),
            local_memory: size(info.local_memory),
            has_local_memory: if forced.is_some() {
                typical.has_local_memory
            } else {
                has_local_memory
            },
            unified_memory: if forced.is_some() {
                typical.unified_memory
            } else {
                info.unified_memory
            },
            argument_bytes: device.max_parameter_size().unwrap_or(256).min(typical.argument_bytes),
            compute_units: info.compute_units.unwrap_or(1).max(1) as usize,
            largest_buffer: size(info.largest_buffer)
                .min(options.memory_limit.unwrap_or(usize::MAX)),
            // A CPU's compiler does better with a contraction than with a call of `fma`.
            fast_fma: !is_cpu && typical.fast_fma && self.has_float_feature(cl::CL_FP_FMA),
            registers: typical.registers,
            subgroups: self.subgroups(typical.subgroups),
            integer_dot: self.integer_dot(),
            vendor_paths: VendorPaths::NONE,
            tf32: options.tf32,
        };
        if is_cpu && forced.is_none() {
            let vector_width = device.native_vector_width_float().unwrap_or(4) as usize;
            (traits.processor, traits.family) = (Processor::Cpu { vector_width }, Family::Tiles);
            return Ok(traits);
        }
        if let (Some(capability), KernelFamily::Auto) = (self.capability(), options.kernels) {
            traits.vendor_paths = VendorPaths::of_nvidia(capability);
        }
        ensure!(
            options.kernels != KernelFamily::Subgroups || traits.subgroups.is_some(),
            Unsupported,
            "{} cannot run the kernels `subgroups`: it has neither cl_intel_subgroups nor cl_khr_subgroup_shuffle",
            info.name
        );
        let is_portable = matches!(options.kernels, KernelFamily::Portable | KernelFamily::Gpu);
        Ok(if is_portable { traits } else { traits.with_extensions() })
    }

    /// The [`Work`](twinsor_kernels::Work) that the weakest device of this kind and size does in about
    /// a quarter of a second. Nothing watches over a CPU.
    pub fn launch_work(&self) -> u64 {
        let per_unit: u64 = match self.info.kind {
            DeviceKind::Cpu => return u64::MAX,
            _ if self.profile().typical.is_roomy() => 1 << 33,
            DeviceKind::DiscreteGpu => 1 << 31,
            _ => 1 << 29,
        };
        per_unit * u64::from(self.info.compute_units.unwrap_or(1).max(1))
    }

    pub fn has_float_feature(&self, feature: u64) -> bool {
        self.device.single_fp_config().is_ok_and(|features| features & feature != 0)
    }

    /// The kind of GPU that the device seems to be. A CPU is none of them, whoever made it.
    fn profile(&self) -> Profile {
        match self.info.kind {
            DeviceKind::Cpu => Profile::ALL[0],
            _ => Profile::of(&self.info.vendor, &self.info.name, self.capability()),
        }
    }

    fn has(&self, extension: &str) -> bool {
        self.info.extensions.iter().any(|name| name == extension)
    }

    /// The major compute capability, if the driver is NVIDIA's own.
    fn capability(&self) -> Option<u32> {
        let is_nvidia =
            self.has("cl_nv_device_attribute_query") && self.info.platform.contains("NVIDIA");
        is_nvidia.then(|| self.device.compute_capability_major_nv().unwrap_or(0))
    }

    fn has_opencl_3(&self) -> bool {
        self.device.version().is_ok_and(|text| version(&text) >= Some((3, 0)))
    }

    /// The device's sub-groups, as much like the `typical` ones as they can be.
    fn subgroups(&self, typical: Option<Subgroups>) -> Option<Subgroups> {
        let has = |dialect: &Dialect| match dialect {
            Dialect::Intel => {
                self.has("cl_intel_subgroups") && self.has("cl_intel_required_subgroup_size")
            }
            Dialect::Khronos => self.has("cl_khr_subgroup_shuffle") && self.has_opencl_3(),
            Dialect::Nvidia => self.capability().is_some_and(|major| major >= 5),
        };
        let preferred = typical.map(|it| it.dialect).into_iter();
        let dialect =
            preferred.chain([Dialect::Nvidia, Dialect::Intel, Dialect::Khronos]).find(has)?;
        // From Battlemage on, Intel's narrowest have 16 work-items, and their registers are twice as wide.
        let sizes = cl3::device::get_device_data(self.device.id(), CL_DEVICE_SUB_GROUP_SIZES_INTEL);
        let lacks_8 = sizes
            .is_ok_and(|bytes| !bytemuck::pod_collect_to_vec::<u8, usize>(&bytes).contains(&8));
        let width = if dialect == Dialect::Intel && lacks_8 {
            16
        } else {
            typical.map_or(8, |it| it.width)
        };
        Some(Subgroups { dialect, width })
    }

    fn integer_dot(&self) -> Option<IntegerDot> {
        let offered = [
            (self.capability().is_some_and(|major| major >= 7), IntegerDot::Nvidia),
            (self.has("cl_khr_integer_dot_product") && self.has_opencl_3(), IntegerDot::Khronos),
            (self.has("cl_arm_integer_dot_product_int8"), IntegerDot::Arm),
        ];
        offered.into_iter().find_map(|(is_there, dot)| is_there.then_some(dot))
    }
}
