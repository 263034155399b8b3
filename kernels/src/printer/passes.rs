//! Prints an expression with folds as the types and functions that `map_reduce.cl` asks for.
//!
//! | | |
//! |---|---|
//! | `inputs_t` | One vector of each input that differs along a row |
//! | `row_t` | The nodes that do not: one value each, or one for each lane if those are rows |
//! | `partials_t` | What each lane has gathered for each fold |
//! | `begin_row` | Finds the nodes that need no fold, and empties the partial results |
//! | `load_inputs` | Loads what a pass needs, unless that is in registers from an earlier one |
//! | `accumulate` | Adds the first `count` lanes to the partial results of a pass |
//! | `end_pass` | Folds those across the team, and finds the nodes that waited for them |
//! | `store_elements`, `store_row` | Store the outputs that have every element, and the others |

use std::fmt::{self, Write};

use twinsor_core::dtype::widened;
use twinsor_core::expr::{Expr, Fold, NodeId, NodeRule};
use twinsor_core::op::Passes;

use super::{token, value};
use crate::kernel::Load;

const OPERANDS: &str = "const operands_t *operands";
const VECTOR: &str = "place_t place, int axis, int count";

struct Printer<'a> {
    expr: &'a Expr,
    loads: &'a [Load],
    passes: &'a Passes,
    out: &'a mut String,
}

pub(super) fn print(expr: &Expr, loads: &[Load], passes: &Passes, out: &mut String) -> fmt::Result {
    let mut printer = Printer { expr, loads, passes, out };
    printer.types()?;
    printer.team_folds()?;
    printer.begin_row()?;
    printer.load_inputs()?;
    printer.accumulate()?;
    printer.end_pass()?;
    printer.store_elements()?;
    printer.store_row()
}

