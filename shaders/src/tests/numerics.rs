//! Transforms and factorisations.

use super::*;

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
