//! Plans for devices that are not at hand: each shader is validated with only what its device has,
//! and each launch is held against that device's limits. Those that Metal and DX12 would get are translated too.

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

fn map(dtype: DType, shape: &[usize], rules: &[(NodeRule, DType)]) -> Map {
    let result = rules.last().map_or(dtype, |rule| rule.1);
    Map { values: fused(&dense(0, dtype, shape), rules), outputs: vec![dense(1, result, shape)] }
}

fn reduce(reduction: Reduction, dtype: DType, [kept, length]: [usize; 2], down: bool) -> Reduce {
    let mut input = dense(0, dtype, &[kept, length]);
    if down {
        input.layout = Layout::contiguous(&[length, kept]).transpose(0, 1);
    }
    let result = if matches!(reduction, Reduction::Fold(_)) { dtype } else { DType::I32 };
    let (values, output) = (fused(&input, &[]), dense(1, result, &[kept]));
    Reduce { reduction, values, shape: input.layout.shape, output }
}

fn matmul(dtype: DType, [batch, rows, k, columns]: [usize; 4]) -> Matmul {
    let (sum, shape) = (widened(dtype), [batch, rows, columns]);
    let rules = [(NodeRule::Product, sum), (NodeRule::Binary(Binary::Add, [0, 1]), sum)];
    Matmul {
        lhs: dense(0, dtype, &[batch, rows, k]),
        rhs: dense(1, dtype, &[batch, k, columns]),
        epilogue: fused(&dense(2, sum, &shape), &rules),
        output: dense(3, sum, &shape),
        extra_outputs: Vec::new(),
    }
}

fn sort(dtype: DType, shape: &[usize]) -> Sort {
    let [input, values] = [0, 1].map(|slot| dense(slot, dtype, shape));
    Sort { descending: true, input, values, indices: dense(2, DType::I32, shape) }
}

#[test]
fn every_function_is_valid_in_every_type() {
    use Binary::*;
    use Unary::*;
    let real = [
        Floor, Ceil, Round, Trunc, Sqrt, Rsqrt, Exp, Exp2, Expm1, Log, Log2, Log10, Log1p, Sin,
        Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh, Erf,
    ];
    for &dtype in DType::ALL {
        let (unary, binary): (&[_], &[_]) = if dtype.is_float() {
            (&real, &[Div, Atan2])
        } else {
            (&[Not], &[And, Or, Xor, Shl, Shr])
        };
        let mut rules = vec![(NodeRule::Scalar(0), widened(dtype))];
        rules.extend([Neg, Abs].iter().chain(unary).map(|&f| (NodeRule::Unary(f, 0), dtype)));
        let binary = [Add, Sub, Mul, FloorDiv, Rem, Fmod, Pow, Max, Min].iter().chain(binary);
        rules.extend(binary.map(|&f| (NodeRule::Binary(f, [0, 1]), dtype)));
        let narrow = DType::ALL.iter().filter(|to| to.bits() < 64 || dtype == DType::F64);
        rules.extend(narrow.map(|&to| (NodeRule::Cast(0), to)));
        rules.extend([Eq, Ne, Lt, Le].map(|f| (NodeRule::Binary(f, [0, 1]), DType::Bool)));
        rules.push((NodeRule::Select([rules.len() as u8, 0, 1]), dtype));
        rules.push((NodeRule::Cast(0), DType::U32));
        rules.push((NodeRule::Philox([rules.len() as u8; 6]), DType::U32));
        check(dtype, |target| vec![plan::map(&map(dtype, &[100], &rules), target)]);
    }
}

