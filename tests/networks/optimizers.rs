//! Update rules, schedules and clipping.

use twinsor::optim::{
    Adam, AdamW, Optimizer, Rule, Schedule, Sgd, clip_grad_norm, clip_grad_value,
};
use twinsor::{DType, Device, Gradients, Param, Result, Tensor};

use crate::answers::Case;
use crate::common::on_each_device;
use crate::{assert_close, assert_fails, counted, cpu};

fn param(value: f64, dtype: DType, device: &Device) -> Result<Param> {
    let param = Param::new(Tensor::full([4], value, dtype, device)?)?;
    param.set_trainable(true);
    Ok(param)
}

/// Gradients whose elements are all `value`.
fn gradients(value: f64, params: &[&Param]) -> Result<Gradients> {
    let mut gradients = Gradients::default();
    for &param in params {
        let gradient = param.get().full_like(value)?;
        gradient.realize()?;
        gradients.insert(param, gradient)?;
    }
    Ok(gradients)
}

fn first(x: &Tensor) -> f32 {
    x.to_dtype(DType::F32).to_vec().unwrap()[0]
}

fn rules_match_pytorch(device: &Device) -> Result<()> {
    let (case, sgd, adam) = (Case("optimisers"), Sgd::new(0.1), Adam::new(0.1));
    let rules: [(_, Rule); 7] = [
        ("sgd", sgd.into()),
        ("momentum", sgd.momentum(0.9).dampening(0.2).weight_decay(0.05).into()),
        ("nesterov", sgd.momentum(0.8).nesterov(true).into()),
        ("adam", adam.into()),
        ("adam-decay", adam.betas(0.4, 0.9).eps(0.01).weight_decay(0.3).into()),
        ("amsgrad", adam.betas(0.9, 0.5).amsgrad(true).into()),
        ("adamw", AdamW::new(0.1).into()),
    ];
    for (name, rule) in rules {
        let param = Param::new(case.get("input.start", device)?)?;
        let mut optimizer = Optimizer::new([param.clone(), param.clone()], rule)?;
        for gradient in case.get("input.gradients", device)?.unbind(0)? {
            let mut gradients = Gradients::default();
            gradients.insert(&param, gradient)?;
            optimizer.step(&gradients)?;
        }
        case.check(&format!("output.{name}"), &param.get(), 1e-6);
    }
    Ok(())
}

#[test]
fn rules_follow_pytorchs_formulas() -> Result<()> {
    rules_match_pytorch(&cpu())
}

#[test]
#[ignore = "compiles a kernel for each rule"]
fn rules_follow_pytorchs_formulas_on_every_device() {
    on_each_device(rules_match_pytorch);
}

#[test]
fn schedules_give_pytorchs_rates() -> Result<()> {
    for (name, schedule) in [
        ("step", Schedule::step(5, 0.3)),
        ("cosine", Schedule::cosine(12, 0.05)),
        ("warmup", Schedule::cosine(8, 0.0).warmup(4, 0.1)),
        ("custom", Schedule::custom(|step| 1.0 / (1 + step) as f64)),
    ] {
        let rates: Vec<_> = (0..13).map(|step| schedule.rate(0.5, step)).collect();
        let rates = Tensor::from_slice(&rates, 13, &Device::cpu())?;
        Case("schedules").check(&format!("output.{name}"), &rates, 1e-12);
    }
    assert_eq!(Schedule::cosine(12, 0.05).rate(0.5, 20), 0.05);
    Ok(())
}

#[test]
fn a_step_takes_few_launches_and_reads_and_compiles_nothing() {
    on_each_device(|device| {
        let params = [param(1.0, DType::F32, device)?, param(1.0, DType::F16, device)?];
        let mut optimizer = Optimizer::new(params.clone(), AdamW::new(0.1))?
            .with_schedule(Schedule::cosine(4, 0.0).warmup(2, 0.0))?;
        for step in 0..8 {
            let mut gradients = gradients(step.into(), &params.each_ref())?;
            clip_grad_norm(&mut gradients, &params, 10.0).map(drop)?;
            let before = device.stats();
            optimizer.step(&gradients)?;
            let after = device.stats();
            // One launch makes both updates. The others decide whether they are skipped.
            let (launches, compiles) =
                (after.launches - before.launches, after.compiles - before.compiles);
            assert!(
                step == 0 || launches <= 10 && compiles == 0,
                "step {step}: {launches}, {compiles}"
            );
        }
        assert_eq!(device.stats().downloads, 0);
        Ok(())
    });
}

