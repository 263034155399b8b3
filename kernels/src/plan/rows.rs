//! Softmax and normalisation, for rows that one team can take. Longer ones, and softmax along an
//! outer axis, are left to the core's composition, which spreads them over the whole device.

use twinsor_core::op::{Normalize, Operand, Softmax};

use super::{MOST_STEPS, Plan, viewed};
use crate::launch::{Builder, Team};
use crate::work::{self, Work};

/// The longest row for one CPU core: it stays in the cache between passes.
const LONGEST_CPU_ROW: usize = 1 << 16;

impl Plan {
    /// Adds a softmax, if there is a kernel for it.
    pub fn softmax(&mut self, op: &Softmax) {
        if op.input.layout.shape[2] == 1 {
            let input = viewed(&op.input, op.input.layout.select(2, 0));
            self.rows("softmax", &input, &op.output, |launch| {
                launch.define("LOGARITHM", op.log);
            });
        }
    }

    /// Adds a normalisation, if there is a kernel for it.
    pub fn normalize(&mut self, op: &Normalize) {
        self.rows("normalize_rows", &op.input, &op.output, |launch| {
            launch.define("CENTRE", op.centre);
            launch.define("WEIGHT", op.weight.is_some()).define("BIAS", op.bias.is_some());
            for operand in op.weight.iter().chain(&op.bias) {
                launch.operand(operand);
            }
            launch.number(op.eps);
        });
    }

    fn rows(
        &mut self,
        name: &'static str,
        input: &Operand,
        output: &Operand,
        build: impl FnOnce(&mut Builder),
    ) {
        let &[rows, length] = &input.layout.shape[..] else { return };
        let (group, is_narrow) =
            (self.traits.group(8), input.dtype.bits() == 16 && length.is_multiple_of(8));
        let (lanes, largest) = (
            self.traits.lanes().max(if is_narrow { 8 } else { 1 }),
            self.traits.largest_team(group, false),
        );
        let vectors = length.div_ceil(lanes);
        let in_registers = if self.traits.is_cpu() {
            (length <= LONGEST_CPU_ROW).then_some(0)
        } else {
            // Small teams would not have the registers for much, so they read a longer row again in each pass.
            let shares =
                [8, 16, 32, 64].into_iter().filter(|&elements| elements <= 32 || largest == group);
            let streamed = (largest < group && vectors <= MOST_STEPS * largest).then_some(0);
            // While the rows keep the device busy, a larger share means fewer rounds of exchange.
            let least = if rows * length >= 64 * self.traits.busy_items() && length >= 512 {
                32
            } else {
                8
            };
            let mut fitting =
                shares.filter(|&elements| elements >= least).map(|elements| elements / lanes);
            fitting.find(|share| vectors <= share * largest).or(streamed)
        };
        let Some(in_registers) = in_registers else { return };
        let team = Team::covering(vectors.div_ceil(in_registers.max(1)), largest);
        let exchange = self.exchange(team, group);
        self.launch(name, group, team.items(rows), |launch| {
            launch
                .define("LANES", lanes)
                .define("IN_REGISTERS", in_registers)
                .define("DTYPE", input.dtype)
                .exchange(exchange);
            build(launch.counts([rows, length]).team(team).operand(input).buffer(output.slot));
        });
    }
}

impl Work for Softmax {
    fn work(&self) -> u64 {
        work::over(&self.output, 4 * work::MOVE)
    }
}

impl Work for Normalize {
    fn work(&self) -> u64 {
        work::over(&self.output, 4 * work::MOVE)
    }
}
