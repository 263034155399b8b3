//! Plans for devices that no test machine has, checked without a driver.

use std::fs;
use std::path::PathBuf;

use smallvec::smallvec;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule};
use twinsor_core::op::{
    Attention, Conv, ConvGeometry, Fold, Fused, Input, Map, MapBatch, MapReduce, Matmul, Operand,
    Reduce, Reduction, Scan, Softmax, Sort,
};
use twinsor_core::{DType, Layout, Number, Shape};
use twinsor_kernels::{
    FIRST_SCRATCH, Plan, Processor, Profile, Traits, Variant, VendorPath, VendorPaths,
};

fn gpu(max_group: usize, local_memory: usize, compute_units: usize) -> Traits {
    Traits {
        max_group,
        local_memory,
        compute_units,
        largest_buffer: 1 << 40,
        ..typical("amd-rdna")
    }
}

fn typical(profile: &str) -> Traits {
    Profile::named(profile).unwrap().typical.with_extensions()
}

fn nvidia(capability: u32) -> Traits {
    Traits {
        largest_buffer: 1 << 40,
        vendor_paths: VendorPaths::of_nvidia(capability),
        ..typical("nvidia-hopper")
    }
}

fn cpu(vector_width: usize) -> Traits {
    Traits { processor: Processor::Cpu { vector_width }, ..gpu(4096, 32 << 10, 8) }
}

fn operand(slot: usize, dtype: DType, shape: &[usize]) -> Operand {
    Operand { slot, dtype, layout: Layout::contiguous(shape) }
}

fn single(rule: NodeRule, dtype: DType, read: Option<Operand>) -> Fused {
    let input = |Operand { slot, dtype, layout }| Input { slot: Some(slot), dtype, layout };
    let expr = Expr { nodes: vec![Node { rule, dtype }], roots: smallvec![0] };
    Fused {
        expr,
        inputs: read.map(input).into_iter().collect(),
        scalars: vec![],
        sites: vec![None],
    }
}

fn planned<T>(traits: Traits, add: fn(&mut Plan, &T), op: T) -> Plan {
    let mut plan = Plan::new(traits);
    add(&mut plan, &op);
    plan
}

fn copy(traits: Traits, from: Operand) -> Plan {
    let outputs = vec![operand(1, from.dtype, &from.layout.shape)];
    planned(
        traits,
        Plan::map,
        Map { values: single(NodeRule::Input(0), from.dtype, Some(from)), outputs },
    )
}

fn matmul(traits: Traits, dtype: DType, [rows, k, columns]: [usize; 3]) -> Plan {
    let op = Matmul {
        lhs: operand(0, dtype, &[1, rows, k]),
        rhs: operand(1, dtype, &[1, k, columns]),
        epilogue: single(NodeRule::Product, dtype, None),
        output: operand(2, dtype, &[1, rows, columns]),
        extra_outputs: Vec::new(),
    };
    planned(traits, Plan::matmul, op)
}

fn conv(traits: Traits, dtype: DType, size: usize) -> Plan {
    let op = Conv {
        input: operand(0, dtype, &[8, 1, 64, 1, size + 2, size + 2]),
        weight: operand(1, dtype, &[1, 128, 64, 1, 3, 3]),
        geometries: [ConvGeometry::PLAIN; 3],
        epilogue: single(NodeRule::Product, dtype, None),
        output: operand(2, dtype, &[8, 1, 128, 1, size, size]),
        extra_outputs: Vec::new(),
    };
    planned(traits, Plan::conv, op)
}

fn attention(traits: Traits, dtype: DType, queries: usize) -> Plan {
    let [query, key, value, output] =
        [0, 1, 2, 3].map(|slot| operand(slot, dtype, &[2, 4, queries, 64]));
    let op = Attention {
        query,
        key,
        value,
        mask: None,
        seeds: None,
        threshold: 0,
        diagonal: Some(0),
        scale: Number::F32(0.1),
        output,
    };
    planned(traits, Plan::attention, op)
}

/// Each row less its sum.
fn centred(traits: Traits, dtype: DType, shape: [usize; 2]) -> Plan {
    let mut values = single(NodeRule::Input(0), dtype, Some(operand(0, dtype, &shape)));
    let rules = [NodeRule::Fold(Fold::Sum, 0), NodeRule::Binary(Binary::Sub, [0, 1])];
    values.expr.nodes.extend(rules.map(|rule| Node { rule, dtype }));
    values.expr.roots = smallvec![2];
    let (outputs, shape) = (vec![operand(1, dtype, &shape)], Shape::from_slice(&shape));
    planned(traits, Plan::map_reduce, MapReduce { values, shape, kept: 1, outputs })
}

