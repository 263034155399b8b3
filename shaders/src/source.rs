//! The source that follows from a [`Shader`]: its files, and the declarations that they need.

use std::ops::Range;

use twinsor_core::Arith;
use twinsor_core::expr::Expr;
use twinsor_core::op::Passes;

use crate::Dialect;
use crate::link::{Module, wgsl};
use crate::print::{self, Numbering};
use crate::shader::{Alignment, Name, Packing, Port, Route, Shader, Template};

/// Adds an expression with folds, a function for each of its passes, and one for each kind of fold.
fn add_passes(expr: &Expr, passes: &Passes, module: &mut Module) {
    module.add(&print::passes::expression(expr, passes), &[]);
    for pass in 0..passes.folding() {
        module.add(wgsl!("kernels/fold_pass"), &[("STAGE", &pass.to_string())]);
    }
    for (id, fold, _) in expr.folds() {
        let (function, value) = (print::binary_name(fold.function()), Arith::of(expr.dtype(id)));
        let words = [("FOLD", function), ("VALUE", value.dtype().name())];
        module.add(wgsl!("kernels/team_fold"), &words);
    }
}

/// The function `unravel{suffix}`, which gives an index for each axis. Each of `flattened` is a component of
/// a position, with the axes that it counts through. Their sizes are the arguments `{sizes}_N`.
fn unravel(suffix: &str, sizes: &str, flattened: &[(&str, Range<usize>)]) -> String {
    let mut indices = Vec::new();
    for (flat, axes) in flattened {
        for axis in axes.clone() {
            let later = (axis + 1..axes.end).rev().map(|later| format!(" / args.{sizes}_{later}"));
            let wrap = (axis > axes.start).then(|| format!(" % args.{sizes}_{axis}"));
            indices.push(flat.to_string() + &later.chain(wrap).collect::<String>());
        }
    }
    let (rank, indices) = (indices.len() + 1, indices.join(", "));
    format!(
        "fn unravel{suffix}(at: vec3<u32>) -> array<u32, {rank}> {{
    return array({indices}, at.z);
}}
"
    )
}

impl Shader {
    /// The WGSL, whose entry point is `main`.
    pub fn source(&self) -> String {
        let mut module = Module::default();
        module.add(&self.prelude(), &[]);
        let matrix = format!("coop_mat{0}x{0}", self.dialect.fragment);
        module.add(wgsl!("library/cooperative"), &[("MATRIX", &matrix)]);
        for port in &self.ports {
            self.add_access(port, &mut module);
        }
        match (&self.expr, &self.passes) {
            (Some(expr), Some(passes)) => add_passes(expr, passes, &mut module),
            (Some(expr), None) => {
                module.add(
                    &print::expression(
                        expr,
                        self.value,
                        "",
                        Numbering::default(),
                        self.unrolls_lanes,
                    ),
                    &[],
                );
            }
            (None, _) if !self.batch.is_empty() => self.add_batch(&mut module),
            (None, _) => {}
        }
        let fold = self.fold.map_or("", |fold| print::binary_name(fold.function()));
        let key = if self.value.dtype().bits() == 64 { "i64" } else { "i32" };
        for file in self.kernel.files {
            module.add(file, &[("VALUE", self.value.dtype().name()), ("KEY", key), ("FOLD", fold)]);
        }
        for &Template { word, values, file } in self.kernel.templates {
            for value in values {
                module.add(file, &[("VALUE", self.value.dtype().name()), (word, value)]);
            }
        }
        if self.dialect.subgroup > 0 && module.declares("NEEDS_SUBGROUP_ORDER") {
            module.add(wgsl!("library/subgroup_main"), &[]);
        }
        module.link()
    }

    /// The constants, the arguments, the bindings, and `unravel`.
    fn prelude(&self) -> String {
        let Dialect { coarse_division, component_stores, exact_halves, subgroup, fragment, .. } =
            self.dialect;
        let mut text = format!("const COARSE_DIVISION = {coarse_division};\n");
        for (name, value) in [
            ("COMPONENT_STORES", component_stores.into()),
            ("EXACT_HALVES", exact_halves.into()),
            ("WIDENS_u32", self.dialect.wide_integers.into()),
            ("SUBGROUP", subgroup),
            ("FRAGMENT", fragment),
        ] {
            text += &format!("const {name} = {value}u;\n");
        }
        // Shuffles of 64 bits are an extension of their own.
        for dtype in ["f32", "i32", "u32", "f64", "i64"] {
            let shuffles = u8::from(subgroup > 0 && dtype.ends_with("32"));
            text += &format!("const SHUFFLES_{dtype} = {shuffles}u;\n");
        }
        for (Name(name), value) in &self.constants {
            text += &format!("const {name} = {value}u;\n");
        }

        text += &format!("struct Arguments {{\n    {}: u32,\n}}\n", {
            self.argument_names().join(": u32,\n    ")
        });
        text += if self.takes_immediates() {
            "var<immediate> args: Arguments;\n"
        } else {
            "@group(1) @binding(0) var<uniform> args: Arguments;\n"
        };
        for (number, scalar) in self.scalars.iter().enumerate() {
            text +=
                &print::argument(&format!("scalar_{number}"), &format!("scalar_{number}"), *scalar);
        }

        for (binding, port) in self.bound().enumerate() {
            let (name, (_, element)) = (port.name.0, self.storage(port));
            let access = if port.route == Route::Writable { "read_write" } else { "read" };
            text += &format!(
                "@group(0) @binding({binding}) var<storage, {access}> {name}: array<{element}>;\n"
            );
        }

        let (outer, last) = (self.axes[0], self.rank() - 1);
        text + &unravel("", "size", &[("at.x", 0..outer), ("at.y", outer..last)])
    }

