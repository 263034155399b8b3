//! Scans. A line that one team should not walk alone is reduced in splits, whose totals are scanned
//! and then carried into a second walk: two reads and one write, at any length.

use twinsor_core::DType;
use twinsor_core::dtype::widened;
use twinsor_core::op::Scan;

use super::Plan;
use crate::launch::Team;
use crate::work::{self, Work};

impl Plan {
    /// Adds a scan.
    pub fn scan(&mut self, op: &Scan) {
        let &[outer, length, inner] = &op.input.layout.shape[..] else { return };
        let (lanes, group) = (8, self.traits.group(32));
        // With many lines side by side, a work-item for each reads memory in order already.
        let vectors = if inner >= 16 { 1 } else { length.div_ceil(lanes) };
        let team = Team::covering(vectors, group);

        let tile = team.size * lanes;
        let splits = self.traits.busy_items().div_ceil(team.items(outer * inner));
        let (least, most) = if team.size == 1 { (16, 128) } else { (4, 256) };
        let tiles = length.div_ceil(tile);
        let span = tiles.div_ceil(splits).clamp(least, most).min(tiles) * tile;
        let grid = [outer, length.div_ceil(span), inner];
        let jobs = grid.iter().product();

        let unused = op.output.slot;
        let walk = |plan: &mut Self, totals: Option<&Scan>, only_totals: bool| {
            plan.launch("scan", group, team.items(jobs), |launch| {
                launch
                    .define("LANES", lanes)
                    .define("FOLD", op.fold)
                    .define("DTYPE", op.input.dtype);
                launch.define("OUTPUT", op.output.dtype).define("RESTARTS", op.restarts.is_some());
                launch.shape(&grid).counts([length, span, jobs]).team(team).int(only_totals);
                launch.operand(&op.input).operand(&op.output);
                launch.buffer(totals.map_or(unused, |totals| totals.input.slot));
                launch.buffer(totals.map_or(unused, |totals| totals.output.slot));
                if let Some(restarts) = &op.restarts {
                    let flags = totals.and_then(|totals| totals.restarts.as_ref());
                    launch.define("FLAG", DType::Bool).operand(restarts);
                    launch.buffer(flags.map_or(unused, |flags| flags.slot));
                }
            });
        };
        if grid[1] == 1 {
            return walk(self, None, false);
        }
        let dtype = widened(op.input.dtype);
        let totals = Scan {
            fold: op.fold,
            input: self.temporary(&grid, dtype),
            restarts: op.restarts.as_ref().map(|_| self.temporary(&grid, DType::Bool)),
            output: self.temporary(&grid, dtype),
        };
        walk(self, Some(&totals), true);
        self.scan(&totals);
        walk(self, Some(&totals), false);
    }
}

impl Work for Scan {
    fn work(&self) -> u64 {
        work::over(&self.output, 4 * work::MOVE)
    }
}
