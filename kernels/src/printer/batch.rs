//! Prints the expressions of several maps for `map_batch.cl`.
//!
//! Each different expression gets the functions of a plain map, with its number after their names.
//!
//! | | |
//! |---|---|
//! | `batch_args_t`, `batch_t` | The `fused_args_t` and the `operands_t` of each map |
//! | `FUSED_BUFFERS`, `FUSED_OPERANDS` | As for one map, for a `batch_t` |
//! | `run_maps` | Does a work-item's part of the map whose share it belongs to |

use std::fmt::{self, Write};

use super::Printer;
use crate::kernel::Expression;

pub(super) fn print(expressions: &[Expression], out: &mut String) -> fmt::Result {
    let [mut args, mut operands, mut parameters, mut values, mut calls] = <[String; 5]>::default();
    let mut buffers = 0;
    for (map, expression) in expressions.iter().enumerate() {
        let first_alike = expressions.iter().position(|it| it == expression).unwrap_or(map);
        let suffix = &format!("_{first_alike}");
        let mut printer = Printer::new(expression, suffix, out);
        if first_alike == map {
            printer.types(true)?;
            printer.map_functions()?;
        }
        write!(args, " fused_args{suffix}_t map_{map};")?;
        write!(operands, " operands{suffix}_t map_{map};")?;
        write!(values, " {{(args).map_{map}")?;
        for (pointer, _) in printer.buffers(true) {
            write!(parameters, " , {pointer}name##_{buffers}")?;
            write!(values, ", name##_{buffers}")?;
            buffers += 1;
        }
        write!(values, "}},")?;
        let share = format!("shares[{map}]");
        writeln!(
            calls,
            "    if (has_item({share}, item)) FOR_GRID(number, {share}.grid, item - {share}.first_item) \
             map_vector{suffix}(&batch->map_{map}, grid_vector({share}.grid, number), 0);"
        )?;
    }
    writeln!(out, "#include \"lib/batch.cl\"")?;
    writeln!(out, "typedef struct {{{args} }} batch_args_t;")?;
    writeln!(out, "typedef struct {{{operands} }} batch_t;")?;
    writeln!(out, "#define FUSED_BUFFERS(name){parameters}")?;
    writeln!(out, "#define FUSED_OPERANDS(name, args) {{{values} }}")?;
    let head = "run_maps(const batch_t *batch, const share_t shares[MAPS], position_t item)";
    writeln!(out, "INLINE void {head} {{\n{calls}}}")
}
