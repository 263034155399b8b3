//! Reductions, scans, and ops on whole rows.

use super::*;

fn reduce(reduction: Reduction, dtype: DType, [kept, length]: [usize; 2], down: bool) -> Reduce {
    let mut input = dense(0, dtype, &[kept, length]);
    if down {
        input.layout = Layout::contiguous(&[length, kept]).transpose(0, 1);
    }
    let result = if matches!(reduction, Reduction::Fold(_)) { dtype } else { DType::I32 };
    let (values, output) = (fused(&input, &[]), dense(1, result, &[kept]));
    Reduce { reduction, values, shape: input.layout.shape, output }
}

#[test]
fn every_reduction_and_scan_is_valid() {
    for &dtype in DType::ALL {
        check(dtype, |target| {
            let mut plans = Vec::new();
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
fn a_vast_broadcast_is_refused() {
    let mut op = reduce(Reduction::Fold(Fold::Sum), DType::F32, [1, 1 << 55], false);
    op.values.inputs[0].layout.strides.fill(0);
    let error = plan::reduce(&op, &LARGE_GPU).unwrap_err();
    assert!(error.to_string().contains("more than 65536 launches"), "{error}");
}
