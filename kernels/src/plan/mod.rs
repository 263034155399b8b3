//! From an op to its launches: a pure function of the op, the device's traits, and any variant that a tuner chose.
//!
//! No loop in a kernel is left to run for more than a few thousand rounds: longer work is
//! split. That keeps sums accurate, and Mesa's software rasteriser silently ends all loops
//! after 65,535.

mod attention;
mod copies;
mod distances;
mod factor;
mod fft;
mod indexing;
mod map;
mod map_reduce;
mod matmul;
mod max_pool;
mod reduce;
mod rows;
mod scan;
mod scatter_reduce;
mod search_sorted;
mod sort;
mod sparse_product;
mod weighted_gather;

use smallvec::smallvec;
use twinsor_core::dtype::byte_len;
use twinsor_core::expr::{Expr, Node, NodeRule};
use twinsor_core::op::{Fused, Input, Operand, Slot};
use twinsor_core::{DType, Layout, Shape};

pub(crate) use self::matmul::{Tiling, loading};
pub(crate) use self::reduce::vectors_lie_across;
use crate::launch::{Builder, Exchange, Team};
use crate::{Family, Launch, Subgroups, Traits, Variant, VendorPath};

/// The slot of a plan's first scratch buffer. An op's own slots are all lower.
pub const FIRST_SCRATCH: Slot = 64;

/// The most terms that a reduction adds one after another. Its error grows with these.
const MOST_STEPS: usize = 256;

/// The launches that carry out an op, and the memory that they need between them.
///
/// The method for an optional op adds nothing if there is no kernel for it.
#[derive(Clone, Debug)]
pub struct Plan {
    traits: Traits,
    variant: Option<Variant>,
    /// The bytes of each scratch buffer, by slot from [`FIRST_SCRATCH`] on.
    pub scratch: Vec<usize>,
    /// What to run, in order.
    pub launches: Vec<Launch>,
    /// The vendor's path that the launches take, if any.
    pub vendor_path: Option<VendorPath>,
}

impl Plan {
    /// An empty plan for a device.
    pub fn new(traits: Traits) -> Self {
        Self::varied(traits, None)
    }

    /// One that takes `variant` in place of its own choice, where that can do the op on the device.
    pub fn varied(mut traits: Traits, variant: Option<Variant>) -> Self {
        traits.family = variant.and_then(Variant::family).unwrap_or(traits.family);
        Self { traits, variant, scratch: Vec::new(), launches: Vec::new(), vendor_path: None }
    }

    /// Takes `path` if the device has it, and says whether it does.
    fn takes(&mut self, path: VendorPath) -> bool {
        let present = self.traits.vendor_paths.contains(path);
        self.vendor_path = self.vendor_path.or(present.then_some(path));
        present
    }

    /// Takes the path of sub-groups, if they are the device's family.
    fn take_subgroups(&mut self) -> Option<Subgroups> {
        self.traits.shuffles().filter(|_| self.takes(VendorPath::Subgroups))
    }

    /// How the members of `team` pass values to each other.
    fn exchange(&mut self, team: Team, group: usize) -> Exchange {
        let holds_team =
            |it: &Subgroups| team.spacing == 1 && team.size <= it.width && it.width <= group;
        // A family has as few kernels as it can, so teams of one are no special case where others share a kernel.
        match self.traits.shuffles().filter(holds_team) {
            Some(subgroups) if self.takes(VendorPath::Subgroups) => Exchange::Shuffles(subgroups),
            _ if group == 1 || team.size == 1 && self.traits.usable_family() != Family::Tiles => {
                Exchange::None
            }
            _ => Exchange::LocalMemory,
        }
    }

    /// Adds a launch of the kernel `name` over `items` work-items, which `build` describes.
    fn launch(
        &mut self,
        name: &'static str,
        group: usize,
        items: usize,
        build: impl FnOnce(&mut Builder),
    ) {
        let mut builder = Builder::new(name, group, &self.traits);
        build(&mut builder);
        self.launches.push(builder.finish(items));
    }