#[test]
fn every_reduction_scan_and_sort_is_valid() {
    for &dtype in DType::ALL {
        check(dtype, |target| {
            let mut plans = vec![plan::sort(&sort(dtype, &[3, 5000]), target)];
            for (fold, down) in [(Fold::Sum, true), (Fold::Prod, false), (Fold::Min, false)] {
                let op = reduce(Reduction::Fold(fold), dtype, [5, 1 << 20], down);
                plans.push(plan::reduce(&op, target));
            }
            plans
                .push(plan::reduce(&reduce(Reduction::ArgMin, dtype, [5, 1 << 20], false), target));
            let [input, output] = [0, 1].map(|slot| dense(slot, dtype, &[2, 1 << 20, 1]));
            let restarts = Some(dense(2, DType::Bool, &input.layout.shape));
            plans.push(plan::scan(&Scan { fold: Fold::Max, input, restarts, output }, target));
            plans
        });
    }
}

#[test]
fn fused_reductions_are_valid_in_registers_streamed_and_split() {
    for dtype in [DType::BF16, DType::F32, DType::F64, DType::I32] {
        let sum = (NodeRule::Fold(Fold::Sum, 0), dtype);
        let centred = [sum, (NodeRule::Binary(Binary::Sub, [0, 1]), dtype)];
        let squared = [sum, (NodeRule::Binary(Binary::Mul, [1, 1]), dtype)];
        let op = |shape: [usize; 2], rules: &[_], output: &[usize]| MapReduce {
            values: Fused { scalars: Vec::new(), ..fused(&dense(0, dtype, &shape), rules) },
            shape: Shape::from_slice(&shape),
            kept: 1,
            outputs: vec![dense(1, dtype, output)],
        };
        let ops = [
            op([4096, 1024], &centred, &[4096, 1024]),
            op([4096, 20_001], &centred, &[4096, 20_001]),
            op([3, 1 << 22], &squared, &[3]),
        ];
        check(dtype, |target| {
            ops.iter().map(|op| plan::map_reduce(op, target).map(Option::unwrap)).collect()
        });
    }
}

#[test]
fn a_batch_binds_the_windows_of_one_buffer_once() {
    for dtype in [DType::U8, DType::F16, DType::F32, DType::F64] {
        let whole = dense(0, dtype, &[5, 16 * 3]);
        let part = |number: usize| {
            let values = fused(&dense(1 + number, dtype, &[5, 3]), &[]);
            let window = Operand { layout: whole.layout.narrow(1, 3 * number, 3), ..whole };
            Map { values: Fused { scalars: Vec::new(), ..values }, outputs: vec![window] }
        };
        let batch = |count| MapBatch { maps: (0..count).map(part).collect() };
        check(dtype, |target| {
            vec![plan::map_batch(&batch(target.storage_buffers - 1), target).map(Option::unwrap)]
        });
        assert!(plan::map_batch(&batch(8), &Target::BASELINE).unwrap().is_none());
    }
}

#[test]
fn gather_and_scatter_are_valid_with_every_index() {
    for &dtype in DType::ALL {
        let indexed = Indexed {
            base: dense(0, dtype, &[7]),
            index: dense(1, if dtype.is_integer() { dtype } else { DType::I32 }, &[7]),
            step: 7,
            extent: 1 << 26,
            fault: dense(2, DType::U32, &[]),
        };
        let (values, mask) = (dense(3, dtype, &[7]), dense(4, DType::Bool, &[7]));
        let gather = Gather { source: indexed.clone(), output: values.clone() };
        let scatter = Scatter { target: indexed, values, mask };
        check(dtype, |target| vec![plan::gather(&gather, target), plan::scatter(&scatter, target)]);
    }
}

