//! What is known of kinds of GPUs, beyond what their drivers report.

use crate::{Dialect, Family, IntegerDot, Processor, Subgroups, Traits, VendorPaths};

/// A kind of GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// What users, the docs and `scripts/check-kernels` call it.
    pub name: &'static str,
    /// The traits of a common member, to plan for one that is not at hand. A device that is at hand reports its own
    /// limits and extensions.
    pub typical: Traits,
}

const fn subgroups(dialect: Dialect, width: usize) -> Option<Subgroups> {
    Some(Subgroups { dialect, width })
}

/// No more than OpenCL 1.2 promises, and few registers.
const CAUTIOUS: Traits = Traits {
    processor: Processor::Gpu,
    family: Family::Tiles,
    max_group: 256,
    local_memory: 16 << 10,
    has_local_memory: true,
    unified_memory: false,
    argument_bytes: 1024,
    compute_units: 4,
    largest_buffer: i32::MAX as usize,
    fast_fma: false,
    registers: 64,
    subgroups: None,
    integer_dot: None,
    vendor_paths: VendorPaths::NONE,
    tf32: false,
};

/// A hardware thread has 4 KiB of registers for its 8 or 16 work-items.
const INTEL_GEN9: Traits = Traits {
    family: Family::Subgroups,
    local_memory: 64 << 10,
    unified_memory: true,
    argument_bytes: 2048,
    compute_units: 24,
    fast_fma: true,
    subgroups: subgroups(Dialect::Intel, 8),
    ..CAUTIOUS
};
const INTEL_XE_LP: Traits =
    Traits { compute_units: 96, integer_dot: Some(IntegerDot::Khronos), ..INTEL_GEN9 };
const INTEL_ARC: Traits = Traits { unified_memory: false, compute_units: 512, ..INTEL_XE_LP };

/// It has 256 registers, but past 64 fewer than four waves share a SIMD unit. Before Vega, `fma` is slow.
const AMD_GCN: Traits = Traits { local_memory: 64 << 10, compute_units: 36, ..CAUTIOUS };
/// Its register file is twice as large as GCN's, for waves of half the width.
const AMD_RDNA: Traits = Traits { compute_units: 30, fast_fma: true, registers: 128, ..AMD_GCN };

/// Its local memory is global memory behind the same caches.
const MALI: Traits = Traits {
    family: Family::Registers,
    local_memory: 32 << 10,
    has_local_memory: false,
    unified_memory: true,
    compute_units: 10,
    subgroups: subgroups(Dialect::Khronos, 8),
    integer_dot: Some(IntegerDot::Arm),
    ..CAUTIOUS
};
/// The registers are a guess, from the tiles of 8 × 4 that ggml gives it.
const ADRENO: Traits = Traits {
    has_local_memory: true,
    compute_units: 3,
    registers: 96,
    subgroups: None,
    integer_dot: None,
    ..MALI
};
/// Apple's OpenCL stays at 1.2.
const APPLE: Traits = Traits {
    local_memory: 32 << 10,
    unified_memory: true,
    argument_bytes: 4096,
    compute_units: 10,
    fast_fma: true,
    ..CAUTIOUS
};

const fn nvidia(capability: u32, compute_units: usize) -> Traits {
    Traits {
        max_group: 1024,
        local_memory: 48 << 10,
        argument_bytes: 4096,
        compute_units,
        fast_fma: true,
        // For Blackwell, the same kernels come out with a few more.
        registers: if capability >= 10 { 250 } else { 255 },
        subgroups: subgroups(Dialect::Nvidia, 16),
        integer_dot: Some(IntegerDot::Nvidia),
        vendor_paths: VendorPaths::of_nvidia(capability),
        ..CAUTIOUS
    }
}

impl Profile {
    /// Every profile. The first is for any GPU that is not known.
    pub const ALL: [Self; 13] = [
        Self { name: "cautious", typical: CAUTIOUS },
        Self { name: "intel-gen9", typical: INTEL_GEN9 },
        Self { name: "intel-xe-lp", typical: INTEL_XE_LP },
        Self { name: "intel-arc", typical: INTEL_ARC },
        Self { name: "amd-gcn", typical: AMD_GCN },
        Self { name: "amd-rdna", typical: AMD_RDNA },
        Self { name: "mali", typical: MALI },
        Self { name: "adreno", typical: ADRENO },
        Self { name: "apple", typical: APPLE },
        Self { name: "nvidia-turing", typical: nvidia(7, 40) },
        Self { name: "nvidia-ampere", typical: nvidia(8, 68) },
        Self { name: "nvidia-hopper", typical: nvidia(9, 132) },
        Self { name: "nvidia-blackwell", typical: nvidia(12, 84) },
    ];

    /// The one of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|profile| profile.name == name)
    }

    /// That of a GPU with this vendor and name, and with this major compute capability if its driver is
    /// NVIDIA's own.
    pub fn of(vendor: &str, name: &str, capability: Option<u32>) -> Self {
        let both = format!("{vendor} {name}").to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| both.contains(word));
        let (is_intel, is_amd) = (says(&["intel"]), says(&["amd", "advanced micro devices"]));
        let name = match capability {
            Some(5..=7) => "nvidia-turing",
            Some(8) => "nvidia-ampere",
            Some(9) => "nvidia-hopper",
            Some(10..) => "nvidia-blackwell",
            // AMD's drivers name a device by its instruction set, and Mesa by that or by its chip.
            _ if is_amd && says(&["gfx10", "gfx11", "gfx12", "navi"]) => "amd-rdna",
            _ if is_amd => "amd-gcn",
            _ if is_intel && says(&[" arc", "data center"]) => "intel-arc",
            _ if is_intel && says(&["gen9", "graphics 5", "graphics 6", "plus", " pro "]) => {
                "intel-gen9"
            }
            _ if is_intel => "intel-xe-lp",
            _ if says(&["mali", "immortalis"]) => "mali",
            _ if says(&["adreno", "qualcomm"]) => "adreno",
            _ if says(&["apple"]) => "apple",
            _ => "cautious",
        };
        Self::named(name).unwrap_or(Self::ALL[0])
    }
}
