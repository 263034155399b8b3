//! A program on a twin: its results, its counters, and what the checking costs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use twinsor_core::op::Operand;
use twinsor_core::op::custom::{Argument, Custom};

use super::*;
use crate::parity::Tally;
use crate::{DType, s};

fn carrying_on(plans: [Plan; 2]) -> Device {
    twin(plans, Policy { carry_on: true, ..Policy::default() })
}

fn tallies(twin: &Device) -> Vec<Tally> {
    twin.twin_summary().unwrap().tallies
}

#[test]
fn carrying_on_keeps_the_first_result_and_counts() {
    let (exp, alone) = (KINDS[0].1, wrong_edge("map").device());
    let twin = carrying_on([wrong_edge("map"), Plan::default()]);
    for _ in 0..2 {
        let [found, expected] = [&twin, &alone].map(|on| exp(on).unwrap().to_vec::<f32>().unwrap());
        assert_eq!(found, expected);
    }
    run(KINDS[1].1, &twin).unwrap();
    let summary = twin.twin_summary().unwrap();
    let counts = summary.tallies.iter().map(|tally| (tally.op, tally.runs, tally.disagreements));
    assert_eq!(counts.collect::<Vec<_>>(), [("exp", 2, 2), ("sum", 1, 0)]);
    assert!((0.9e-3..3e-3).contains(&summary.tallies[0].largest_error), "{summary}");
    assert!(!summary.agrees() && summary.to_string().contains("cpu:a, is wrong"), "{summary}");
}

#[test]
fn the_counters_are_those_of_the_first_device_alone() {
    let composes = || Plan { composes: true, ..Plan::default() };
    let (twin, alone) = (carrying_on([composes(), wrong_edge("matmul")]), composes().device());
    for (_, program) in KINDS {
        run(program, &twin).and(run(program, &alone)).unwrap();
    }
    assert_eq!(twin.stats(), alone.stats());
}

#[test]
fn a_composition_is_checked_once_as_a_whole() {
    let twin = carrying_on([Plan { composes: true, ..Plan::default() }, Plan::default()]);
    let _ = values(&[5, 67], &twin).softmax(1).unwrap();
    assert!(twin.stats().launches > 1);
    let runs: Vec<_> = tallies(&twin).into_iter().map(|tally| (tally.kernel, tally.runs)).collect();
    assert_eq!(runs, [("softmax".into(), 1)]);
}

#[test]
fn what_the_second_cannot_run_is_counted() {
    let second = Plan { lacks: Some(DType::F64), max_operands: Some(6), ..Plan::default() };
    let twin = twin([Plan::default(), second], Policy::default());
    let x = || values(&[9], &twin);
    x().to_dtype(DType::F64).exp().to_dtype(DType::F32).sum(0).unwrap().realize().unwrap();
    (x() + x() + x() + x() + x() + x()).realize().unwrap();
    (x() * x() * x() * x() * x()).realize().unwrap();
    let counts: Vec<_> = tallies(&twin).iter().map(|it| (it.op, it.against_reference)).collect();
    assert_eq!(counts, [("sum", 1), ("add", 1), ("mul", 0)]);
}

#[test]
fn a_weight_moves_once_until_it_changes() {
    const WEIGHT: usize = 4 * 512 * 512;
    let plans = [Plan::default(), Plan::default()];
    let moved = plans.each_ref().map(|plan| plan.moved.clone());
    let twin = twin(plans, Policy::default());
    let mut weight = values(&[512, 512], &twin);
    let weights_moved_by = |work: &mut dyn FnMut() -> Result<()>| {
        moved.iter().for_each(|bytes| bytes.store(0, Relaxed));
        work().unwrap();
        moved.each_ref().map(|bytes| bytes.load(Relaxed) / WEIGHT)
    };
    let layers = |weight: &Tensor| {
        (0..5).try_for_each(|_| run(|on| values(&[1, 512], on).matmul(weight), &twin))
    };
    assert_eq!(weights_moved_by(&mut || layers(&weight)), [1, 1]);
    assert_eq!(weights_moved_by(&mut || layers(&weight)), [0, 0]);
    assert_eq!(weights_moved_by(&mut || weight.assign(s![300], 2.0)), [0, 0]);
    assert_eq!(weights_moved_by(&mut || layers(&weight)), [1, 1]);
    assert_eq!(twin.stats().copies, 0);
}

#[test]
fn threads_share_a_twin_and_only_the_faulty_op_fails() {
    let twin =
        twin([Plan { composes: true, ..Plan::default() }, wrong_edge("argmax")], Policy::default());
    let shared = values(&[9, 67], &twin);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10 {
                    let _ = shared.softmax(1).unwrap();
                    let _ = shared.index_select(0, &Tensor::new([8, 0], &twin).unwrap()).unwrap();
                    assert!(matches!(shared.argmax(1), Err(Error::Disagreement(_))));
                }
            });
        }
    });
    assert!(tallies(&twin).iter().map(|tally| tally.runs).eq([40; 3]));
}

#[test]
fn own_kernels_are_checked_against_each_other_or_counted_as_unchecked() {
    let adding = |by: f32| Plan {
        runs_kernels: true,
        ..Plan::with(move |done| done.change_last(|x: f32| x + by))
    };
    let launch = |plans| {
        let twin = carrying_on(plans);
        let x = values(&[9], &twin);
        let output = Operand { slot: 0, dtype: x.dtype(), layout: x.raw().layout().clone() };
        let (program, arguments) = (Arc::default(), vec![Argument::Output(output)]);
        let op = Op::Custom(Custom { program, items: vec![9], group: None, arguments, flops: 0 });
        twin.raw().execute(&op, &[x.raw().storage().unwrap()]).unwrap();
        let tally = tallies(&twin).remove(0);
        (tally.unchecked, tally.first_disagreement.map(|found| found.blame()))
    };
    assert_eq!(launch([adding(1.0), adding(1.000001)]), (0, None));
    assert_eq!(launch([adding(1.0), adding(1.001)]), (0, Some(Blame::Undecided)));
    assert_eq!(launch([adding(1.0), Plan::default()]), (1, None));
}