#[test]
fn every_lookup_is_valid() {
    use twinsor_core::op::{
        Distances, MaxPool, PoolWindow, ScatterReduce, SearchSorted, WeightedGather,
    };
    for &dtype in DType::ALL {
        let (of, integers) =
            (|slot, shape| dense(slot, dtype, shape), |slot, shape| dense(slot, DType::I32, shape));
        let search = SearchSorted {
            right: true,
            sorted: of(0, &[2, 9]),
            values: of(1, &[2, 7]),
            output: integers(2, &[2, 7]),
        };
        let pool = MaxPool {
            windows: [PoolWindow { taps: 2, ..PoolWindow::PLAIN }; 3],
            input: of(0, &[2, 3, 4, 5]),
            output: of(1, &[2, 2, 3, 4]),
            positions: Some(integers(2, &[2, 2, 3, 4])),
        };
        let weights = dense(2, twinsor_core::dtype::widened(dtype), &[4, 7]);
        let gather = WeightedGather {
            axis: 0,
            source: of(0, &[9]),
            index: integers(1, &[4, 7]),
            weights,
            output: of(3, &[7]),
        };
        let distances = Distances {
            squared: true,
            a: of(0, &[1, 99, 9]),
            b: of(1, &[1, 99, 9]),
            output: of(2, &[1, 99, 99]),
        };
        let scatter = ScatterReduce {
            fold: Some(Fold::Sum),
            axis: 0,
            target: of(0, &[9]),
            index: integers(1, &[999]),
            values: of(2, &[999]),
            weights: None,
            fault: dense(3, DType::U32, &[]),
        };
        check(dtype, |target| {
            let mut plans =
                vec![plan::search_sorted(&search, target), plan::max_pool(&pool, target)];
            plans.extend(dtype.is_float().then(|| plan::weighted_gather(&gather, target)));
            plans.extend((dtype == DType::F32).then(|| plan::distances(&distances, target)));
            let is_real = matches!(dtype, DType::F32 | DType::F64);
            let weights = is_real.then(|| of(4, &[999]));
            for (fold, weights) in
                [(Some(Fold::Sum), weights), (Some(Fold::Max), None), (None, None)]
            {
                let op = ScatterReduce { fold, weights, ..scatter.clone() };
                plans.push(plan::scatter_reduce(&op, target));
            }
            plans.into_iter().map(|plan| plan.map(Option::unwrap)).collect()
        });
    }
}

#[test]
fn every_product_is_valid() {
    let shapes = [
        [900, 3, 3, 3],
        [1, 70, 70, 70],
        [1, 2048, 512, 2048],
        [1, 1, 999, 99],
        [1, 8, 99_999, 40],
    ];
    for dtype in [DType::I8, DType::U32, DType::I64, DType::F16, DType::F32, DType::F64] {
        check(dtype, |target| {
            shapes.map(|shape| plan::matmul(&matmul(dtype, shape), target)).into()
        });
        for filters in [1, 20, 64, 128] {
            let (sum, shape) = (widened(dtype), [8, 1, filters, 1, 54, 54]);
            let op = Conv {
                input: dense(0, dtype, &[8, 1, 16, 1, 56, 56]),
                weight: dense(1, dtype, &[1, filters, 16, 1, 3, 3]),
                geometries: [ConvGeometry::PLAIN; 3],
                epilogue: fused(&dense(2, sum, &shape), &[(NodeRule::Product, sum)]),
                output: dense(3, sum, &shape),
                extra_outputs: Vec::new(),
            };
            check(dtype, |target| vec![plan::conv(&op, target).map(Option::unwrap)]);
        }
    }
}

#[test]
fn rows_are_held_up_to_a_length() {
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        let plans = |length, target: &Target| {
            let [input, output] = [0, 1].map(|slot| dense(slot, dtype, &[9, length, 1]));
            let softmax = plan::softmax(&Softmax { log: false, input, output }, target);
            let [input, output] = [0, 1].map(|slot| dense(slot, dtype, &[9, length]));
            let (eps, weight) =
                (Number::new(0.1.into(), dtype).unwrap(), dense(2, dtype, &[length]));
            let op =
                Normalize { centre: true, eps, input, weight: Some(weight), bias: None, output };
            [softmax, plan::normalize(&op, target)].map(Result::transpose)
        };
        check(dtype, |target| plans(8192, target).map(Option::unwrap).into());
        assert!(plans(8193, &LARGE_GPU).iter().all(Option::is_none));
    }
}

