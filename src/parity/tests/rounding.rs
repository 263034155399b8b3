//! What a correct device may do raises no alarm.

use twinsor_core::expr::{Binary, Unary};

use super::*;
use crate::DType;

/// Runs `program` with `plan` on either side, where it must change the result and yet pass.
#[track_caller]
fn passes(plan: Plan, program: impl Fn(&Device) -> Result<Tensor>) {
    for plans in [[plan.clone(), Plan::default()], [Plan::default(), plan]] {
        let twin = twin(plans, Policy::default());
        run(&program, &twin).unwrap();
        let summary = twin.twin_summary().unwrap();
        assert!(summary.tallies.iter().any(|tally| tally.largest_error > 0.0), "{summary}");
    }
}

/// A device on which ops that end with a rule that is `chosen` give `value` at their last element.
fn giving<T: bytemuck::Pod + Send + Sync>(value: T, chosen: fn(NodeRule) -> bool) -> Plan {
    Plan::with(move |done| {
        if last_rule(&done.op).is_some_and(chosen) {
            done.change_last(|_| value);
        }
    })
}

#[test]
fn a_last_bit_may_tip_a_floor_or_a_comparison_but_only_at_the_brink() {
    let floor = |x: f32| move |on: &Device| Ok(Tensor::new([x], on)?.sqrt().floor());
    let lower = giving(2.0f32, |rule| matches!(rule, NodeRule::Unary(Unary::Floor, _)));
    passes(lower.clone(), floor(9.0));
    caught(lower, floor(9.001));

    let less = |x: f32| move |on: &Device| Ok(Tensor::new([x], on)?.sqrt().lt(3.0));
    let true_ = giving(1u8, |rule| matches!(rule, NodeRule::Binary(Binary::Lt, _)));
    passes(true_.clone(), less(9.0));
    caught(true_, less(9.001));
}

#[test]
fn a_last_bit_may_tip_a_count_or_a_position() {
    let x = |on: &Device| Tensor::new([1.0f32, 1.0, 0.0], on);
    let one_more = Plan::with(|done| {
        if matches!(done.op, Op::Reduce(_)) {
            done.change_last(|count: i32| count + 1);
        }
    });
    passes(one_more.clone(), |on| x(on)?.exp().argmax(0));
    passes(one_more.clone(), |on| x(on)?.exp().gt(std::f32::consts::E).sum(0));
    caught(one_more, |on| x(on)?.exp().gt(2.0).sum(0));
}

#[test]
fn cancellation_may_leave_nothing_but_rounding() {
    let is_sub = |rule| matches!(rule, NodeRule::Binary(Binary::Sub, _));
    let program = |on: &Device| Ok(Tensor::new([0.0f32], on)?.exp() - 1.0);
    passes(giving(f32::EPSILON, is_sub), program);
    caught(giving(1e-5f32, is_sub), program);

    // In f32, and in this order, the 1 is lost.
    let terms = |on: &Device| Tensor::new([[1e8f32, 1.0, -1e8]], on);
    let lost = Plan::with(|done| {
        if !matches!(done.op, Op::Map(_)) {
            done.change_last(|x: f32| if x == 1.0 { 0.0 } else { x });
        }
    });
    passes(lost.clone(), |on| terms(on)?.sum(1));
    passes(lost.clone(), |on| terms(on)?.cumsum(1));
    passes(lost, |on| terms(on)?.matmul(&Tensor::new([[1.0f32]; 3], on)?));
}

#[test]
fn like_terms_may_all_round_one_way() {
    let rising = vec![0.1f32; 30_000];
    for terms in [rising.clone(), [rising, vec![-0.3; 10_000]].concat()] {
        let exact = terms.iter().map(|&term| f64::from(term)).sum::<f64>() as f32;
        let in_turn: f32 = terms.iter().sum();
        let plan = Plan::with(move |done| {
            if matches!(done.op, Op::Matmul(_)) {
                done.change_last(|x: f32| if (x - exact).abs() < 1e-3 { in_turn } else { x });
            }
        });
        passes(plan, |on| {
            let row = Tensor::from_slice(&terms, [1, terms.len()], on)?;
            row.matmul(&Tensor::ones([terms.len(), 1], DType::F32, on)?)
        });
    }
}

#[test]
fn a_denormal_may_be_flushed_on_the_way() {
    let zero = || Plan::with(|done| done.change_last(|_: f32| 0.0));
    let tiny = |x: f32| move |on: &Device| Tensor::new([[x]], on);
    passes(zero(), |on| Ok(tiny(1e-40)(on)? * 1e30));
    passes(zero(), |on| Ok(tiny(1e-20)(on)? * 1e-20 * 1e30));
    passes(zero(), |on| tiny(1e-40)(on)?.matmul(&tiny(1e30)(on)?));
    caught(zero(), |on| Ok(tiny(1e-37)(on)? * 1e30));

    let as_equals = Plan::with(|done| done.change_all(|_: f32| 0.0));
    passes(as_equals, |on| Tensor::new([2e-40f32, 1e-40], on)?.argsort(0, Order::Ascending));
}

#[test]
fn every_composition_agrees_with_the_reference() {
    let twin =
        twin([Plan { composes: true, ..Plan::default() }, Plan::default()], Policy::default());
    for (kind, program) in KINDS {
        run(program, &twin).expect(kind);
    }
}

#[test]
fn a_composition_in_f32_is_as_good_as_the_reference() {
    let composes = Plan { composes: true, ..Plan::default() };
    let kinds = ["softmax", "attention", "attention backward"];
    for (_, program) in KINDS.into_iter().filter(|(kind, _)| kinds.contains(kind)) {
        passes(composes.clone(), program);
    }
    passes(composes, |on| (values(&[5, 67], on) + 1000.0).layer_norm([67], None, None, 1e-5));
}
