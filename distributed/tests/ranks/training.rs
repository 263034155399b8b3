//! Ranks train as one process does, and stay equal.

use std::sync::atomic::{AtomicU64, Ordering};

use twinsor::nn::{BatchNorm, Dropout, Init, Layer, Linear, Module};
use twinsor::optim::{Optimizer, Sgd};
use twinsor::{DType, Generator, Param, Tensor, checkpoint};
use twinsor_distributed::{DataParallel, Error, World};

use crate::job::{Job, Result, Task, assert_close, assert_same_on_all, assert_says};
use crate::network::{Net, batch, reference, weights};

const STEPS: u64 = 10;

fn follow_one_process(world: &World, task: &Task) -> Result {
    assert_eq!(world.size().to_string(), task.case);
    let [expected, losses] = reference(world.device(), STEPS)?;
    let mut runs = Vec::new();
    // The small buckets cut the larger gradients.
    for (bucket_bytes, overlaps) in [(1 << 20, true), (160, true), (160, false)] {
        let net = Net::new(world.device(), world.rank() as u64)?;
        let mut parallel =
            DataParallel::new(world, &net)?.bucket_bytes(bucket_bytes).overlap(overlaps);
        let mut optimizer = net.optimizer()?;
        for (number, &loss) in (0..).zip(&losses) {
            let step = net.backward(world, &mut parallel, &batch(number))?;
            optimizer.step(&step.gradients)?;
            assert_close(&[step.loss()?], &[loss], 1e-5);
        }
        let weights = weights(&net)?;
        assert_close(&weights, &expected, 1e-5);
        assert_same_on_all(world, &weights)?;
        runs.push(weights);
    }
    assert_eq!(runs[1], runs[2], "overlap changes no result");
    Ok(())
}

fn follow_one_process_on(device: &str) {
    let job = Job::new(follow_one_process);
    for ranks in [0, 2, 4] {
        job.passes(ranks, device, &ranks.max(1).to_string());
    }
}

#[test]
fn ranks_follow_one_process_on_opencl() {
    follow_one_process_on("opencl");
}

#[test]
fn ranks_follow_one_process_on_wgpu() {
    follow_one_process_on("wgpu");
}

