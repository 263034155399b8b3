//! Each fault is caught on either side, and blamed on that side.

use twinsor_core::Label;
use twinsor_core::expr::{Node, NodeRule, Unary};
use twinsor_core::op::{Op, Reduction};

use super::*;
use crate::{DType, Scalar, f16, s};

#[test]
fn a_wrong_edge_element_of_every_kind_of_op() {
    for (kind, program) in KINDS {
        let found = caught(wrong_edge(kind), program);
        assert!(found.to_string().contains("the only wrong one"), "{kind}: {found}");
        assert_eq!(found.reference(), Some(found.values()[1]), "{kind}");
    }
}

#[test]
fn a_dropped_nan() {
    let plan = Plan::with(|done| done.change_all(|x: f32| if x.is_nan() { 0.5 } else { x }));
    let x = |on: &Device| Tensor::new([[0.25f32, 0.5], [f32::NAN, 0.5]], on);
    let programs: [&dyn Fn(Tensor) -> Result<Tensor>; 6] = [
        &|x| Ok(x.maximum(0.5)),
        &|x| x.amax(1),
        &|x| x.sum(1),
        &|x| x.cumsum(1),
        &|x| x.softmax(1),
        &|x| x.matmul(&x),
    ];
    for program in programs {
        let found = caught(plan.clone(), |on| program(x(on)?));
        assert_eq!(found.values()[0], Scalar::Float(0.5), "{found}");
    }
}

#[test]
fn a_nan_from_nowhere() {
    for (kind, program) in
        KINDS.into_iter().filter(|(kind, _)| !["argmax", "sort", "search"].contains(kind))
    {
        let plan = Plan::with(move |done| {
            if done.op.description().name() == kind {
                done.change_last(|_: f32| f32::NAN);
            }
        });
        caught(plan, program);
    }
}

#[test]
fn a_wrong_tie() {
    let x = |on: &Device| Tensor::new([1.0f32, 9.0, 9.0], on);
    let last_wins = Plan::with(|done| {
        if matches!(&done.op, Op::Reduce(op) if op.reduction == Reduction::ArgMax) {
            done.change_last(|_: i32| 2);
        }
    });
    let found = caught(last_wins.clone(), |on| x(on)?.argmax(0));
    assert_eq!(found.values(), [2, 1].map(Scalar::Integer));
    assert_eq!(caught(last_wins, |on| (x(on)? * 2.0).argmax(0)).op(), Some("argmax"));

    let unstable = Plan::with(|done| {
        if let Op::Sort(op) = &done.op {
            (1..3).for_each(|at| done.change_at(&op.indices, at, |index: i32| 3 - index));
        }
    });
    caught(unstable, |on| x(on)?.argsort(0, Order::Ascending));

    let away_from_zero = Plan::with(|done| done.change_last(|_: f32| 3.0));
    caught(away_from_zero, |on| Ok(Tensor::new([2.5f32], on)?.round()));
}

#[test]
fn a_function_just_past_its_tolerance() {
    let off_by = |ulps: u32| Plan::with(move |done| done.change_last(|bits: u32| bits + ulps));
    let exp = |on: &Device| Ok(values(&[9], on).exp());
    run(exp, &twin([off_by(3), Plan::default()], Policy::default())).unwrap();
    caught(off_by(5), exp);
    caught(off_by(1), |on| Ok(values(&[9], on) + 1.0));

    let half = Plan::with(|done| done.change_last(|bits: u16| bits + 2));
    caught(half, |on| Ok(Tensor::new([f16::ONE], on)?.exp()));
}

#[test]
fn one_term_missing_from_a_long_sum() {
    let plan = Plan::with(|done| {
        if matches!(done.op, Op::Matmul(_) | Op::Reduce(_)) {
            done.change_last(|x: f32| x - 0.25);
        }
    });
    caught(plan.clone(), |on| values(&[2, 4096], on).matmul(&values(&[4096, 3], on)));
    caught(plan, |on| values(&[2, 10_000], on).sum(1));
}

/// A device whose `tanh` is wrong at the last element, and so is whatever is fused after it.
fn wrong_tanh() -> Plan {
    Plan::with(|done| {
        let is_tanh = |node: &Node| matches!(node.rule, NodeRule::Unary(Unary::Tanh, _));
        match &done.op {
            Op::MapBatch(batch) => {
                for map in batch.maps.iter().filter(|map| map.values.expr.nodes.iter().any(is_tanh))
                {
                    let layout = &map.outputs[0].layout;
                    let last = layout.address(layout.numel() - 1);
                    done.change_at(&map.outputs[0], last, |x: f32| x + 0.125);
                }
            }
            op if op.fused().is_some_and(|fused| fused.expr.nodes.iter().any(is_tanh)) => {
                done.change_last(|x: f32| x + 0.125);
            }
            _ => {}
        }
    })
}

#[test]
fn the_faulty_node_is_named_with_its_line() {
    let tanh = |x: Tensor| (x.tanh(), line!());
    let line = tanh(values(&[1], &Device::cpu())).1;
    let after = |x: Tensor| tanh(x * 0.1).0 + 1.0;
    let programs: [&dyn Fn(Tensor) -> Result<Tensor>; 5] = [
        &|x| Ok(after(x)),
        &|x| after(x).sum(1),
        &|x| Ok(after(x.matmul(&x)?)),
        &|x| Ok(after(x.sum(Keep(1))?) * &x),
        &|x| Tensor::cat(&[x.exp(), after(x.clone()), x], 1),
    ];
    for program in programs {
        let found = caught(wrong_tanh(), |on| program(values(&[33, 33], on)));
        assert_eq!((found.op(), found.location().unwrap().line()), (Some("tanh"), line), "{found}");
    }
}