/// The longest batch that fits one launch, of copies over `shape` that have so many `scalars` each.
fn full_batch(traits: Traits, dtype: DType, shape: &[usize], scalars: usize) -> Plan {
    let map = |number: usize| {
        let mut values = single(NodeRule::Input(0), dtype, Some(operand(2 * number, dtype, shape)));
        let alternating = [Number::F32(1.0), Number::F64(1.0)].into_iter().cycle();
        values.scalars = alternating.take(scalars).collect();
        Map { values, outputs: vec![operand(2 * number + 1, dtype, shape)] }
    };
    let mut maps: Vec<_> = (0..MapBatch::MAX_MAPS).map(map).collect();
    while !Plan::new(traits).fits_one_launch(&maps) {
        maps.pop();
    }
    planned(traits, Plan::map_batch, MapBatch { maps })
}

/// One plan of each required op, with lanes of `length`.
fn required(traits: Traits, dtype: DType, length: usize) -> Vec<Plan> {
    let [input, output] = [0, 1].map(|slot| operand(slot, dtype, &[3, length, 1]));
    let [rows, values] = [0, 1].map(|slot| operand(slot, dtype, &[3, length]));
    let reduce = Reduce {
        reduction: Reduction::ArgMax,
        values: single(NodeRule::Input(0), dtype, Some(rows.clone())),
        shape: Shape::from_slice(&[3, length]),
        output: operand(1, DType::I32, &[3]),
    };
    let indices = operand(2, DType::I32, &[3, length]);
    vec![
        copy(traits, rows.clone()),
        planned(traits, Plan::reduce, reduce),
        planned(traits, Plan::scan, Scan { fold: Fold::Sum, input, restarts: None, output }),
        planned(traits, Plan::sort, Sort { descending: false, input: rows, values, indices }),
        matmul(traits, dtype, [1, length, 700]),
        matmul(traits, dtype, [300, length, 700]),
    ]
}

fn names(plan: &Plan) -> Vec<&'static str> {
    plan.launches.iter().map(|launch| launch.kernel.name()).collect()
}

#[test]
fn every_plan_keeps_to_its_devices_limits() {
    let devices =
        [gpu(1, 1 << 10, 1), gpu(48, 16 << 10, 4), gpu(256, 16 << 10, 24), nvidia(8), nvidia(9)];
    // A built kernel may have a lower limit than its device, and the op is then planned again.
    let replanned = (0..9).map(|power| Traits { max_group: 1 << power, ..nvidia(9) });
    let devices = devices.into_iter().chain(Profile::ALL.map(|profile| typical(profile.name)));
    for traits in devices.chain(replanned).chain([1, 4, 8, 16].map(cpu)) {
        for dtype in [DType::F16, DType::F32, DType::F64, DType::I32] {
            let mut plans: Vec<_> =
                [1, 77, 4096, 3_000_001].map(|length| required(traits, dtype, length)).concat();
            assert!(plans.iter().all(|plan| !plan.launches.is_empty()), "{traits:?}");
            plans.extend([1, 500].map(|queries| attention(traits, dtype, queries)));
            plans.push(conv(traits, dtype, 56));
            plans.extend([77, 1024, 50_257].map(|length| centred(traits, dtype, [4096, length])));
            for (shape, scalars) in [(&[9][..], 0), (&[2; 5], 3), (&[1 << 31], 24)] {
                plans.push(full_batch(traits, dtype, shape, scalars));
            }
            for (plan, launch) in
                plans.iter().flat_map(|plan| plan.launches.iter().map(move |launch| (plan, launch)))
            {
                let what = format!("{} in {dtype} on {traits:?}", launch.kernel.name());
                assert!(launch.groups > 0 && launch.kernel.group() <= traits.max_group, "{what}");
                assert!(traits.processor == Processor::Gpu || launch.kernel.group() == 1, "{what}");
                let mut scratch =
                    launch.buffers.iter().filter_map(|it| it.checked_sub(FIRST_SCRATCH));
                assert!(scratch.all(|number| plan.scratch[number] > 0), "{what}");
                assert!(
                    launch.args.len() + 8 * launch.buffers.len() <= traits.argument_bytes,
                    "{what}"
                );
            }
        }
    }
}

