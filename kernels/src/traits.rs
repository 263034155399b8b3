//! What the choice of kernels depends on.

/// The way that a device runs work-items, which decides the shape of its kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// A few cores with vector units and large caches, where barriers cost dearly.
    Cpu {
        /// How many f32 a vector register holds.
        vector_width: usize,
    },
    /// Thousands of work-items at once, whose neighbours should touch neighbouring memory.
    Gpu,
}

/// How the work-items of a GPU's products, convolutions, attention and reductions share their operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// Through local memory, between barriers.
    Tiles,
    /// Not at all: each reads its own, and counts on the caches.
    Registers,
    /// By shuffles within sub-groups.
    Subgroups,
}

/// The sub-groups that kernels may shuffle in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subgroups {
    /// Whose functions those kernels call.
    pub dialect: Dialect,
    /// Their work-items: 8 or 16. The hardware's own may be wider.
    pub width: usize,
}

/// One of the ways that OpenCL C has for a shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// `cl_intel_subgroups`, which has block reads too, with `cl_intel_required_subgroup_size`.
    Intel,
    /// `cl_khr_subgroup_shuffle`, in OpenCL C 3.0.
    Khronos,
    /// Inline PTX.
    Nvidia,
}

/// An instruction for the dot product of four 8-bit integers with four others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntegerDot {
    /// `cl_khr_integer_dot_product`, in OpenCL C 3.0.
    Khronos,
    /// `cl_arm_integer_dot_product_int8`, whose operands have the same sign.
    Arm,
    /// Inline PTX.
    Nvidia,
}

/// All that a [`Plan`](crate::Plan) knows about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// The shape of kernel that suits it.
    pub processor: Processor,
    /// On a GPU, the kernels that it takes if it can.
    pub family: Family,
    /// The most work-items in a one-dimensional work-group.
    pub max_group: usize,
    /// The bytes of local memory that a work-group can have.
    pub local_memory: usize,
    /// Whether that is memory of its own, and not just a part of global memory.
    pub has_local_memory: bool,
    /// Whether it shares the host's memory, which is slow beside a GPU's arithmetic.
    pub unified_memory: bool,
    /// The most bytes in the arguments of a launch.
    pub argument_bytes: usize,
    /// How many work-groups run side by side, at least.
    pub compute_units: usize,
    /// The most bytes in one buffer.
    pub largest_buffer: usize,
    /// Whether `fma` is one instruction, and as fast as a multiplication.
    pub fast_fma: bool,
    /// The 32-bit registers that a work-item can take without spilling, and with enough others beside it to
    /// hide a wait for memory.
    pub registers: usize,
    /// What [`VendorPath::Subgroups`] stands on.
    pub subgroups: Option<Subgroups>,
    /// What [`VendorPath::IntegerDot`] stands on.
    pub integer_dot: Option<IntegerDot>,
    /// The vendor's instructions that kernels may use.
    pub vendor_paths: VendorPaths,
    /// Whether f32 matrix products may round their operands to TF32.
    pub tf32: bool,
}

/// Kernels that go beyond OpenCL C 1.2. The first eight use NVIDIA's tensor cores, through inline PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VendorPath {
    /// Products and convolutions in f16 and bf16, from compute capability 8.0 on.
    Products,
    /// Attention in f16 and bf16, from compute capability 8.0 on.
    Attention,
    /// Its gradients. A program that finds none is spared their trial.
    AttentionBackward,
    /// Large products and convolutions in f16 and bf16, on compute capability 9.0.
    Hopper,
    /// Attention in f16 and bf16, on compute capability 9.0.
    HopperAttention,
    /// Its gradients.
    HopperAttentionBackward,
    /// Large products in TF32, on compute capability 9.0.
    HopperTf32,
    /// Products in f64, on compute capability 9.0.
    HopperF64,
    /// Those of [`Family::Subgroups`].
    Subgroups,
    /// Products and convolutions of 8-bit integers.
    IntegerDot,
}

/// A set of [`VendorPath`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VendorPaths(u16);

impl VendorPaths {
    /// The empty set.
    pub const NONE: Self = Self(0);

    /// Those on tensor cores that an NVIDIA device of this major compute capability should have.
    pub const fn of_nvidia(capability: u32) -> Self {
        let from_ampere = Self::NONE
            .with(VendorPath::Products, true)
            .with(VendorPath::Attention, true)
            .with(VendorPath::AttentionBackward, true);
        match capability {
            ..=7 => Self::NONE,
            9 => from_ampere
                .with(VendorPath::Hopper, true)
                .with(VendorPath::HopperTf32, true)
                .with(VendorPath::HopperAttention, true)
                .with(VendorPath::HopperAttentionBackward, true)
                .with(VendorPath::HopperF64, true),
            _ => from_ampere,
        }
    }