#[test]
fn small_steps_add_up_in_half_precision() -> Result<()> {
    let device = cpu();
    for dtype in [DType::F16, DType::BF16] {
        // Each step is far under the spacing of either dtype, and the gradient's square under f16's
        // least number.
        let weight = param(1.0, dtype, &device)?;
        let mut optimizer = Optimizer::new([weight.clone()], Adam::new(1.0 / 8192.0).eps(0.0))?;
        let tiny = gradients(1e-5, &[&weight])?;
        (0..512).try_for_each(|_| optimizer.step(&tiny))?;
        assert_eq!((weight.dtype(), first(&weight.get())), (dtype, 0.9375));

        weight.set(&weight.get().full_like(4.0)?)?;
        (0..512).try_for_each(|_| optimizer.step(&tiny))?;
        assert_eq!(first(&weight.get()), 3.9375);
    }
    Ok(())
}

#[test]
fn groups_have_their_own_rules_and_parameters_their_own_steps() -> Result<()> {
    let device = cpu();
    let [a, b, late] = [(); 3].map(|()| param(0.0, DType::F32, &device).unwrap());
    let mut optimizer = Optimizer::new([a.clone()], Sgd::new(1.0))?
        .with_group([b.clone(), late.clone()], Adam::new(4.0))?
        .with_schedule(Schedule::step(1, 0.5))?;
    optimizer.step(&gradients(3.0, &[&a, &b])?)?;
    optimizer.set_learning_rate(0, 10.0)?;
    assert_eq!((optimizer.steps(), optimizer.learning_rates()), (1, vec![5.0, 2.0]));
    optimizer.step(&gradients(3.0, &[&a, &late])?)?;
    let values = Tensor::new([a, b, late].map(|param| first(&param.get())), &device)?;
    assert_close("the values", &values, &Tensor::new([-18.0f32, -4.0, -2.0], &device)?, 1e-6);
    Ok(())
}

#[test]
fn clipping_takes_only_the_parameters_that_it_is_given() -> Result<()> {
    let device = cpu();
    let [half, full, other] =
        [DType::F16, DType::F32, DType::F32].map(|dtype| param(0.0, dtype, &device).unwrap());
    let mut all = gradients(3000.0, &[&half, &other])?;
    all.accumulate(gradients(-4000.0, &[&full])?)?;
    let chosen = [half.clone(), full.clone(), half.clone()];
    let now = |all: &Gradients| [&half, &full, &other].map(|param| first(all.get(param).unwrap()));

    assert_eq!(first(&clip_grad_norm(&mut all, &chosen, f64::INFINITY)?), 10_000.0);
    assert_eq!(now(&all), [3000.0, -4000.0, 3000.0]);
    let clip = || clip_grad_norm(&mut all, &chosen, 625.0);
    assert_eq!(counted(&device, |stats| stats.downloads, clip), 0);
    assert_eq!(now(&all), [187.5, -250.0, 3000.0]);
    clip_grad_value(&mut all, &chosen, 200.0)?;
    assert_eq!(now(&all), [187.5, -200.0, 3000.0]);

    assert_fails(clip_grad_norm(&mut all, &chosen, f64::NAN), "0 or more, not NaN");
    assert_fails(clip_grad_norm(&mut Gradients::default(), &chosen, 1.0), "none of the 3");
    Ok(())
}

#[test]
fn misuse_is_refused_and_changes_nothing() -> Result<()> {
    let device = cpu();
    let [a, b] = [(); 2].map(|()| param(1.0, DType::F32, &device).unwrap());
    let new = |rule: Rule| Optimizer::new([a.clone(), b.clone()], rule);
    let adam = Adam::new(0.1);
    assert_fails(Optimizer::new([], adam), "no parameters");
    assert_fails(new(Sgd::new(-1.0).into()), "learning rate must be finite and not negative");
    assert_fails(new(Sgd::new(1.0).nesterov(true).into()), "needs a momentum above 0");
    assert_fails(new(adam.betas(0.9, 1.0).into()), "betas");
    assert_fails(new(adam.into())?.with_group([b.clone()], adam), "in another group");
    assert_fails(new(adam.into())?.with_schedule(Schedule::step(0, 0.5)), "at least one step");
    let mut unsound = new(adam.into())?.with_schedule(Schedule::custom(|_| f64::NAN))?;
    assert_fails(unsound.step(&gradients(1.0, &[&a])?), "scheduled learning rate");

    let mut optimizer = new(adam.into())?;
    assert_fails(optimizer.set_learning_rate(1, 0.1), "no group 1");
    assert_fails(optimizer.step(&Gradients::default()), "call `train`");
    optimizer.step(&gradients(1.0, &[&b])?)?;
    b.replace(&b.get().to_dtype(DType::F16))?;
    assert_fails(optimizer.step(&gradients(1.0, &[&a, &b])?), "since its first step");
    assert_eq!((optimizer.steps(), first(&a.get())), (1, 1.0));
    Ok(())
}