#[test]
fn every_include_is_resolved() {
    for traits in [cpu(8), nvidia(9)] {
        let mut plans = required(traits, DType::F16, 20_000);
        plans.extend([conv(traits, DType::F16, 56), attention(traits, DType::F16, 500)]);
        for launch in plans.iter().flat_map(|plan| &plan.launches) {
            let (name, source) = (launch.kernel.name(), launch.kernel.source());
            assert!(
                source.contains(&format!("KERNEL {name}(")) && !source.contains("#include"),
                "{name}"
            );
        }
    }
}

/// The verdict on a vendor's path is keyed by these.
#[test]
fn the_sources_cover_every_kernel_and_the_planner() {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR"));
    let mut left = vec![root.join("cl"), root.join("src")];
    while let Some(path) = left.pop() {
        if path.is_dir() {
            left.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "cl" || it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            assert!(twinsor_kernels::sources().any(|known| known == text), "{path:?}");
        }
    }
}

#[test]
fn a_map_is_one_kernel_at_any_size_or_layout() {
    let kernel = |layout| {
        copy(nvidia(9), Operand { slot: 0, dtype: DType::F32, layout }).launches.remove(0).kernel
    };
    let matrix = Layout::contiguous(&[300, 41]);
    for layout in
        [matrix.flip(1), matrix.transpose(0, 1), matrix.narrow(1, 3, 7), matrix.insert(0, 5, 0)]
    {
        assert_eq!(kernel(layout), kernel(Layout::contiguous(&[1_000_000])));
    }
    assert_eq!(kernel(Layout::contiguous(&[300, 48]).transpose(0, 1)).name(), "map_transposed");
    assert!(kernel(Layout::contiguous(&[1 << 31])).source().contains("#define WIDE 1"));
}

#[test]
fn a_product_takes_the_kernel_that_suits_it() {
    let large = [4096; 3];
    for (traits, dtype, sizes, kernels, path) in [
        (cpu(8), DType::F32, large, &["pack_panels", "pack_panels", "matmul_panels"][..], None),
        (cpu(8), DType::F32, [4096, 4096, 1], &["matmul_block_dots"], None),
        (cpu(16), DType::F32, [4096, 4096, 8], &["map", "matmul_block_dots"], None),
        (gpu(32, 16 << 10, 8), DType::F32, [64, 16, 64], &["matmul_dots"], None),
        (nvidia(9), DType::F32, [1, 768, 2304], &["matmul_dots"], None),
        (nvidia(9), DType::F32, [64, 100_000, 64], &["matmul_tiles", "split_k_sum"], None),
        (nvidia(9), DType::F32, large, &["matmul_tiles"], None),
        (nvidia(7), DType::F16, large, &["matmul_tiles"], None),
        (nvidia(8), DType::F16, large, &["matmul_tiles"], Some(VendorPath::Products)),
        (nvidia(9), DType::BF16, large, &["matmul_hopper"], Some(VendorPath::Hopper)),
        (
            nvidia(9),
            DType::F16,
            [4096, 4095, 4096],
            &["map", "matmul_hopper"],
            Some(VendorPath::Hopper),
        ),
        (
            Traits { tf32: true, ..nvidia(9) },
            DType::F32,
            large,
            &["map_transposed", "matmul_hopper"],
            Some(VendorPath::HopperTf32),
        ),
    ] {
        let plan = matmul(traits, dtype, sizes);
        assert_eq!(
            (&names(&plan)[..], plan.vendor_path),
            (kernels, path),
            "{dtype} {sizes:?} on {traits:?}"
        );
    }
}

