//! Prints an expression with folds as the types and functions that `map_reduce.cl` calls.
//!
//! | | |
//! |---|---|
//! | `row_t` | The nodes that are the same all along a row: one value each, or one for each lane if those are rows |
//! | `partials_t` | What each lane has gathered for each fold |
//! | `begin_row` | Finds the nodes that need no fold, and empties the partial results |
//! | `load_inputs` | Loads what a pass needs, unless that is in registers from an earlier one |
//! | `accumulate` | Adds the first `count` lanes to the partial results of a pass |
//! | `end_pass` | Folds those across the team, and finds the nodes that waited for them |
//! | `store_elements`, `store_row` | Store the outputs that have every element, and the others |

use std::fmt::{self, Write};

use twinsor_core::dtype::widened;
use twinsor_core::expr::{Fold, NodeId};
use twinsor_core::op::Passes;

use super::{Port, Printer};

pub(super) fn print(mut printer: Printer<'_>, passes: &Passes) -> fmt::Result {
    writeln!(printer.out, "#include \"lib/rows.cl\"")?;
    printer.row_types(passes)?;
    printer.team_folds()?;
    printer.begin_row(passes)?;
    printer.load_pass_inputs(passes)?;
    printer.accumulate(passes)?;
    printer.end_pass(passes)?;
    printer.store_elements(passes)?;
    printer.store_row(passes)
}