#[test]
fn attention_has_kernels_for_few_queries_and_for_many() {
    for (dtype, mask) in
        [(DType::F32, None), (DType::F16, Some(DType::Bool)), (DType::BF16, Some(DType::F32))]
    {
        let op = |[queries, width]: [usize; 2]| Attention {
            query: dense(0, dtype, &[2, 6, queries, 64]),
            key: dense(1, dtype, &[2, 3, 5000, 64]),
            value: dense(2, dtype, &[2, 3, 5000, width]),
            mask: mask.map(|dtype| dense(3, dtype, &[2, 6, queries, 5000])),
            diagonal: Some(-1),
            seeds: (dtype == DType::BF16).then(|| dense(9, DType::U32, &[2, 6, queries, 1])),
            threshold: 5,
            scale: Number::F32(0.1),
            output: dense(4, dtype, &[2, 6, queries, width]),
        };
        let ops = [[2, 30], [8, 30], [2000, 64], [100, 128]].map(op);
        check(dtype, |target| {
            ops.iter().map(|op| plan::attention(op, target).map(Option::unwrap)).collect()
        });
        assert!(plan::attention(&op([8, 129]), &LARGE_GPU).unwrap().is_none());

        let forward = op([100, 72]);
        let outputs = [(6, &forward.query), (7, &forward.key), (8, &forward.value)]
            .map(|(slot, of)| dense(slot, dtype, &of.layout.shape));
        let mean = dense(5, DType::F32, &[2, 6, 100, 1]);
        let op = AttentionBackward { forward, mean, outputs };
        assert!(plan::attention_backward(&op, &LARGE_GPU).unwrap().is_some());
        check(dtype, |target| Vec::from_iter(plan::attention_backward(&op, target).transpose()));
    }
}

#[test]
fn every_quantized_format_is_valid() {
    for (&format, dtype) in
        BlockFormat::ALL.iter().zip([DType::F32, DType::F16, DType::BF16].into_iter().cycle())
    {
        let packing = Packing { format, columns: 4096 };
        let weight =
            PackedRows { words: dense(0, DType::U32, &[130_000, packing.planes().end]), packing };
        let dequantize =
            Dequantize { weight: weight.clone(), output: dense(1, dtype, &[130_000, 4096]) };
        let product = QuantizedMatmul {
            input: dense(1, dtype, &[3, 4096]),
            weight,
            epilogue: Fused {
                expr: plan::leaf(NodeRule::Product, dtype),
                sites: vec![None],
                ..Fused::default()
            },
            output: dense(2, dtype, &[3, 130_000]),
            extra_outputs: Vec::new(),
        };
        check(dtype, |target| {
            vec![
                plan::dequantize(&dequantize, target),
                plan::quantized_matmul(&product, target).map(Option::unwrap),
            ]
        });
    }
}

#[test]
fn a_transform_takes_one_launch_if_it_fits_workgroup_memory() {
    let op = |dtype, length, is_real: bool| {
        let part = |slot| dense(slot, dtype, &[3, length, 1]);
        let input = ComplexOperand { real: part(0), imaginary: (!is_real).then(|| part(1)) };
        let output = ComplexOperand { real: part(2), imaginary: Some(part(3)) };
        Fft { length, inverse: false, scale: Number::new(1.into(), dtype).unwrap(), input, output }
    };
    for dtype in [DType::F32, DType::F64] {
        let ops = [(1, false), (8192, true), (840, false), (1 << 20, false)]
            .map(|it| op(dtype, it.0, it.1));
        check(dtype, |target| {
            ops.iter().map(|op| plan::fft(op, target).map(Option::unwrap)).collect()
        });
    }
    let launches = |(length, is_real)| {
        plan::fft(&op(DType::F32, length, is_real), &LARGE_GPU).unwrap().unwrap().launches.len()
    };
    assert_eq!(
        [(8192, true), (4096, false), (8192, false), (1 << 20, true)].map(launches),
        [1, 1, 2, 3]
    );
}

