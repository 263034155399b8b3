//! The twin on devices with planted faults, which only these tests can make.

mod factor;
mod faults;
mod faulty;
#[cfg(feature = "io")]
mod replay;
mod rounding;
mod running;
mod sparse_product;
#[cfg(feature = "parity")]
mod steps;

use twinsor_core::expr::NodeRule;
use twinsor_core::op::Op;
use twinsor_twin::Policy;

use self::faulty::{Plan, twin};
use super::{Blame, Disagreement};
use crate::{AttentionOptions, ConvOptions, Device, Error, Keep, Order, Result, Tensor};

/// Values between -1 and 1 in no order.
fn values(shape: &[usize], device: &Device) -> Tensor {
    let count = shape.iter().product();
    let values: Vec<_> = (0..count).map(|i| ((i * i % 1009 + i) as f32).sin()).collect();
    Tensor::from_slice(&values, shape, device).unwrap()
}

fn last_rule(op: &Op) -> Option<NodeRule> {
    op.fused().and_then(|fused| fused.expr.nodes.last()).map(|node| node.rule)
}

type Program = fn(&Device) -> Result<Tensor>;

/// A program for each kind of op, which ends with that op and gives f32 or i32.
const KINDS: [(&str, Program); 21] = [
    ("map", |on| Ok(values(&[7, 45], on).exp())),
    ("sum reduction", |on| values(&[5, 1031], on).sum(1)),
    ("argmax", |on| values(&[5, 67], on).argmax(1)),
    ("sum scan", |on| values(&[3, 67], on).cumsum(1)),
    ("sort", |on| values(&[3, 67], on).argsort(1, Order::Ascending)),
    ("gather", |on| values(&[9, 5], on).index_select(0, &Tensor::new([8, 0, 3], on)?)),
    ("scatter", |on| {
        let (index, all) = (Tensor::new([8, 0], on)?, Tensor::new([true], on)?);
        let (target, given) = (values(&[9], on).into_raw(), values(&[2], on));
        let indices = twinsor_core::raw::Indices::Checked;
        target.place(0, index.raw(), given.raw(), all.raw(), indices).map(Tensor::from_raw)
    }),
    ("scatter-reduce", |on| {
        values(&[9, 5], on).index_add(0, &Tensor::new([8, 0, 8], on)?, values(&[3, 5], on))
    }),
    ("search", |on| {
        Tensor::new([-0.5f32, 0.0, 0.25], on)?.searchsorted(&values(&[7], on), crate::Side::Left)
    }),
    ("weighted gather", |on| {
        let options = crate::InterpolateOptions::default().mode(crate::Interpolation::Linear);
        values(&[2, 3, 5], on).interpolate(7, options)
    }),
    ("max pool", |on| {
        values(&[2, 5, 7], on).max_pool2d(3, crate::MaxPoolOptions::default().padding(1))
    }),
    ("distances", |on| values(&[5, 9], on).cdist(&values(&[3, 9], on), 1)),
    ("matmul", |on| values(&[9, 384], on).matmul(&values(&[384, 17], on))),
    ("softmax", |on| values(&[5, 67], on).softmax(1)),
    ("layer norm", |on| values(&[5, 67], on).layer_norm([67], None, None, 1e-5)),
    ("convolution", |on| {
        let options = ConvOptions::default().padding(1);
        values(&[1, 3, 9, 9], on).conv2d(&values(&[4, 3, 3, 3], on), None, options)
    }),
    ("fft", |on| {
        let spectrum = crate::fft::rfft(&values(&[3, 67], on), 1, Default::default())?;
        Ok(spectrum.imag().clone())
    }),
    ("attention", |on| {
        let x = values(&[1, 2, 19, 16], on);
        x.scaled_dot_product_attention(&x, &x, AttentionOptions::default())
    }),
    ("attention backward", |on| {
        let x = values(&[1, 2, 19, 16], on).requires_grad();
        let y = x.scaled_dot_product_attention(&x, &x, AttentionOptions::default())?;
        Ok(y.sum(..)?.grad([&x], Default::default())?[0].clone())
    }),
    ("map_batch", |on| Tensor::cat(&[values(&[7, 45], on), values(&[7, 3], on).exp()], 1)),
    ("fused reduction", |on| {
        let x = values(&[5, 67], on);
        Ok(&x * (x.square().mean(Keep(1))? + 1e-5).rsqrt())
    }),
];

/// A device on which the last element of ops of that `kind` is off by one, or by a thousandth.
fn wrong_edge(kind: &'static str) -> Plan {
    Plan::with(move |done| match done.op.outputs().last() {
        _ if done.op.description().name() != kind => {}
        Some(output) if output.dtype.is_float() => {
            done.change_last(|x: f32| x + 1e-3 * x.abs().max(1.0))
        }
        _ => done.change_last(|x: i32| x + 1),
    })
}

fn run(program: impl Fn(&Device) -> Result<Tensor>, device: &Device) -> Result<()> {
    program(device)?.realize().map(drop)
}

/// Runs `program` with `plan` on either side of a twin, and gives what caught it on the first.
#[track_caller]
fn caught(plan: Plan, program: impl Fn(&Device) -> Result<Tensor>) -> Disagreement {
    let sides = [[Plan::default(), plan.clone()], [plan, Plan::default()]];
    let [second, first] = sides.map(|plans| {
        let error = run(&program, &twin(plans, Policy::default())).expect_err("it went unseen");
        assert!(matches!(error, Error::Disagreement(_)), "{error}");
        Disagreement::of(&error).unwrap().clone()
    });
    assert_eq!([first.blame(), second.blame()], [Blame::First, Blame::Second], "{first}\n{second}");
    assert_eq!((first.op(), first.element()), (second.op(), second.element()));
    first
}
