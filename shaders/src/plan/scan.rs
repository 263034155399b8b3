//! Scans. A long lane is cut into splits: their totals are scanned, and then each split from the
//! total of those before it. That reads every element twice, at any length.

use twinsor_core::dtype::widened;
use twinsor_core::op::{Fold, Scan};
use twinsor_core::{DType, Layout, Result};

use super::{GROUP, Sharing};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{Backing, View};
use crate::{Plan, Target};

const SCAN: Kernel = kernel!("scan": "scan");

/// The most vectors that are folded one after another, which bounds the error of a float sum.
const MOST_STEPS: usize = 64;

/// Plans a [`Scan`].
pub fn scan(op: &Scan, target: &Target) -> Result<Plan> {
    let lanes_last = |view: View| view.with_layout(|layout| layout.transpose(1, 2));
    let input = lanes_last(View::read("input", &op.input));
    let restarts = match &op.restarts {
        Some(restarts) => lanes_last(View::read("restarts", restarts)),
        None => input.absent("restarts", DType::Bool),
    };
    let output = lanes_last(View::written("output", &op.output));
    Planner::run(target, |planner| planner.scan(op.fold, [input, restarts, output]))
}

/// Each step of a whole group waits for memory and for many barriers, so a device with room takes more splits than it would
/// for a reduction.
fn share(lanes: usize, vectors: usize, teams: [usize; 2], target: &Target) -> Sharing {
    /// So many steps take as long as the two more launches that splits need.
    const FEW_STEPS: usize = 8;
    let sharing = Sharing::new(lanes, vectors, teams, MOST_STEPS, target);
    let room = target.invocations / GROUP / lanes;
    let steps = vectors.div_ceil(GROUP * room.max(1)).max(2);
    let pays = if sharing.splits > 1 {
        steps < sharing.steps
    } else {
        FEW_STEPS + 4 * steps < sharing.steps
    };
    if sharing.team < GROUP || !pays {
        return sharing;
    }
    Sharing { team: GROUP, steps, splits: vectors.div_ceil(GROUP * steps) }
}

impl Planner<'_> {
    /// `views` are the input, the restarts and the output, as `[outer, inner, length]`.
    pub(super) fn scan(&mut self, fold: Fold, views: [View; 3]) -> Result<()> {
        let [input, restarts, output] = &views;
        let (shape, dtype) = (&input.layout.shape, widened(input.dtype));
        let mut tiling = Tiling::new(shape);
        tiling.bind(&views, 0..2, self.target);
        tiling.bind(&views, 0..3, self.target);
        tiling.limit_work(0..3, 8, self.target);

        // Lanes that lie side by side are read together best by an invocation each.
        let teams = if shape[1] >= 16 { [1, 1] } else { [8, GROUP] };
        let vectors = tiling.tile[2].div_ceil(4);
        let sharing = share(tiling.elements(0..2), vectors, teams, self.target);
        let splits = sharing.splits * tiling.count(2..3);

        let mut pass = |planner: &mut Self, output: &View, of_splits: [View; 3]| {
            // The kernel finds its own split in these, so pieces must not move along that axis.
            let fixed = of_splits.map(|view| View {
                reach: splits as isize - 1,
                ..view.with_layout(|layout| layout.select(2, 0).insert(2, 1, 0))
            });
            tiling.bind(&fixed, 0..2, planner.target);
            let all = [&[input.clone(), restarts.clone(), output.clone()], &fixed[..]].concat();
            tiling.pieces().try_for_each(|piece| {
                let mut views = piece.of(&all);
                for view in &mut views[3..] {
                    (view.layout.shape[2], view.layout.strides[2]) = (1, 1);
                }
                planner.launch(Draft {
                    fold: Some(fold),
                    arguments: &[
                        ("team", sharing.team),
                        ("steps", sharing.steps),
                        ("first_split", tiling.number(&piece, 2..3) * sharing.splits),
                    ],
                    groups: sharing.groups(piece.shape[0] * piece.shape[1]),
                    ..Draft::new(SCAN, dtype, &piece.shape, &views)
                })
            })
        };
        let partial_shape = [shape[0], shape[1], splits];
        let none = |name, dtype| {
            View::new(name, Backing::Absent, dtype, Layout::contiguous(&partial_shape))
        };
        let [no_totals, no_flags] = [none("totals", dtype), none("restarted", DType::I32)];
        let mut carries = none("carries", dtype);
        if splits > 1 {
            let totals = self.scratch("totals", dtype, &partial_shape);
            let flags = match restarts.backing {
                Backing::Absent => no_flags.clone(),
                _ => self.scratch("restarted", DType::I32, &partial_shape),
            };
            let scanned = self.scratch("output", dtype, &partial_shape);
            let next = [totals.reading("input"), flags.reading("restarts"), scanned.clone()];
            pass(self, &output.absent("output", dtype), [carries, totals, flags])?;
            self.scan(fold, next)?;
            carries = scanned.reading("carries");
        }
        pass(self, output, [carries, no_totals, no_flags])
    }
}
