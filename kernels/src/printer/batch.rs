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
        if first_alike == map {
            let alike = (map..expressions.len()).filter(|&other| expressions[other] == *expression);
            run_alike(suffix, alike, &mut calls)?;
        }
    }
    writeln!(out, "#include \"lib/batch.cl\"")?;
    writeln!(out, "typedef struct {{{args} }} batch_args_t;")?;
    writeln!(out, "typedef struct {{{operands} }} batch_t;")?;
    writeln!(out, "#define FUSED_BUFFERS(name){parameters}")?;
    writeln!(out, "#define FUSED_OPERANDS(name, args) {{{values} }}")?;
    let head = "run_maps(const batch_t *batch, const share_t shares[MAPS], position_t item)";
    writeln!(out, "INLINE void {head} {{\n{calls}}}")
}

/// The block that runs whichever of the `maps` of one expression has the work-item. They share its code,
/// which a driver would otherwise compile once for each.
fn run_alike(suffix: &str, maps: impl Iterator<Item = usize>, out: &mut String) -> fmt::Result {
    writeln!(
        out,
        "    {{\n        operands{suffix}_t operands;\n        share_t share = NO_SHARE;"
    )?;
    for (number, map) in maps.enumerate() {
        let (otherwise, own) = (if number > 0 { "else " } else { "" }, format!("shares[{map}]"));
        let taken = format!("operands = batch->map_{map}; share = {own};");
        writeln!(out, "        {otherwise}if (has_item({own}, item)) {{ {taken} }}")?;
    }
    writeln!(out, "        FOR_GRID(number, share.grid, item - share.first_item) {{")?;
    writeln!(
        out,
        "            map_vector{suffix}(&operands, grid_vector(share.grid, number), 0);"
    )?;
    writeln!(out, "        }}\n    }}")
}