impl Printer<'_> {
    /// The outputs that are `per_row`, or those that are not.
    fn outputs_that_are(&self, per_row: bool, passes: &Passes) -> Vec<Port> {
        self.outputs().filter(|output| passes.per_row_outputs()[output.number] == per_row).collect()
    }

    /// Each fold of `pass`, with its kind and its terms.
    fn folds_of(&self, pass: usize, passes: &Passes) -> Vec<(NodeId, Fold, NodeId)> {
        self.expr.folds().filter(|fold| passes.folds_of(pass).any(|id| id == fold.0)).collect()
    }

    /// The function that combines two terms of the fold `id`, and the value that changes nothing.
    fn monoid(&self, fold: Fold, id: NodeId) -> (String, String) {
        let arith = widened(self.expr.dtype(id));
        let (function, identity) = match fold {
            Fold::Sum => ("add", "0".into()),
            Fold::Prod => ("mul", "1".into()),
            Fold::Max => ("max", format!("lowest_{arith}")),
            Fold::Min => ("min", format!("highest_{arith}")),
        };
        (format!("{function}_{arith}"), identity)
    }

    fn row_types(&mut self, passes: &Passes) -> fmt::Result {
        write!(self.out, "typedef struct {{")?;
        for id in (0..=passes.folding()).flat_map(|ended| passes.known_after(ended)) {
            write!(self.out, " VALUE({}) v{id}[ROW_LANES];", self.dtype(id))?;
        }
        write!(self.out, " }} row_t;\ntypedef struct {{")?;
        for (id, ..) in self.expr.folds() {
            write!(self.out, " VALUE({}) v{id}[LANES];", self.dtype(id))?;
        }
        writeln!(self.out, " }} partials_t;")
    }

    fn team_folds(&mut self) -> fmt::Result {
        let mut known = Vec::new();
        for (id, fold, _) in self.expr.folds() {
            let (combine, _) = self.monoid(fold, id);
            if !known.contains(&combine) {
                writeln!(self.out, "#define TEAM_FOLD team_{combine}\n#define COMBINE {combine}")?;
                writeln!(self.out, "#define V {}", self.dtype(id))?;
                writeln!(self.out, "#include \"lib/team_fold.cl\"")?;
                known.push(combine);
            }
        }
        Ok(())
    }

    /// Declares the per-row node `id` for one lane, from the row.
    fn recall(&mut self, id: NodeId) -> fmt::Result {
        let dtype = self.dtype(id);
        writeln!(self.out, "        const VALUE({dtype}) v{id} = row->v{id}[lane * ACROSS];")
    }

    /// Finds the per-row nodes that are known once so many passes have `ended`.
    fn extend_row(&mut self, ended: usize, passes: &Passes) -> fmt::Result {
        writeln!(self.out, "    FOR_ROW_LANES(lane) {{")?;
        let mut earlier = (0..ended).flat_map(|earlier| passes.known_after(earlier));
        earlier.try_for_each(|id| self.recall(id))?;
        for id in passes.known_after(ended) {
            self.compute(id)?;
            writeln!(self.out, "        row->v{id}[lane] = v{id};")?;
        }
        writeln!(self.out, "    }}")
    }

    /// Declares the nodes that `pass` needs, for one lane.
    fn compute_pass(&mut self, pass: usize, passes: &Passes) -> fmt::Result {
        passes.needed_in(pass).try_for_each(|id| match passes.is_per_row(id) {
            true => self.recall(id),
            false => self.compute(id),
        })
    }

    fn begin_row(&mut self, passes: &Passes) -> fmt::Result {
        let parameters = "vector_t vector, row_t *row, partials_t *partials";
        self.open("void", "begin_row", parameters)?;
        writeln!(self.out, "    inputs_t inputs[1];")?;
        for input in self.inputs().filter(|input| passes.is_per_row(input.node)) {
            writeln!(self.out, "    {}", self.load(input))?;
        }
        self.extend_row(0, passes)?;
        for (id, fold, _) in self.expr.folds() {
            let (_, identity) = self.monoid(fold, id);
            writeln!(self.out, "    FOR_LANES(lane) partials->v{id}[lane] = {identity};")?;
        }
        writeln!(self.out, "}}")
    }

    fn load_pass_inputs(&mut self, passes: &Passes) -> fmt::Result {
        let parameters = "vector_t vector, inputs_t *inputs";
        self.open("void", "load_inputs", &format!("int pass, {parameters}"))?;
        for input in self.inputs().filter(|input| !passes.is_per_row(input.node)) {
            let all = passes.needing(input.node).fold(0, |all: u32, pass| all | 1 << pass);
            let (first, load) = (all & all.wrapping_neg(), self.load(input));
            writeln!(self.out, "    if ((IN_REGISTERS ? {first} : {all}) >> pass & 1) {load}")?;
        }
        writeln!(self.out, "}}")
    }

    fn accumulate(&mut self, passes: &Passes) -> fmt::Result {
        let parameters =
            "const inputs_t *inputs, const row_t *row, int count, partials_t *partials";
        self.open("void", "accumulate", &format!("int pass, {parameters}"))?;
        for pass in 0..passes.folding() {
            writeln!(self.out, "    if (pass == {pass}) FOR_LANES(lane) {{")?;
            self.compute_pass(pass, passes)?;
            for (id, fold, terms) in self.folds_of(pass, passes) {
                let (combine, identity) = self.monoid(fold, id);
                let partial = format!("partials->v{id}[lane]");
                let term = format!("lane < count ? v{terms} : {identity}");
                writeln!(self.out, "        {partial} = {combine}({partial}, {term});")?;
            }
            writeln!(self.out, "    }}")?;
        }
        writeln!(self.out, "}}")
    }

    fn end_pass(&mut self, passes: &Passes) -> fmt::Result {
        let parameters = "team_t team, __local ulong *exchange, partials_t *partials, row_t *row";
        self.open("void", "end_pass", &format!("int pass, {parameters}"))?;
        for pass in 0..passes.folding() {
            writeln!(self.out, "  if (pass == {pass}) {{")?;
            for (id, fold, _) in self.folds_of(pass, passes) {
                let ((combine, _), lanes) = (self.monoid(fold, id), format!("partials->v{id}"));
                let pair = format!("{combine}({lanes}[lane], {lanes}[lane + reach])");
                writeln!(
                    self.out,
                    "    if (!ACROSS) FOR_LANE_PAIRS(lane, reach) {lanes}[lane] = {pair};"
                )?;
                let shared = format!("(__local VALUE({}) *)exchange", self.dtype(id));
                let all = format!("team_{combine}({lanes}[lane], team, {shared})");
                writeln!(
                    self.out,
                    "    UNROLL_FOR(lane, GROUP > 1 ? ROW_LANES : 0) {lanes}[lane] = {all};"
                )?;
            }
            self.extend_row(pass + 1, passes)?;
            writeln!(self.out, "  }}")?;
        }
        writeln!(self.out, "}}")
    }

    fn store_elements(&mut self, passes: &Passes) -> fmt::Result {
        let parameters = "vector_t vector, const inputs_t *inputs, const row_t *row";
        self.open("void", "store_elements", parameters)?;
        let outputs = self.outputs_that_are(false, passes);
        self.store(&outputs, "FOR_LANES", |printer| printer.compute_pass(passes.folding(), passes))
    }

    fn store_row(&mut self, passes: &Passes) -> fmt::Result {
        self.open("void", "store_row", "vector_t vector, const row_t *row")?;
        let outputs = self.outputs_that_are(true, passes);
        let mut roots: Vec<_> = outputs.iter().map(|output| output.node).collect();
        roots.sort_unstable();
        roots.dedup();
        self.store(&outputs, "FOR_ROW_LANES", |printer| {
            roots.into_iter().try_for_each(|root| printer.recall(root))
        })
    }
}
