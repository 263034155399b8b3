//! What is known of families of GPUs, beyond what their drivers report.

use crate::{Processor, Traits, VendorPaths};

/// A family of GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// What the docs and `scripts/check-kernels` call it.
    pub name: &'static str,
    /// See [`Traits::registers`].
    pub registers: usize,
    /// The largest work-group, the bytes of local memory and the compute units of a common member. A device
    /// reports its own, so these serve only to plan for one that is not at hand.
    pub typical: [usize; 3],
}

impl Profile {
    /// Any GPU that is not known to have more, such as a Mali or an Adreno.
    pub const CAUTIOUS: Self =
        Self { name: "cautious", registers: 64, typical: [256, 16 << 10, 4] };
    /// A hardware thread has 4 KiB of registers for its 8 or 16 work-items.
    pub const INTEL: Self = Self { name: "intel", registers: 64, typical: [256, 64 << 10, 96] };
    /// It has 256, but past 64 fewer than four waves share a SIMD unit.
    pub const AMD_GCN: Self = Self { name: "amd-gcn", registers: 64, typical: [256, 64 << 10, 36] };
    /// Its register file is twice as large as GCN's, for waves of half the width.
    pub const AMD_RDNA: Self =
        Self { name: "amd-rdna", registers: 128, typical: [256, 64 << 10, 30] };
    /// From compute capability 5.0 on.
    pub const NVIDIA: Self =
        Self { name: "nvidia", registers: 255, typical: [1024, 48 << 10, 132] };

    /// Every profile.
    pub const ALL: [Self; 5] =
        [Self::CAUTIOUS, Self::INTEL, Self::AMD_GCN, Self::AMD_RDNA, Self::NVIDIA];

    /// That of a GPU with this vendor and name, and with this major compute capability if its driver is
    /// NVIDIA's own.
    pub fn of(vendor: &str, name: &str, capability: Option<u32>) -> Self {
        let (vendor, name) = (vendor.to_lowercase(), name.to_lowercase());
        let is_amd = vendor.contains("amd") || vendor.contains("advanced micro devices");
        // AMD's drivers name a device by its instruction set, and Mesa by that or by its chip.
        let is_rdna = ["gfx10", "gfx11", "gfx12", "navi"].iter().any(|word| name.contains(word));
        match capability {
            Some(5..) => Self::NVIDIA,
            _ if is_amd && is_rdna => Self::AMD_RDNA,
            _ if is_amd => Self::AMD_GCN,
            _ if vendor.contains("intel") => Self::INTEL,
            _ => Self::CAUTIOUS,
        }
    }

    /// The traits of a common member, without any vendor's path.
    pub fn typical_traits(self) -> Traits {
        let [max_group, local_memory, compute_units] = self.typical;
        Traits {
            processor: Processor::Gpu,
            max_group,
            local_memory,
            compute_units,
            largest_buffer: i32::MAX as usize,
            native_fma: true,
            registers: self.registers,
            vendor_paths: VendorPaths::default(),
            tf32: false,
        }
    }
}
