//! Quantized weights: their values, and their product with a few rows.

use twinsor_core::DType;
use twinsor_core::blocks::PIECE;
use twinsor_core::op::{Dequantize, PackedRows, QuantizedMatmul};

use super::{Epilogue, LONGEST_SUM};
use crate::launch::{Builder, Team};
use crate::plan::Plan;
use crate::work::{self, Work};

/// The rows of weights that a team multiplies.
const LANES: usize = 4;
/// The most pieces that one work-item takes.
const MOST_PIECES: usize = LONGEST_SUM / PIECE;

impl Plan {
    /// Adds a dequantization, unless its rows are too long.
    pub fn dequantize(&mut self, op: &Dequantize) {
        let (rows, pieces) = (op.output.layout.shape[0], op.weight.packing.columns / PIECE);
        let group = self.traits.group(0);
        let team = Team::covering(pieces.div_ceil(2), group);
        if pieces > 2 * MOST_PIECES * team.size {
            return;
        }
        let lanes = self.traits.lanes().clamp(128 / op.output.dtype.bits(), PIECE);
        self.launch("dequantize", group, team.items(rows), |launch| {
            launch.define("DTYPE", op.output.dtype).define("LANES", lanes);
            pass_packed(launch.counts([rows]).team(team), &op.weight);
            launch.buffer(op.output.slot).reaches(op.output.layout.numel());
        });
    }

    /// Adds a product with quantized weights, unless its sums are too long.
    pub fn quantized_matmul(&mut self, op: &QuantizedMatmul) {
        let (rows, columns) = (op.output.layout.shape[0], op.output.layout.shape[1]);
        let (traits, pieces) = (self.traits, op.terms() / PIECE);
        // Each row takes 16 registers for its values.
        let most_rows = match traits.registers {
            _ if traits.is_cpu() => 4,
            ..96 => 1,
            96..250 => 2,
            250.. => 4,
        };
        let team_rows = rows.next_power_of_two().min(most_rows);
        let jobs = rows.div_ceil(team_rows) * columns.div_ceil(LANES);
        let group = traits.group(4 * team_rows * LANES).min(128);
        let scheme = op.weight.packing.scheme();
        let is_roomy = !traits.is_cpu() && traits.is_roomy() && team_rows == 1;
        let run = if is_roomy && scheme.low_bits < 8 { 2 } else { 1 };
        let wanted = traits.busy_items().div_ceil(jobs).max(32);
        let mut team =
            Team::covering(wanted.min(pieces.div_ceil(2)), traits.largest_team(group, false));
        if let Some(subgroups) =
            traits.shuffles().filter(|it| jobs * it.width >= traits.busy_items() / 4)
        {
            team.size = team.size.min(subgroups.width);
        }
        // A CPU's work-item keeps a sum for each weight of a piece.
        if pieces > MOST_PIECES * if traits.is_cpu() { 2 } else { team.size } {
            return;
        }
        let exchange = self.exchange(team, group);
        self.launch("quantized_dots", group, team.items(jobs), |launch| {
            launch.define("INPUT", op.input.dtype).define("ROWS", team_rows).define("LANES", LANES);
            if is_roomy {
                // Few registers let more warps wait for memory. Minima, high bits and tables need more.
                let is_plain = scheme.high_bits == 0 && !scheme.is_nonlinear;
                launch.registers(match (is_plain, scheme.has_minimum) {
                    (true, false) => 72,
                    (true, true) => 88,
                    (false, _) => 96,
                });
            }
            launch.define("IS_F16", op.input.dtype == DType::F16);
            launch.define("RUN", run);
            launch.counts([rows, columns, op.input.layout.offset]).team(team).exchange(exchange);
            pass_packed(
                launch.buffer(op.input.slot).reaches(op.input.layout.span().end),
                &op.weight,
            );
            Epilogue::new(&op.epilogue, op.outputs()).pass_to(launch);
        });
    }
}

/// Adds the words, their `packed_t`, and what `lib/blocks.cl` needs.
fn pass_packed(launch: &mut Builder, PackedRows { words, packing }: &PackedRows) {
    let (scheme, planes) = (packing.scheme(), packing.planes());
    launch.define("LOW_BITS", scheme.low_bits).define("HIGH_BITS", scheme.high_bits);
    launch.define("ZERO_POINT", scheme.zero_point).define("NONLINEAR", scheme.is_nonlinear);
    launch.define("SCALE_GROUP", scheme.group).define("MULTIPLIER_BITS", scheme.multiplier_bits);
    launch.define("HAS_MINIMUM", scheme.has_minimum).define("SUM", DType::F32);
    launch.buffer(words.slot).reaches(words.layout.span().end);
    launch.counts([
        words.layout.offset,
        planes.end,
        planes.high,
        planes.multipliers,
        planes.factors,
    ]);
    launch.counts([packing.columns / PIECE]);
}

impl Work for Dequantize {
    fn work(&self) -> u64 {
        work::over(&self.output, work::MOVE)
    }
}

impl Work for QuantizedMatmul {
    fn work(&self) -> u64 {
        // Unpacking a weight takes several instructions.
        work::product(&self.output, 8 * self.terms(), &self.epilogue)
    }
}