#[test]
fn buckets_leave_before_the_backward_pass_reaches_the_first_layer() {
    static DOWNLOADS: AtomicU64 = AtomicU64::new(0);
    let job = Job::new(|world, _| {
        let init = Init::new(DType::F32, world.device(), 0);
        let model = [Linear::new(4, 4, &init)?, Linear::new(4, 4, &init)?];
        model.train();
        for (overlaps, expected) in [(true, 2), (false, 0)] {
            let mut parallel = DataParallel::new(world, &model)?.bucket_bytes(64).overlap(overlaps);
            let before = world.device().stats().downloads;
            drop(parallel.backward(1, || {
                let (first, device) = (model[0].clone(), world.device().clone());
                // The backward pass runs this again when it gets here.
                let hidden = checkpoint(move || {
                    DOWNLOADS.store(device.stats().downloads, Ordering::Relaxed);
                    first.forward(&Tensor::ones(4, DType::F32, &device)?)
                })?;
                Ok(model[1].forward(&hidden)?.sum(..)?)
            })?);
            assert_eq!(DOWNLOADS.load(Ordering::Relaxed) - before, expected);
        }
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn a_bad_index_that_comes_to_light_during_the_pass_skips_the_step_too() {
    let job = Job::new(|world, _| {
        let net = Net::new(world.device(), 0)?;
        let (mut parallel, mut optimizer) = (DataParallel::new(world, &net)?, net.optimizer()?);
        let before = weights(&net)?;
        for bad_part in 0..2 {
            let mut parts = [batch(0), batch(0)];
            parts[bad_part][0].label += if world.rank() == world.size() - 1 { 9 } else { 0 };
            let step = parallel.backward_in_parts(&[16, 16], |part| {
                let loss = net.loss(&parts[part])?;
                if part == 1 {
                    // This settles all the checks so far.
                    let _ = loss.check();
                }
                Ok(loss)
            })?;
            optimizer.step(&step.gradients)?;
            assert!(matches!(step.loss(), Err(Error::BadBatch(_))));
        }
        assert_eq!((optimizer.skipped_steps()?, weights(&net)?), (2, before));
        Ok(())
    });
    job.passes(0, "cpu", "");
    job.passes(2, "cpu", "");
}

#[test]
fn all_ranks_skip_a_step_that_one_must_skip() {
    let job = Job::new(|world, _| {
        let net = Net::new(world.device(), 0)?;
        let mut parallel = DataParallel::new(world, &net)?.bucket_bytes(100);
        let (mut optimizer, is_culprit) = (net.optimizer()?, world.rank() == 1);
        for number in 0..3 {
            optimizer.step(&net.backward(world, &mut parallel, &batch(number))?.gradients)?;
            let mut own = world.shard().of(&batch(0)).to_vec();
            match number {
                0 if is_culprit => own[0].label = 3,
                1 if is_culprit => own[0].tokens[1] = 99,
                _ => {}
            }
            let gain = if number == 2 && is_culprit { f64::INFINITY } else { 1.0 };
            let step = parallel.backward(own.len(), || Ok(net.loss(&own)? * gain))?;
            optimizer.step(&step.gradients)?;
            match number {
                2 => assert_eq!(step.loss()?, f32::INFINITY),
                _ => assert_says(step.loss(), "rank 1 had a bad batch"),
            }
        }
        assert_eq!((optimizer.steps(), optimizer.skipped_steps()?), (6, 3));
        assert_close(&weights(&net)?, &reference(world.device(), 3)?[0], 1e-5);
        assert_same_on_all(world, &weights(&net)?)
    });
    for device in ["cpu", "opencl", "wgpu"] {
        job.passes(2, device, "");
    }
}

#[test]
fn bad_batches_that_no_rank_hears_of_become_an_error() {
    let job = Job::new(|world, _| {
        let net = Net::new(world.device(), 0)?;
        let (mut parallel, mut bad) = (DataParallel::new(world, &net)?, batch(0));
        bad[15].label = -7;
        for _ in 0..12 {
            let step = net.backward(world, &mut parallel, &bad)?;
            assert!(world.rank() > 0 || matches!(step.loss(), Err(Error::BadBatch(_))));
        }
        for _ in 0..10 {
            drop(net.backward(world, &mut parallel, &bad)?);
        }
        assert_says(net.backward(world, &mut parallel, &batch(0)), "rank 1 had a bad batch");
        net.backward(world, &mut parallel, &batch(0)).map(drop)
    });
    job.passes(2, "cpu", "");
}

#[test]
fn ranks_draw_different_dropout_and_the_same_again_in_a_recomputation() {
    let job = Job::new(|world, _| {
        let (device, seed) = (world.device(), world.rank() as u64);
        let dropout = |seed| Dropout::new(0.5, &Init::new(DType::F32, device, seed));
        let model = (Param::new(Tensor::ones(64, DType::F32, device)?)?, dropout(seed)?);
        model.train();
        let mut parallel = DataParallel::new(world, &model)?;
        let mut mask = Tensor::zeros(64, DType::F32, device)?;
        let step = parallel.backward(1, || {
            let (gain, dropout) = model.clone();
            let dropped = checkpoint(move || dropout.forward(&gain.get()))?;
            mask = dropped.detach();
            Ok(dropped.sum(..)?)
        })?;
        let masks = world.all_gather(&mask.unsqueeze(0)?)?;
        assert!(step.gradients.get(&model.0).unwrap().equal(&masks.mean(0)?)?);

        let (masks, alone) = (masks.unbind(0)?, dropout(0)?);
        for (rank, mask) in masks.iter().enumerate() {
            assert!(masks[..rank].iter().all(|other| !other.equal(mask).unwrap()));
        }
        alone.train();
        assert!(
            masks[0].equal(&alone.forward(&model.0.get())?)?,
            "rank 0 draws as one process does"
        );
        assert_same_on_all(
            world,
            &Tensor::rand(4, DType::F32, device, &Generator::new(1))?.to_vec()?,
        )
    });
    job.passes(4, "cpu", "");
}

#[test]
fn ranks_may_use_different_parameters_in_any_order() {
    let job = Job::new(|world, _| {
        let scalar = |value: f32| Param::new(Tensor::new(value, world.device())?);
        let params = [scalar(2.0)?, scalar(3.0)?, scalar(5.0)?, scalar(7.0)?, scalar(11.0)?];
        params.train();
        params[4].set_trainable(false);
        let mut parallel = DataParallel::new(world, &params)?.bucket_bytes(4);
        let [a, b, c, _, frozen] = params.each_ref().map(Param::get);
        let step = match world.rank() {
            0 => parallel.backward(1, || Ok(a.square() * &b))?,
            _ => parallel.backward(3, || Ok((b.square() * &a + &c) * &frozen))?,
        };
        let gradient = |param| step.gradients.get(param).map(|it| it.to_scalar::<f32>().unwrap());
        let expected = [
            Some((12.0 + 3.0 * 99.0) / 4.0),
            Some((4.0 + 3.0 * 132.0) / 4.0),
            Some(8.25),
            None,
            None,
        ];
        assert_eq!(params.each_ref().map(gradient), expected);
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn micro_batches_add_up_to_the_whole_batch() {
    let job = Job::new(|world, _| {
        let net = Net::new(world.device(), 0)?;
        let (mut parallel, mut optimizer) = (DataParallel::new(world, &net)?, net.optimizer()?);
        let [expected, losses] = reference(world.device(), 5)?;
        for (number, loss) in (0..).zip(losses) {
            let batch = batch(number);
            let mut parts = Vec::from_iter(world.shard().of(&batch).chunks(2 + world.rank()));
            parts.push(&[]);
            let samples = Vec::from_iter(parts.iter().map(|part| part.len()));
            let step = parallel.backward_in_parts(&samples, |part| net.loss(parts[part]))?;
            optimizer.step(&step.gradients)?;
            assert_close(&[step.loss()?], &[loss], 1e-5);
        }
        assert_close(&weights(&net)?, &expected, 1e-5);
        Ok(())
    });
    job.passes(0, "cpu", "");
    job.passes(3, "cpu", "");
}

#[test]
fn gradients_of_every_float_are_averaged_before_they_are_rounded() {
    let job = Job::new(|world, _| {
        let dtypes = [DType::F16, DType::BF16, DType::F32, DType::F64];
        let params = dtypes
            .map(|dtype| Param::new(Tensor::zeros(3, dtype, world.device()).unwrap()).unwrap());
        params.train();
        let mut parallel = DataParallel::new(world, &params)?;
        // The mean is 2⁻²⁹, which f16 rounds to 0.
        let slope = 0.5f64.powi(30) * [1.0, 3.0][world.rank()];
        let step = parallel.backward(1, || {
            let all = params.each_ref().map(|param| param.get().to_dtype(DType::F64));
            Ok(Tensor::cat(&all, 0)?.sum(..)? * slope)
        })?;
        Optimizer::new(params.clone(), Sgd::new(2f64.powi(29)))?.step(&step.gradients)?;
        assert_eq!(weights(&params)?, [-1.0; 12]);
        Ok(())
    });
    job.passes(2, "cpu", "");
}

#[test]
fn running_statistics_are_those_of_the_first_rank_with_samples() {
    let job = Job::new(|world, _| {
        let init = Init::new(DType::F32, world.device(), world.rank() as u64);
        let model = (BatchNorm::new(2, &init)?, Linear::new(2, 1, &init)?);
        model.0.running_mean.set(&Tensor::full(
            2,
            10 + world.rank() as i32,
            DType::F32,
            world.device(),
        )?)?;
        model.train();
        let mut parallel = DataParallel::new(world, &model)?;
        let x = Tensor::new([[0.0f32, 1.0], [2.0, 5.0]], world.device())? * world.rank() as f64;
        let samples = if world.rank() == 0 { 0 } else { 2 };
        drop(
            parallel
                .backward(samples, || Ok(model.1.forward(&model.0.forward(&x)?)?.mean(..)?))?,
        );
        assert_close(&model.0.running_mean.get().to_vec()?, &[9.1, 9.3], 1e-6);
        assert_same_on_all(world, &model.0.running_var.get().to_vec()?)
    });
    job.passes(3, "cpu", "");
}