#[test]
fn a_label_follows_its_ops_into_a_later_launch() {
    let labels = ["node `first`", "node `second`"].map(Label::new);
    let found = caught(wrong_tanh(), |on| {
        let bent = labels[0].apply(|| values(&[9], on).tanh());
        Ok(labels[1].apply(|| bent + 1.0))
    });
    assert!(found.to_string().contains("(in node `first`, at src"), "{found}");
}

#[test]
fn the_plain_result_that_a_product_stores_beside_its_epilogue_is_judged() {
    let plan = Plan::with(|done| {
        if matches!(&done.op, Op::Matmul(op) if !op.extra_outputs.is_empty()) {
            done.change_last(|x: f32| x + 0.125);
        }
    });
    caught(plan, |on| {
        let product = values(&[9, 40], on).matmul(&values(&[40, 17], on))?;
        product.relu().realize()?;
        Ok(product)
    });
}

#[test]
fn a_faulty_product_or_reduction_is_told_from_what_is_fused_with_it() {
    let x = |on: &Device| values(&[33, 33], on);
    let found = caught(wrong_edge("matmul"), |on| Ok(x(on).matmul(&x(on))? + x(on)));
    assert!(found.to_string().contains("node 1 of 2"), "{found}");
    assert_eq!(found.op(), Some("matmul"));
    let found = caught(wrong_edge("sum reduction"), |on| x(on).exp().sum(1));
    assert!(found.to_string().contains("node 2 of 2"), "{found}");
    assert_eq!(found.op(), Some("sum"));
}

#[test]
fn a_fault_that_only_a_fused_kernel_has() {
    let plan = Plan::with(|done| {
        if done.op.fused().is_some_and(|fused| fused.expr.nodes.len() > 3) {
            done.change_last(|x: f32| x * 1.0001);
        }
    });
    let found = caught(plan, |on| Ok((values(&[67], on).exp() + 1.0).sqrt()));
    assert!(found.to_string().contains("the fault lies in fusing them"), "{found}");
}

#[test]
fn the_report_has_all_the_facts() {
    let line = line!() + 3;
    let found = caught(wrong_tanh(), |on| {
        let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], on)?;
        Ok((x.matmul(&x)? * 0.1).tanh() + 1.0)
    });
    let expected = format!(
        "tanh: cpu:a and cpu:b disagree (at {}:{line})
  op         tanh of f32 [1, 2, 2] to f32 [1, 2, 2]
  fused      it is node 3 of 4 in matmul (mul, tanh, add) of f32 [1, 2, 2], f32 [1, 2, 2] to f32 [1, 2, 2]
  element    [0, 1, 1] of the result, the only wrong one
  first      1.100743 on cpu:a (built-in CPU)
  second     0.9757431 on cpu:b (built-in CPU)
  reference  0.9757431
  verdict    the first device, cpu:a, is wrong",
        file!()
    );
    assert_eq!(found.to_string(), expected);
}

#[test]
fn two_wrong_devices_are_both_blamed() {
    let plans = [0.5, 0.25].map(|by| Plan::with(move |done| done.change_last(|x: f32| x + by)));
    let error = run(KINDS[0].1, &twin(plans, Policy::default())).unwrap_err();
    assert_eq!(Disagreement::of(&error).unwrap().blame(), Blame::Both);
}

#[test]
fn a_write_beside_its_window() {
    for beside in [-1, 5] {
        let plan = Plan::with(move |done| {
            let output = done.op.outputs()[0];
            done.change_at(output, output.layout.offset.wrapping_add_signed(beside), |_| 7.0f32);
        });
        let found = caught(plan, |on| {
            let mut x = values(&[2000], on);
            x.assign(s![1000..1005], 2.0).map(|()| x)
        });
        assert!(found.to_string().contains("around the output"), "{found}");
    }
}

#[test]
fn an_index_out_of_range_that_goes_unflagged() {
    let plan = Plan::with(|done| {
        if let Op::Gather(op) = &done.op {
            done.change_at(&op.source.fault, op.source.fault.layout.offset, |_| 0u32);
        }
    });
    let found = caught(plan, |on| values(&[3], on).index_select(0, &Tensor::new([3], on)?));
    assert!(found.to_string().contains("index out of range"), "{found}");
}

#[test]
fn a_write_that_differs_leaves_its_tensor_as_it_was() {
    let twin = twin([wrong_edge("map"), Plan::default()], Policy::default());
    let mut x = values(&[300], &twin);
    let before = x.to_vec::<f32>().unwrap();
    assert!(matches!(x.try_add_assign(1.0), Err(Error::Disagreement(_))));
    assert!(matches!(x.assign(s![200..], 1.0), Err(Error::Disagreement(_))));
    assert_eq!(x.to_vec::<f32>().unwrap(), before);
}

#[test]
fn a_fault_in_what_the_second_cannot_run_is_caught_by_the_reference() {
    let first = Plan::with(|done| done.change_last(|x: f64| x * (1.0 + 1e-12)));
    let twin =
        twin([first, Plan { lacks: Some(DType::F64), ..Plan::default() }], Policy::default());
    let error = run(|on| Ok(Tensor::new([1.0f64], on)?.exp()), &twin).unwrap_err();
    let found = Disagreement::of(&error).unwrap();
    assert_eq!((found.blame(), &found.devices()[1].spec[..]), (Blame::First, "cpu"));
}
