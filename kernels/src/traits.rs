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

/// All that a [`Plan`](crate::Plan) knows about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits {
    /// The shape of kernel that suits it.
    pub processor: Processor,
    /// The most work-items in a one-dimensional work-group.
    pub max_group: usize,
    /// The bytes of local memory that a work-group can have.
    pub local_memory: usize,
    /// How many work-groups run side by side, at least.
    pub compute_units: usize,
    /// The most bytes in one buffer.
    pub largest_buffer: usize,
    /// Whether `fma` is one instruction.
    pub native_fma: bool,
    /// The 32-bit registers that a work-item can take without spilling, and with enough others beside it to
    /// hide a wait for memory.
    pub registers: usize,
    /// The vendor's instructions that kernels may use.
    pub vendor_paths: VendorPaths,
    /// Whether f32 matrix products may round their operands to TF32.
    pub tf32: bool,
}

/// A family of kernels that use NVIDIA's tensor cores, through inline PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VendorPath {
    /// Products and convolutions in f16 and bf16, from compute capability 8.0 on.
    Products,
    /// Attention in f16 and bf16, from compute capability 8.0 on.
    Attention,
    /// Large products in f16 and bf16, on compute capability 9.0.
    Hopper,
    /// Large products in TF32, on compute capability 9.0.
    HopperTf32,
}

/// A set of [`VendorPath`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VendorPaths(u8);

impl VendorPaths {
    /// Those that an NVIDIA device of this major compute capability should have.
    pub fn of_nvidia(capability: u32) -> Self {
        let from_ampere =
            Self::default().with(VendorPath::Products, true).with(VendorPath::Attention, true);
        match capability {
            ..=7 => Self::default(),
            9 => from_ampere.with(VendorPath::Hopper, true).with(VendorPath::HopperTf32, true),
            _ => from_ampere,
        }
    }

    /// The same set, with or without `path`.
    #[must_use]
    pub fn with(self, path: VendorPath, present: bool) -> Self {
        Self(self.0 & !(1 << path as u8) | u8::from(present) << path as u8)
    }

    pub(crate) fn contains(self, path: VendorPath) -> bool {
        self.with(path, true) == self
    }
}

impl Traits {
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
