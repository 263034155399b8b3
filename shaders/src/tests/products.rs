//! Products, convolutions and attention.

use super::*;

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
