//! Sorts, gathers, scatters and other lookups.

use super::*;

fn sort(dtype: DType, shape: &[usize]) -> Sort {
    let [input, values] = [0, 1].map(|slot| dense(slot, dtype, shape));
    Sort { descending: true, input, values, indices: dense(2, DType::I32, shape) }
}

#[test]
fn every_sort_is_valid() {
    for &dtype in DType::ALL {
        check(dtype, |target| {
            [[3, 5000], [1, 1 << 21]].map(|shape| plan::sort(&sort(dtype, &shape), target)).into()
        });
    }
}

#[test]
fn a_radix_sort_has_a_pass_for_each_byte_that_matters() {
    let passes = |(dtype, length)| {
        let plan = plan::sort(&sort(dtype, &[1, length]), &LARGE_GPU).unwrap();
        plan.launches.iter().filter(|launch| launch.shader.kernel.name == "radix_scatter").count()
    };
    let long = [DType::I8, DType::BF16, DType::F16, DType::F32, DType::F64].map(|it| (it, 1 << 21));
    assert_eq!(long.map(passes), [1, 2, 3, 4, 0]);
    assert_eq!([(DType::I8, 2048), (DType::F32, 1 << 20)].map(passes), [0, 0]);
}

#[test]
fn what_cannot_be_bound_is_refused_with_the_limit() {
    let error = plan::sort(&sort(DType::F32, &[1, 1 << 26]), &Target::BASELINE).unwrap_err();
    assert!(error.to_string().contains("largest storage binding is 134217728 bytes"), "{error}");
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
        let weights = dense(2, widened(dtype), &[4, 7]);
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
