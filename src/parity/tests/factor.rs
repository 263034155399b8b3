//! Factorisations: a wrong one is caught, and two right ones may differ.

use twinsor_core::op::{Method, Op};

use super::*;
use crate::linalg::{self, Basis, Triangle};
use crate::{DType, s};

fn definite(size: usize, on: &Device) -> Result<Tensor> {
    let root = values(&[2, size, size], on);
    Ok(root.matmul(&root.transpose(1, 2)?)? + Tensor::eye(size, size, DType::F32, on)?)
}

const FACTORS: [(&str, Program); 4] = [
    ("LU factorisation", |on| Ok(linalg::lu(&values(&[2, 40, 37], on))?.1)),
    ("Cholesky factorisation", |on| linalg::cholesky(&definite(37, on)?)),
    ("QR panel", |on| Ok(linalg::qr(&values(&[2, 40, 7], on), Basis::Reduced)?.1)),
    ("triangular solve", |on| {
        linalg::solve_triangular(&definite(37, on)?, &values(&[37, 3], on), Triangle::Lower)
    }),
];

/// A device that changes element `[1, column, row]` of the first output of ops of that `kind`.
fn spoiling(kind: &'static str, [column, row]: [usize; 2], change: fn(f32) -> f32) -> Plan {
    Plan::with(move |done| {
        if done.op.description().name() == kind {
            let output = done.op.outputs()[0];
            let element = output.layout.select(0, 1).select(0, column).select(0, row);
            done.change_at(output, element.offset, change);
        }
    })
}

#[test]
fn one_wrong_element_of_any_factor() {
    for (kind, program) in FACTORS {
        for place in [[0, 0], [2, 2], [2, 36]] {
            caught(spoiling(kind, place, |x| x + 1e-3 * x.abs().max(1.0)), program);
            caught(spoiling(kind, place, |_| f32::NAN), program);
        }
        caught(wrong_edge(kind), program);
    }
}

#[test]
fn one_wrong_element_on_the_way_to_a_spectrum() {
    let steps: [(&str, Program); 3] = [
        ("tridiagonal reduction", |on| linalg::eigvalsh(&values(&[2, 9, 9], on))),
        ("bidiagonal reduction", |on| linalg::svdvals(&values(&[2, 9, 9], on))),
        ("Jacobi rotations", |on| linalg::svdvals(&values(&[8, 9, 9], on))),
    ];
    for (kind, program) in steps {
        for place in [[0, 0], [2, 3], [2, 8], [8, 8]] {
            caught(spoiling(kind, place, |x| x + 1e-3 * x.abs().max(1.0)), program);
            caught(spoiling(kind, place, |_| f32::NAN), program);
        }
    }
}

#[test]
fn the_compositions_of_a_spectrum_are_accepted() -> Result<()> {
    let on = twin([Plan { composes: true, ..Plan::default() }, Plan::default()], Policy::default());
    for shape in [[2, 9, 9], [8, 5, 5], [8, 2, 2], [1, 1, 1]] {
        linalg::eigh(&values(&shape, &on))?.1.realize()?;
        linalg::svd(&values(&shape, &on), Basis::Reduced)?.0.realize()?;
    }
    Ok(())
}

#[test]
fn a_pivot_that_was_passed_over() {
    // These are the factors without the swap. They multiply out, but are not stable.
    let plan = Plan::with(|done| {
        if let Op::Factor(op) = &done.op
            && let Method::Lu(order) = &op.method
        {
            for (address, element) in [1.0, 2.0, 3.0, -2.0].into_iter().enumerate() {
                done.change_at(&op.output, address, |_: f32| element);
            }
            (0..2).for_each(|row| done.change_at(order, row, |_: i32| row as i32));
        }
    });
    caught(plan, |on| Ok(linalg::lu(&Tensor::new([[1.0f32, 3.0], [2.0, 4.0]], on)?)?.1));
}

#[test]
fn rounding_may_pick_other_pivots_and_break_down_elsewhere() -> Result<()> {
    let composing = Plan { composes: true, ..Plan::default() };
    // Past the third step, all that is left of this matrix is rounding.
    let deficient = |on: &Device| {
        let root = values(&[40, 3], &Device::cpu());
        root.matmul(&root.t()?)?.to_device(on)
    };
    let permutation = |on: &Device| linalg::lu(&deficient(on)?)?.0.to_vec::<f32>();
    assert_ne!(permutation(&composing.device())?, permutation(&Device::cpu())?);

    let on = twin([composing, Plan::default()], Policy::default());
    permutation(&on)?;
    linalg::qr(&deficient(&on)?, Basis::Reduced)?.0.realize()?;
    assert!(matches!(linalg::cholesky(&deficient(&on)?), Err(Error::Numerical(_))));
    for special in [f32::NAN, f32::INFINITY, f32::MAX, 1e-40] {
        let mut a = values(&[37, 37], &on);
        a.assign(s![5..7, 3], special)?;
        linalg::det(&a)?.realize()?;
        linalg::qr(&a, Basis::Reduced)?.0.realize()?;
        linalg::solve_triangular(&a, &a, Triangle::UnitLower)?.realize()?;
        assert!(matches!(linalg::cholesky(&a), Err(Error::Numerical(_))));
    }
    Ok(())
}
