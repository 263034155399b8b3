//! Plans for devices that are not at hand: each shader is validated with only what its device has,
//! and each launch is held against that device's limits. Those that Metal and DX12 would get are translated too.

mod indexing;
mod maps;
mod numerics;
mod products;
mod reductions;

use std::collections::HashSet;
use std::error::Error;

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use smallvec::smallvec;
use twinsor_core::blocks::{BlockFormat, Packing};
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule, Unary};
use twinsor_core::op::*;
use twinsor_core::{DType, Layout, Number, Result, Shape};

use crate::{Dialect, Plan, Target, plan};

const LARGE_GPU: Target = Target {
    largest_group: 1024,
    binding_bytes: (1 << 31) - 32,
    binding_alignment: 32,
    storage_buffers: 17,
    groups_per_dimension: 65_535,
    workgroup_bytes: 48 << 10,
    invocations: 1 << 19,
    launch_work: 1 << 31,
    thin_product: 4,
    many_registers: true,
    dialect: Dialect {
        immediate_bytes: 256,
        component_stores: true,
        coarse_division: true,
        exact_halves: true,
        wide_integers: true,
        subgroup: 32,
        fragment: 16,
    },
};

/// What Metal and DX12 have beyond WebGPU.
const DESKTOP: Target = Target {
    workgroup_bytes: 32 << 10,
    dialect: Dialect { immediate_bytes: 128, ..Target::BASELINE.dialect },
    ..Target::BASELINE
};

/// Checks the plans of `plan` for those two and for the least that WebGPU promises. Only a
/// `dtype` of 64 bits may need more than that.
fn check(dtype: DType, plan: impl Fn(&Target) -> Vec<Result<Plan>>) {
    let needed = match dtype {
        DType::I64 => Capabilities::SHADER_INT64,
        DType::F64 => Capabilities::SHADER_INT64 | Capabilities::FLOAT64,
        _ => Capabilities::empty(),
    };
    let extras = Capabilities::IMMEDIATES
        | Capabilities::SHADER_FLOAT16
        | Capabilities::SHADER_INT64
        | Capabilities::SUBGROUP
        | Capabilities::COOPERATIVE_MATRIX;
    for (target, more) in
        [(Target::BASELINE, needed), (DESKTOP, Capabilities::IMMEDIATES), (LARGE_GPU, extras)]
    {
        let mut seen = HashSet::new();
        for launch in plan(&target).into_iter().flat_map(|plan| plan.unwrap().launches) {
            let shader = launch.shader;
            assert_eq!(4 * launch.arguments.len(), shader.argument_bytes());
            assert_eq!(launch.bindings.len(), shader.writes().count());
            assert!(
                launch.bindings.len() <= target.storage_buffers && shader.argument_bytes() <= 2048
            );
            assert!(launch.bindings.iter().all(|at| at.offset % target.binding_alignment == 0));
            assert!(launch.grid.iter().all(|size| (1..=65_535).contains(size)));
            if seen.insert(shader.clone()) {
                let shared = validate(&shader.source(), needed | more);
                assert!(shared <= target.workgroup_bytes, "{shader:?} shares {shared} bytes");
            }
        }
    }
}

/// Returns the bytes of workgroup memory that `source` takes.
fn validate(source: &str, capabilities: Capabilities) -> usize {
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .validate(&module)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    if !capabilities.intersects(Capabilities::FLOAT64 | Capabilities::SUBGROUP) {
        translate(&module, &info).unwrap_or_else(|error| panic!("{error}:\n{source}"));
    }
    (module.global_variables.iter())
        .filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup)
        .map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx()) as usize)
        .sum()
}

/// To Metal's language and to DX12's, as wgpu does.
fn translate(module: &naga::Module, info: &naga::valid::ModuleInfo) -> Result<(), Box<dyn Error>> {
    let metal = msl::Options { lang_version: (2, 3), ..Default::default() };
    let (_, translated) = msl::write_string(module, info, &metal, &Default::default())?;
    let immediates_target = Some(hlsl::BindTarget::default());
    let dx12 = hlsl::Options {
        shader_model: hlsl::ShaderModel::V6_0,
        immediates_target,
        ..Default::default()
    };
    let written =
        hlsl::Writer::new(String::new(), &dx12, &Default::default()).write(module, info, None)?;
    translated.entry_point_names.into_iter().next().ok_or("Metal has no entry point")??;
    written.entry_point_names.into_iter().next().ok_or("DX12 has no entry point")??;
    Ok(())
}

fn dense(slot: Slot, dtype: DType, shape: &[usize]) -> Operand {
    Operand { slot, dtype, layout: Layout::contiguous(shape) }
}

/// The nodes of `rules` after one that reads `input`. The last is the root.
fn fused(input: &Operand, rules: &[(NodeRule, DType)]) -> Fused {
    let all = [(NodeRule::Input(0), input.dtype)].into_iter().chain(rules.iter().copied());
    let nodes = all.map(|(rule, dtype)| Node { rule, dtype }).collect();
    let Operand { slot, dtype, layout } = input.clone();
    Fused {
        expr: Expr { nodes, roots: smallvec![rules.len() as u8] },
        inputs: vec![Input { slot: Some(slot), dtype, layout }],
        scalars: vec![Number::new(1.into(), dtype).unwrap()],
        sites: vec![None; rules.len() + 1],
    }
}