    /// The same set, with or without `path`.
    #[must_use]
    pub const fn with(self, path: VendorPath, present: bool) -> Self {
        Self(self.0 & !(1 << path as u8) | (present as u16) << path as u8)
    }

    pub(crate) fn contains(self, path: VendorPath) -> bool {
        self.with(path, true) == self
    }
}

impl Traits {
    /// The same, with the paths of the sub-groups and the integer dot product that it has.
    #[must_use]
    pub fn with_extensions(mut self) -> Self {
        self.vendor_paths = (self.vendor_paths)
            .with(VendorPath::Subgroups, self.subgroups.is_some())
            .with(VendorPath::IntegerDot, self.integer_dot.is_some());
        self
    }

    /// The sub-groups that kernels shuffle in, if that is their family and the path is open.
    pub(crate) fn shuffles(&self) -> Option<Subgroups> {
        let is_open =
            self.family == Family::Subgroups && self.vendor_paths.contains(VendorPath::Subgroups);
        self.subgroups.filter(|subgroups| is_open && subgroups.width <= self.max_group)
    }

    /// The family of its kernels, or what stands in for sub-groups that it cannot use.
    pub(crate) fn usable_family(&self) -> Family {
        match self.family {
            Family::Subgroups if self.shuffles().is_some() => Family::Subgroups,
            Family::Subgroups if self.has_local_memory => Family::Tiles,
            Family::Subgroups | Family::Registers => Family::Registers,
            Family::Tiles => Family::Tiles,
        }
    }

    /// The most work-items of a `group` that should share one job. If `across`, they would not be neighbours.
    pub(crate) fn largest_team(&self, group: usize, across: bool) -> usize {
        match (self.usable_family(), self.shuffles()) {
            (Family::Tiles, _) => group,
            (_, Some(_)) if self.has_local_memory => group,
            (_, Some(subgroups)) if !across => subgroups.width.min(group),
            _ => 1,
        }
    }

    /// Moving an element through memory takes as long as this many multiply-adds.
    pub(crate) fn element_cost(&self) -> f32 {
        if self.unified_memory { 80.0 } else { 40.0 }
    }

    /// Whether it is one of the large GPUs on which a work-item has some 250 registers, and loops of any length.
    pub fn is_roomy(&self) -> bool {
        self.registers >= 250
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.processor != Processor::Gpu
    }

    /// The size of a work-group whose work-items each need `bytes` of local memory. Drivers have
    /// refused more than 256 work-items on devices that advertise 1,024.
    pub(crate) fn group(&self, bytes: usize) -> usize {
        let most = if self.is_cpu() { 1 } else { 256 };
        1 << self.max_group.min(self.local_memory / bytes.max(1)).clamp(1, most).ilog2()
    }

    /// The elements in a vector: a few SIMD registers on a CPU, and one 16-byte access to f32 on a GPU.
    pub(crate) fn lanes(&self) -> usize {
        if self.is_cpu() { 32 } else { 4 }
    }

    /// The same where the lanes are never combined, as in a map, for elements of so many `bits`. A CPU with wide
    /// registers then spreads the cost of addressing over more.
    pub(crate) fn map_lanes(&self, bits: usize) -> usize {
        match (self.simd_floats(), bits) {
            (16, ..=8) => 128,
            (16, _) => 64,
            _ => self.lanes(),
        }
    }

    /// The f32 in a SIMD register.
    pub(crate) fn simd_floats(&self) -> usize {
        match self.processor {
            Processor::Cpu { vector_width } => vector_width.clamp(4, 16).next_power_of_two(),
            Processor::Gpu => 4,
        }
    }

    /// The elements in a vector across `length` outputs that are reduced side by side. The next vector is a
    /// whole line away, so on a CPU only a long one gets the prefetcher going.
    pub(crate) fn lanes_across(&self, length: usize) -> usize {
        if self.is_cpu() && length >= 2048 { 1024 } else { self.lanes() }
    }

    /// How many work-items keep the device busy.
    pub(crate) fn busy_items(&self) -> usize {
        self.compute_units * if self.is_cpu() { 4 } else { 1024 }
    }
}