    /// Adds the functions of each map of a batch, with its number after their names, and `run`.
    fn add_batch(&self, module: &mut Module) {
        let (mut first, mut calls) = (Numbering::default(), String::new());
        for (map, expr) in self.batch.iter().enumerate() {
            let (suffix, sizes) = (format!("_{map}"), format!("map_{map}_size"));
            module.add(&print::expression(expr, self.value, &suffix, first, false), &[]);
            module.add(&unravel(&suffix, &sizes, &[("at.x", 0..self.rank() - 1)]), &[]);
            let parameters = [("MAP", &suffix[1..]), ("VALUE", self.value.dtype().name())];
            module.add(wgsl!("kernels/map_batch"), &parameters);
            calls += &format!("    run_map_{map}(group * GROUP + item);\n");
            first = first.after(expr);
        }
        module.add(&format!("fn run(group: u32, item: u32) {{\n{calls}}}"), &[]);
    }

    /// The access files for the binding of `port`, and the type of that array's elements.
    fn storage(&self, port: &Port) -> (&'static [&'static str], String) {
        let is_written = port.route == Route::Writable;
        match (port.packing, port.dtype.bits() < 32) {
            (Packing::Halves, _) => (&[], "f16".into()),
            (Packing::Atomic, _) => (&[], "atomic<u32>".into()),
            (Packing::Vectors, _) => {
                (&[wgsl!("access/packed"), wgsl!("access/packed_vectors")], "vec2<u32>".into())
            }
            (_, true) => {
                (&[wgsl!("access/packed")], if is_written { "atomic<u32>" } else { "u32" }.into())
            }
            (Packing::Any, false) if !is_written || self.dialect.component_stores => {
                (&[wgsl!("access/vectors")], format!("vec4<{}>", port.dtype))
            }
            (_, false) => (&[wgsl!("access/elements")], port.dtype.to_string()),
        }
    }

    /// Adds the functions that locate, read and write the elements of `port`.
    fn add_access(&self, port: &Port, module: &mut Module) {
        let owner = if let Route::Through(owner) = port.route { &self.ports[owner] } else { port };
        let (name, memory, value) = (port.name.0, owner.name.0, Arith::of(port.dtype));
        let terms: String = (0..self.rank())
            .map(|axis| format!("\n        + index[{axis}] * args.{name}_stride_{axis}"))
            .collect();
        let word = if owner.route == Route::Writable { "atomicLoad(&" } else { "(" };
        let mut text = format!(
            "const HAS_{name} = {present};
const ALIGNED_{name} = {aligned};
const REPEATED_{name} = {repeated};
fn address_{name}(at: vec3<u32>) -> u32 {{
    let index = unravel{map}(at);
    return args.{name}_offset{terms};
}}
fn stride_{name}() -> u32 {{
    return args.{name}_stride_{last};
}}
fn row_stride_{name}() -> u32 {{
    return args.{name}_stride_{rows};
}}
fn word_{name}(word: u32) -> u32 {{
    return {word}{memory}[word]);
}}
",
            map = port.map.map_or_else(String::new, |map| format!("_{map}")),
            present = port.route != Route::Absent,
            aligned = port.alignment == Alignment::Aligned,
            repeated = port.alignment == Alignment::Repeated,
            last = self.rank() - 1,
            rows = self.rank() - 2,
        );
        text += &match value {
            Arith::I64 => {
                print::argument(&format!("origin_{name}"), &format!("{name}_origin"), value)
            }
            _ => format!("fn origin_{name}() -> VALUE {{\n    return 0;\n}}\n"),
        };

        let forms: &[&str] = match port.route {
            Route::Absent => &[wgsl!("access/absent")],
            Route::Positions => &[wgsl!("access/positions")],
            _ => self.storage(owner).0,
        };
        let size = format!("{}u", port.dtype.bits());
        let words = [
            ("NAME", name),
            ("MEMORY", memory),
            ("VALUE", value.dtype().name()),
            ("DTYPE", port.dtype.name()),
            ("SIZE", &size),
        ];
        for text in [&text, wgsl!("access/strided")].iter().chain(forms) {
            module.add(text, &words);
        }
    }
}