#[test]
fn an_optional_op_without_a_kernel_is_left_to_the_core() {
    let softmax = |shape: [usize; 3]| {
        let [input, output] = [0, 1].map(|slot| operand(slot, DType::F32, &shape));
        names(&planned(nvidia(9), Plan::softmax, Softmax { log: false, input, output }))
    };
    assert_eq!(softmax([9, 16384, 1]), ["softmax"]);
    assert!(softmax([9, 16385, 1]).is_empty() && softmax([9, 16, 2]).is_empty());
    assert_eq!(names(&centred(nvidia(9), DType::F32, [4096, 50_257])), ["map_reduce"]);
    assert!(names(&centred(nvidia(9), DType::F32, [1, 1 << 24])).is_empty());
    assert_eq!(names(&attention(nvidia(9), DType::F32, 8)), ["attention_tiles"]);
    assert_eq!(names(&attention(nvidia(9), DType::F16, 8)), ["attention_tensor_cores"]);
    assert_eq!(names(&attention(nvidia(9), DType::F32, 7)), ["attention_decode"]);
    assert!(names(&attention(cpu(8), DType::F32, 7)).is_empty());
}

#[test]
fn a_gpu_gets_the_kernels_of_its_profile() {
    const AMD: &str = "Advanced Micro Devices, Inc.";
    const INTEL: &str = "Intel(R) Corporation";
    const NVIDIA: &str = "NVIDIA Corporation";
    for (vendor, name, capability, profile, [rows, subgroup], kernel) in [
        (INTEL, "Intel(R) UHD Graphics 620", None, "intel-gen9", [8, 8], "matmul_registers"),
        (INTEL, "Intel(R) UHD Graphics 770", None, "intel-xe-lp", [8, 8], "matmul_registers"),
        (INTEL, "Intel(R) Iris(R) Xe Graphics", None, "intel-xe-lp", [8, 8], "matmul_registers"),
        (INTEL, "Intel(R) Arc(TM) A770 Graphics", None, "intel-arc", [8, 8], "matmul_registers"),
        (AMD, "gfx906:sramecc+:xnack-", None, "amd-gcn", [4, 0], "matmul_tiles"),
        (AMD, "gfx1030", None, "amd-rdna", [8, 0], "matmul_tiles"),
        (
            "AMD",
            "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 15.0.6)",
            None,
            "amd-rdna",
            [8, 0],
            "matmul_tiles",
        ),
        ("ARM", "Mali-G78 r1p1", None, "mali", [4, 0], "matmul_registers"),
        ("QUALCOMM", "QUALCOMM Adreno(TM) 740", None, "adreno", [8, 0], "matmul_registers"),
        ("Apple", "Apple M1", None, "apple", [4, 0], "matmul_tiles"),
        (
            "Imagination Technologies",
            "PowerVR Rogue GE8320",
            None,
            "cautious",
            [4, 0],
            "matmul_tiles",
        ),
        (NVIDIA, "GeForce GT 730", Some(3), "cautious", [4, 0], "matmul_tiles"),
        (NVIDIA, "NVIDIA H200", Some(9), "nvidia-hopper", [16, 0], "matmul_tiles"),
        (NVIDIA, "NVIDIA GeForce RTX 5080", Some(12), "nvidia-blackwell", [16, 0], "matmul_tiles"),
    ] {
        assert_eq!(Profile::of(vendor, name, capability).name, profile, "{name}");
        let plan = matmul(typical(profile), DType::F32, [4096; 3]);
        let source = plan.launches[0].kernel.source();
        assert_eq!(names(&plan), [kernel], "{name}");
        assert!(source.contains(&format!("#define ITEM_ROWS {rows}\n")), "{name}");
        assert!(source.contains(&format!("#define SUBGROUP {subgroup}\n")), "{name}");
    }
}

#[test]
fn without_its_subgroups_a_gpu_takes_the_family_that_suits_its_local_memory() {
    let closed = Traits { vendor_paths: VendorPaths::NONE, ..typical("intel-arc") };
    for (has_local_memory, kernel) in [(true, "matmul_tiles"), (false, "matmul_registers")] {
        let plan = matmul(Traits { has_local_memory, ..closed }, DType::F32, [4096; 3]);
        assert_eq!((&names(&plan)[..], plan.vendor_path), (&[kernel][..], None));
    }
}

#[test]
fn products_of_bytes_take_the_integer_dot_product() {
    for profile in Profile::ALL {
        let plan = matmul(typical(profile.name), DType::I8, [1024; 3]);
        let takes_it = plan.vendor_path == Some(VendorPath::IntegerDot);
        assert_eq!(takes_it, profile.typical.integer_dot.is_some(), "{}", profile.name);
    }
}

#[test]
fn every_variant_has_a_name_of_its_own() {
    assert!(Variant::all().all(|variant| Variant::named(&variant.to_string()) == Some(variant)));
}