#[test]
fn every_factorisation_is_valid() {
    for dtype in [DType::F32, DType::F64] {
        let op = |method, columns| Factor {
            method,
            input: dense(0, dtype, &[2, 100, columns]),
            output: dense(1, dtype, &[2, columns, 100]),
        };
        let small = |method| Factor {
            method,
            input: dense(0, dtype, &[2, 8, 8]),
            output: dense(1, dtype, &[2, 8, 8]),
        };
        let ops = [
            op(Method::Lu(dense(2, DType::I32, &[2, 100])), 70),
            op(Method::Cholesky, 100),
            small(Method::Lu(dense(2, DType::I32, &[2, 8]))),
            small(Method::Cholesky),
            small(Method::Solve(dense(2, dtype, &[2, 8, 8]), true)),
            op(Method::Householder(dense(2, dtype, &[2, 30])), 30),
            op(Method::Solve(dense(2, dtype, &[2, 100, 100]), false), 3),
            op(Method::Tridiagonal(dense(2, dtype, &[2, 100])), 100),
            op(Method::Bidiagonal(dense(2, dtype, &[2, 199])), 100),
            small(Method::Jacobi),
        ];
        check(dtype, |target| {
            ops.iter().map(|op| plan::factor(op, target).map(Option::unwrap)).collect()
        });
    }
}

#[test]
fn a_map_has_one_shader_and_one_launch_whatever_its_layout() {
    let launch = |shape: &[usize], view: fn(&Layout) -> Layout| {
        let mut op = map(DType::F32, shape, &[]);
        op.values.inputs[0].layout = view(&op.values.inputs[0].layout);
        let [launch] = plan::map(&op, &LARGE_GPU).unwrap().launches.try_into().unwrap();
        launch
    };
    let wide = launch(&[1 << 27], Layout::clone);
    assert_eq!(wide.grid, [43_691, 3]);
    assert_eq!(launch(&[33, 33], |layout| layout.transpose(0, 1)).shader, wide.shader);
    assert_eq!(launch(&[2, 3, 5], |layout| layout.flip(2)).shader, wide.shader);
}

#[test]
fn a_shader_has_only_the_functions_that_it_uses() {
    let op = map(DType::F32, &[5], &[(NodeRule::Unary(Unary::Exp, 0), DType::F32)]);
    let source = plan::map(&op, &LARGE_GPU).unwrap().launches[0].shader.source();
    assert!(source.contains("fn exp_f32") && !source.contains("log") && !source.contains("f64"));
}

#[test]
fn what_cannot_be_bound_is_refused_with_the_limit() {
    let error = plan::sort(&sort(DType::F32, &[1, 1 << 26]), &Target::BASELINE).unwrap_err();
    assert!(error.to_string().contains("largest storage binding is 134217728 bytes"), "{error}");
}

#[test]
fn a_vast_broadcast_is_refused() {
    let mut op = reduce(Reduction::Fold(Fold::Sum), DType::F32, [1, 1 << 55], false);
    op.values.inputs[0].layout.strides.fill(0);
    let error = plan::reduce(&op, &LARGE_GPU).unwrap_err();
    assert!(error.to_string().contains("more than 65536 launches"), "{error}");
}

#[test]
fn a_thin_product_takes_no_tiles() {
    let kernel = |rows, thin_product| {
        let target = Target { thin_product, invocations: 1, ..Target::BASELINE };
        let plan = plan::matmul(&matmul(DType::F32, [1, rows, 256, 256]), &target).unwrap();
        plan.launches[0].shader.kernel.name
    };
    let [direct, tiled] = ["matmul_direct", "matmul_tiled"];
    assert_eq!(
        [kernel(5, 4), kernel(5, 32), kernel(32, 32), kernel(33, 32)],
        [tiled, direct, direct, tiled]
    );
}