impl<'a> Printer<'a> {
    fn dtype(&self, id: NodeId) -> &'static str {
        token(self.expr.dtype(id))
    }

    /// The node and the number of each input that is `per_row`, or of each that is not.
    fn inputs(&self, per_row: bool) -> impl Iterator<Item = (NodeId, u8)> + use<'a> {
        let passes = self.passes;
        (0..).zip(&self.expr.nodes).filter_map(move |(id, node)| {
            let NodeRule::Input(number) = node.rule else { return None };
            (passes.is_per_row(id) == per_row).then_some((id, number))
        })
    }

    /// The number and the root of each output that is `per_row`, or of each that is not.
    fn outputs(&self, per_row: bool) -> impl Iterator<Item = (usize, NodeId)> + use<'a> {
        let kinds = self.passes.per_row_outputs();
        self.expr.roots.iter().copied().enumerate().filter(move |it| kinds[it.0] == per_row)
    }

    fn folds_of(&self, pass: usize) -> impl Iterator<Item = (NodeId, Fold, NodeId)> + use<'a> {
        let passes = self.passes;
        self.expr.folds().filter(move |fold| passes.folds_of(pass).any(|id| id == fold.0))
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

    fn types(&mut self) -> fmt::Result {
        write!(self.out, "\n#include \"lib/rows.cl\"\ntypedef struct {{")?;
        for (id, number) in self.inputs(false) {
            write!(self.out, " STORED({}) in_{number}[LANES];", self.dtype(id))?;
        }
        write!(self.out, " char never_empty; }} inputs_t;\ntypedef struct {{")?;
        for id in (0..=self.passes.folding()).flat_map(|ended| self.passes.known_after(ended)) {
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
                writeln!(self.out, "#define V VALUE({})", self.dtype(id))?;
                writeln!(self.out, "#include \"lib/team_fold.cl\"")?;
                writeln!(self.out, "#undef TEAM_FOLD\n#undef COMBINE\n#undef V")?;
                known.push(combine);
            }
        }
        Ok(())
    }

    /// The statement that loads a vector of input `number`, whose node is `id`, into `lanes`.
    fn load(&self, id: NodeId, number: u8, lanes: &str) -> String {
        let (dtype, layout) = (self.dtype(id), format!("operands->input_layout_{number}"));
        let arguments =
            format!("{dtype}, {lanes}, operands->input_{number}, address_of(place, {layout})");
        match self.loads[usize::from(number)] {
            Load::Position => {
                format!("POSITION_RUN({arguments}, stride_along({layout}, axis), count)")
            }
            Load::Any => format!("LOAD_RUN({arguments}, stride_along({layout}, axis), count)"),
            Load::Dense => format!("LOAD_DENSE({arguments})"),
            Load::Repeated => format!("LOAD_RUN({arguments}, 0, count)"),
        }
    }

    /// Declares the node `id` for one lane, from the nodes before it.
    fn compute(&mut self, id: NodeId, inputs: &str) -> fmt::Result {
        let (node, dtype) = (&self.expr.nodes[usize::from(id)], self.dtype(id));
        let value = match node.rule {
            NodeRule::Input(number) => format!("UNPACK({dtype}, {inputs}in_{number}[lane])"),
            NodeRule::Scalar(number) => format!("operands->scalar_{number}"),
            NodeRule::Fold(..) => format!("NARROW({dtype}, partials->v{id}[lane])"),
            _ => value(self.expr, node),
        };
        writeln!(self.out, "        const VALUE({dtype}) v{id} = {value};")
    }

    /// Declares the per-row node `id` for one lane, from the row.
    fn recall(&mut self, id: NodeId) -> fmt::Result {
        writeln!(
            self.out,
            "        const VALUE({}) v{id} = row->v{id}[lane * ACROSS];",
            self.dtype(id)
        )
    }

    /// Finds the per-row nodes that are known once so many passes have `ended`.
    fn extend_row(&mut self, ended: usize) -> fmt::Result {
        let passes = self.passes;
        writeln!(self.out, "    FOR_ROW_LANES {{")?;
        (0..ended)
            .flat_map(|earlier| passes.known_after(earlier))
            .try_for_each(|id| self.recall(id))?;
        for id in passes.known_after(ended) {
            self.compute(id, "")?;
            writeln!(self.out, "        row->v{id}[lane] = v{id};")?;
        }
        writeln!(self.out, "    }}")
    }

    /// Opens a loop over the lanes, with the nodes that `pass` needs.
    fn open_lanes(&mut self, pass: usize) -> fmt::Result {
        let passes = self.passes;
        writeln!(self.out, "FOR_LANES {{")?;
        passes.needed_in(pass).try_for_each(|id| match passes.is_per_row(id) {
            true => self.recall(id),
            false => self.compute(id, "inputs->"),
        })
    }

    fn begin_row(&mut self) -> fmt::Result {
        writeln!(
            self.out,
            "INLINE void begin_row({OPERANDS}, {VECTOR}, row_t *row, partials_t *partials) {{"
        )?;
        for (id, number) in self.inputs(true) {
            writeln!(self.out, "    STORED({}) in_{number}[LANES];", self.dtype(id))?;
            writeln!(self.out, "    {}", self.load(id, number, &format!("in_{number}")))?;
        }
        self.extend_row(0)?;
        for (id, fold, _) in self.expr.folds() {
            writeln!(
                self.out,
                "    FOR_LANES partials->v{id}[lane] = {};",
                self.monoid(fold, id).1
            )?;
        }
        writeln!(self.out, "}}")
    }

    fn load_inputs(&mut self) -> fmt::Result {
        writeln!(
            self.out,
            "INLINE void load_inputs(int pass, {OPERANDS}, {VECTOR}, inputs_t *inputs) {{"
        )?;
        for (id, number) in self.inputs(false) {
            let passes = self.passes.needing(id).fold(0, |passes: u32, pass| passes | 1 << pass);
            let first = passes & passes.wrapping_neg();
            let load = self.load(id, number, &format!("inputs->in_{number}"));
            writeln!(self.out, "    if ((IN_REGISTERS ? {first} : {passes}) >> pass & 1) {load}")?;
        }
        writeln!(self.out, "}}")
    }

    fn accumulate(&mut self) -> fmt::Result {
        writeln!(
            self.out,
            "INLINE void accumulate(int pass, {OPERANDS}, const inputs_t *inputs, const row_t *row, \
             int count, partials_t *partials) {{"
        )?;
        for pass in 0..self.passes.folding() {
            write!(self.out, "    if (pass == {pass}) ")?;
            self.open_lanes(pass)?;
            for (id, fold, terms) in self.folds_of(pass) {
                let ((combine, identity), partial) =
                    (self.monoid(fold, id), format!("partials->v{id}[lane]"));
                writeln!(
                    self.out,
                    "        {partial} = {combine}({partial}, lane < count ? v{terms} : {identity});"
                )?;
            }
            writeln!(self.out, "    }}")?;
        }
        writeln!(self.out, "}}")
    }

    fn end_pass(&mut self) -> fmt::Result {
        writeln!(
            self.out,
            "INLINE void end_pass(int pass, {OPERANDS}, team_t team, __local ulong *exchange, \
             partials_t *partials, row_t *row) {{"
        )?;
        for pass in 0..self.passes.folding() {
            writeln!(self.out, "  if (pass == {pass}) {{")?;
            for (id, fold, _) in self.folds_of(pass) {
                let (combine, _) = self.monoid(fold, id);
                writeln!(self.out, "    team_{combine}(partials->v{id}, team, exchange);")?;
            }
            self.extend_row(pass + 1)?;
            writeln!(self.out, "  }}")?;
        }
        writeln!(self.out, "}}")
    }

    /// Stores `count` of the lanes `out_N` in each output that is `per_row`, or in each that is not.
    /// `compute` opens a loop over the lanes in which their roots are declared.
    fn store(
        &mut self,
        per_row: bool,
        count: &str,
        compute: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        for (number, root) in self.outputs(per_row) {
            writeln!(self.out, "    STORED({}) out_{number}[LANES];", self.dtype(root))?;
        }
        write!(self.out, "    ")?;
        compute(self)?;
        for (number, root) in self.outputs(per_row) {
            writeln!(
                self.out,
                "        out_{number}[lane] = PACK({}, v{root});",
                self.dtype(root)
            )?;
        }
        writeln!(self.out, "    }}")?;
        for (number, root) in self.outputs(per_row) {
            let layout = format!("operands->output_layout_{number}");
            writeln!(
                self.out,
                "    STORE_RUN({}, out_{number}, operands->output_{number}, address_of(place, {layout}), \
                 stride_along({layout}, axis), {count})",
                self.dtype(root)
            )?;
        }
        writeln!(self.out, "}}")
    }

    fn store_elements(&mut self) -> fmt::Result {
        writeln!(
            self.out,
            "INLINE void store_elements({OPERANDS}, {VECTOR}, const inputs_t *inputs, const row_t *row) {{"
        )?;
        self.store(false, "count", |printer| printer.open_lanes(printer.passes.folding()))
    }

    fn store_row(&mut self) -> fmt::Result {
        writeln!(self.out, "INLINE void store_row({OPERANDS}, {VECTOR}, const row_t *row) {{")?;
        let mut roots: Vec<_> = self.outputs(true).map(|(_, root)| root).collect();
        roots.sort_unstable();
        roots.dedup();
        self.store(true, "(ACROSS ? count : 1)", |printer| {
            writeln!(printer.out, "FOR_ROW_LANES {{")?;
            roots.into_iter().try_for_each(|root| printer.recall(root))
        })
    }
}