    /// A contiguous tensor that lives as long as the plan runs.
    fn temporary(&mut self, shape: &[usize], dtype: DType) -> Operand {
        self.scratch.push(byte_len(dtype, shape.iter().product()));
        Operand {
            slot: FIRST_SCRATCH + self.scratch.len() - 1,
            dtype,
            layout: Layout::contiguous(shape),
        }
    }

    /// Whether the rows of `layout` are long and dense, but do not all start a vector of `lanes`. A kernel should then
    /// cut each where its memory is aligned.
    fn realigns(&self, layout: &Layout, lanes: usize) -> bool {
        let last = layout.rank() - 1;
        let is_long =
            !self.traits.is_cpu() && layout.strides[last] == 1 && layout.shape[last] >= 16 * lanes;
        is_long && !moves_as_vectors(&layout.narrow(last, 0, lanes), last, lanes)
    }

    /// The team for each of `jobs` that take `steps` each, and the steps that one team should take.
    /// If `across`, neighbouring jobs read neighbouring memory; otherwise neighbouring steps do.
    /// Long jobs are split until their work-items would keep the device busy `fills` times over.
    fn share(
        &self,
        jobs: usize,
        steps: usize,
        across: bool,
        group: usize,
        fills: usize,
    ) -> (Team, usize) {
        let busy = self.traits.busy_items();
        let mut team = Team::covering(steps.div_ceil(4), self.traits.largest_team(group, across));
        if let Some(Subgroups { width, .. }) = self.traits.shuffles()
            && !across
            && jobs * width >= busy
        {
            team.size = team.size.min(width);
        }
        if across {
            // Memory is read fastest 512 bytes of a line at a time. A small operand gives that up for
            // teams that are large enough to need no second launch.
            let small = jobs * steps <= 1 << 20;
            let preferred = if small {
                (group / steps.div_ceil(16).next_power_of_two()).clamp(2, 32)
            } else {
                32
            };
            let side_by_side = jobs.next_power_of_two().min(preferred).min(group);
            let wanted = (busy * 2).div_ceil(jobs).next_power_of_two();
            team.size = team.size.min(group / side_by_side).min(wanted);
            team.spacing = group / team.size;
        }
        // A second launch pays only if each work-item would otherwise wait for memory many times, and the more
        // so if every compute unit has work already.
        let least = match team.items(jobs) {
            _ if self.traits.is_cpu() => MOST_STEPS,
            items if 4 * items >= busy && !across => 64,
            _ => 32,
        };
        let splits = (fills * busy / team.items(jobs)).max(1);
        let fewest =
            if steps <= least * team.size || self.traits.is_cpu() { least } else { least / 4 };
        (team, steps.div_ceil(splits * team.size).clamp(fewest, MOST_STEPS) * team.size)
    }
}

/// `shape` with `axis` counting vectors of `lanes`.
fn in_vectors(shape: &[usize], axis: usize, lanes: usize) -> Shape {
    let mut shape = Shape::from_slice(shape);
    shape[axis] = shape[axis].div_ceil(lanes);
    shape
}

/// The expression whose only node is `rule`.
pub(crate) fn single_node(rule: NodeRule, dtype: DType, inputs: Vec<Input>) -> Fused {
    let expr = Expr { nodes: vec![Node { rule, dtype }], roots: smallvec![0] };
    Fused { expr, inputs, scalars: Vec::new(), sites: vec![None] }
}

/// `operand` under another layout.
pub(crate) fn viewed(operand: &Operand, layout: Layout) -> Operand {
    Operand { layout, ..*operand }
}

/// Whether each vector of `lanes` along `axis` is whole, dense and aligned.
fn moves_as_vectors(layout: &Layout, axis: usize, lanes: usize) -> bool {
    let aligned = |(other, (size, stride)): (usize, (usize, isize))| match other == axis {
        true => stride == 1 && size.is_multiple_of(lanes),
        false => size == 1 || stride.unsigned_abs().is_multiple_of(lanes),
    };
    layout.offset.is_multiple_of(lanes) && layout.axes().enumerate().all(aligned)
}
