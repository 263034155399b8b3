//! The ways to run an op that a tuner can choose among.

use std::fmt;

use crate::plan::Tiling;
use crate::{Family, Traits};

/// A way to run an op, in place of the planner's own choice. It is right for every op: one that it does not suit is
/// planned as usual. Its name stands in tuning files, and so stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    /// The planner's choice among the kernels of this family.
    Family(Family),
    /// A GEMM, an implicit GEMM or flash attention, with this tiling.
    Gemm(Tiling),
    /// Winograd's algorithm, around such a GEMM.
    Winograd(Tiling),
    /// Dot products, or a direct convolution.
    Direct,
    /// On a CPU, packed panels of so many rows.
    Panels(usize),
    /// Attention as products and a softmax.
    Composed,
}

impl Variant {
    /// Every one.
    pub fn all() -> impl Iterator<Item = Self> {
        let families = [Family::Tiles, Family::Registers, Family::Subgroups].map(Self::Family);
        let tiled = [Self::Gemm, Self::Winograd].into_iter().flat_map(|way| Tiling::ALL.map(way));
        let others =
            [Self::Direct, Self::Panels(4), Self::Panels(6), Self::Panels(12), Self::Composed];
        families.into_iter().chain(tiled).chain(others)
    }

    /// The one of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|variant| variant.to_string() == name)
    }

    /// Whether it is worth a trial on a device with these `traits`.
    pub fn suits(self, traits: &Traits) -> bool {
        match self.family() {
            Some(family) => {
                !traits.is_cpu() && Traits { family, ..*traits }.usable_family() == family
            }
            None => true,
        }
    }

    pub(crate) fn tiling(self) -> Option<Tiling> {
        match self {
            Self::Gemm(tiling) | Self::Winograd(tiling) => Some(tiling),
            Self::Family(_) | Self::Direct | Self::Panels(_) | Self::Composed => None,
        }
    }

    pub(crate) fn family(self) -> Option<Family> {
        if let Self::Family(family) = self {
            Some(family)
        } else {
            self.tiling().map(|it| it.family)
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Family(Family::Tiles) => f.write_str("tiles"),
            Self::Family(Family::Registers) => f.write_str("registers"),
            Self::Family(Family::Subgroups) => f.write_str("subgroups"),
            Self::Gemm(tiling) => tiling.fmt(f),
            Self::Winograd(tiling) => write!(f, "winograd-{tiling}"),
            Self::Direct => f.write_str("direct"),
            Self::Panels(rows) => write!(f, "panels-{rows}"),
            Self::Composed => f.write_str("composed"),
        }
    }
}
