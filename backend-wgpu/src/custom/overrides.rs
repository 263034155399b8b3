//! Giving a user's constants to a shader's `override`s, whole or not at all.
//!
//! wgpu takes each value as a finite f64, cuts off a fraction, and has no overrides of 64-bit integers.
//! So values are checked here, and those that it would refuse are written into the source. They
//! become functions, because naga has no constant expressions of them either.

use std::ops::Range;

use twinsor_core::op::custom::{Constant, Program};
use twinsor_core::{Result, ensure};
use wgpu::naga::{self, Expression, Handle, Module, Override, Scalar, ScalarKind};

use super::interface::number;

/// The value as wgpu takes it.
pub fn as_f64(value: Constant) -> f64 {
    match value {
        Constant::Integer(value) => value as f64,
        Constant::U32(value) => value.into(),
        Constant::F32(value) => value.into(),
        Constant::F64(value) => value,
    }
}

/// `source` without the overrides that wgpu cannot set. Its lines keep their numbers.
pub fn inline(program: &Program, source: &str) -> Result<String> {
    let mut edited = source.to_owned();
    // A source that does not parse is reported when it is built.
    let Ok(module) = naga::front::wgsl::parse_str(source) else { return Ok(edited) };
    let mut edits = Vec::new();
    for (handle, declared) in module.overrides.iter() {
        let mut constants = program.constants.iter();
        let found = constants.find(|(name, _)| declared.name.as_ref() == Some(name));
        let (Some((name, value)), Some(scalar)) = (found, module.types[declared.ty].inner.scalar())
        else {
            continue;
        };
        let (real, whole, type_name) = (as_f64(*value), as_integer(*value), number(scalar));
        ensure!(
            holds(scalar, real, whole),
            Argument,
            "the constant `{name}` is {}, which does not fit `override {name}: {type_name}`",
            whole.map_or(format!("{real:?}"), |whole| whole.to_string())
        );
        let (bits, value) = match (scalar, whole) {
            (Scalar::I64 | Scalar::U64, Some(whole)) => {
                (format!("{}lu", whole as u64), format!("bitcast<{type_name}>(bits)"))
            }
            (Scalar { kind: ScalarKind::Float, .. }, _) if !real.is_finite() => (
                format!("{}u", (real as f32).to_bits()),
                format!("{type_name}(bitcast<f32>(bits))"),
            ),
            _ => continue,
        };
        let declaration =
            format!("fn {name}() -> {type_name} {{ var bits = {bits}; return {value}; }}");
        edits.extend(uses(&module, handle).map(|at| (at, format!("{name}()"))));
        let Some(mut at) = module.overrides.get_span(handle).to_range() else { continue };
        if declared.id.is_some() && !source[at.clone()].starts_with('@') {
            at.start = source[..at.start].rfind('@').unwrap_or(at.start);
        }
        let lines = "\n".repeat(source[at.clone()].matches('\n').count());
        edits.push((at, declaration + &lines));
    }
    edits.sort_by_key(|(at, _)| at.start);
    edits.dedup();
    edits.into_iter().rev().for_each(|(at, text)| edited.replace_range(at, &text));
    Ok(edited)
}

fn as_integer(value: Constant) -> Option<i128> {
    let real = as_f64(value);
    match value {
        Constant::Integer(value) => Some(value),
        _ => (real.fract() == 0.0 && real.abs() <= u64::MAX as f64).then_some(real as i128),
    }
}

/// Whether `scalar` has a value: exactly if it is an integer type, and within its range otherwise.
fn holds(scalar: Scalar, real: f64, whole: Option<i128>) -> bool {
    const F16_OVERFLOW: f64 = 65520.0;
    let count = 1i128 << (8 * scalar.width);
    match (scalar.kind, scalar.width) {
        (ScalarKind::Sint, _) => whole.is_some_and(|it| (-count / 2..count / 2).contains(&it)),
        (ScalarKind::Uint, _) => whole.is_some_and(|it| (0..count).contains(&it)),
        (ScalarKind::Float, 2) => !real.is_finite() || real.abs() < F16_OVERFLOW,
        (ScalarKind::Float, 4) => !real.is_finite() || (real as f32).is_finite(),
        _ => true,
    }
}

/// Where functions name an override.
fn uses(module: &Module, handle: Handle<Override>) -> impl Iterator<Item = Range<usize>> {
    let entries = module.entry_points.iter().map(|entry| &entry.function);
    let functions = module.functions.iter().map(|(_, function)| function).chain(entries);
    functions.flat_map(move |function| {
        let all = function.expressions.iter();
        let own = all.filter(move |(_, expression)| **expression == Expression::Override(handle));
        own.filter_map(|(at, _)| function.expressions.get_span(at).to_range())
    })
}
