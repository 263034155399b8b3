//! Gradients in less memory: activation checkpointing, and attention by blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use twinsor::nn::*;
use twinsor::{
    AttentionOptions, BackwardOptions, Causal, DType, Device, Generator, Result, Tensor, autocast,
    checkpoint,
};

use crate::losses::Block;
use crate::{assert_close, assert_fails, cpu, init, noise};

fn stack(
    layers: usize,
    sizes: [usize; 2],
    dropout: f64,
    checkpoints: bool,
    device: &Device,
) -> Result<Sequential> {
    let (init, mut net) = (init(device), Sequential::new());
    for _ in 0..layers {
        let block = Block::new(sizes, dropout, &init)?;
        net = if checkpoints { net.then(Checkpointed(block)) } else { net.then(block) };
    }
    net.train();
    Ok(net)
}

#[test]
fn twelve_layers_have_the_same_gradients_in_a_third_of_the_memory() -> Result<()> {
    let run = |checkpoints| -> Result<_> {
        let device = cpu();
        let net = stack(12, [16, 64], 0.0, checkpoints, &device)?;
        let gradients =
            net.forward(&noise(&[16, 32, 16], 0, &device)?)?.square().mean(..)?.backward()?;
        Ok((Vec::from_iter(gradients.values().cloned()), device.stats().peak_bytes_in_use))
    };
    let ((wanted, plain), (found, saving)) = (run(false)?, run(true)?);
    println!("{saving} bytes, from {plain}");
    assert!(3 * saving <= plain, "{saving} bytes, from {plain}");
    assert_eq!(found.len(), 12 * 12);
    for (found, wanted) in found.iter().zip(&wanted) {
        assert_close("a gradient", found, wanted, 1e-6);
    }
    Ok(())
}

#[test]
fn the_second_run_sees_the_state_of_the_first_and_changes_none() -> Result<()> {
    let run = |checkpoints| -> Result<Vec<Tensor>> {
        let (device, init) = (Device::cpu(), &init(&Device::cpu()));
        let inner = stack(2, [4, 8], 0.3, checkpoints, &device)?;
        let net = Sequential::new()
            .then(BatchNorm::new(5, init)?)
            .then(Dropout::new(0.3, init)?)
            .then(inner);
        net.train();
        let x = noise(&[3, 5, 4], 0, &device)?.requires_grad();
        let forward =
            || if checkpoints { Checkpointed(net.clone()).forward(&x) } else { net.forward(&x) };
        let loss = autocast(DType::BF16, || (forward()? * forward()?).mean(..))?;
        net.parameters().iter().try_for_each(|param| param.set(&(param.get() * 0.5)))?;
        net.eval();
        let gradients = loss.backward()?;
        net.train();
        Ok(gradients
            .values()
            .cloned()
            .chain(net.state_dict()?.into_values())
            .chain([net.forward(&x)?])
            .collect())
    };
    let (found, wanted) = (run(true)?, run(false)?);
    assert_eq!(found.len(), wanted.len());
    for (found, wanted) in found.iter().zip(&wanted) {
        assert_close("a gradient or a state", found, wanted, 1e-6);
    }
    Ok(())
}

#[test]
fn a_checkpoint_has_second_derivatives_and_inputs_that_depend_on_each_other() -> Result<()> {
    let x = Tensor::new(2.0f64, &cpu())?.requires_grad();
    let (first, second) = (x.clone(), x.square());
    let y = checkpoint(move || Ok(&first * second.square()))?;
    let [slope] = y.grad([&x], BackwardOptions::default().create_graph(true))?;
    let [curvature] = slope.grad([&x], BackwardOptions::default())?;
    assert_eq!((slope.to_scalar()?, curvature.to_scalar()?), (80.0, 160.0));
    Ok(())
}

#[test]
fn what_cannot_be_run_again_is_an_error() -> Result<()> {
    let [x, other] =
        [1.0f32, 2.0].map(|value| Tensor::new(value, &Device::cpu()).unwrap().requires_grad());
    let (input, has_run) = (x.clone(), Arc::new(AtomicBool::new(false)));
    let fickle = checkpoint(move || {
        Ok(if has_run.swap(true, Ordering::Relaxed) { &other } else { &input }.exp())
    })?;
    assert_fails(fickle.backward(), "did something else when it ran again");
    let input = x.clone();
    assert_fails(checkpoint(move || Ok(input.detach().requires_grad() * &input)), "makes a leaf");
    let cut =
        checkpoint(move || Ok(x.view_dtype(DType::F32)? * x.exp().backward()?.get(&x).unwrap()))?;
    assert_fails(cut.backward(), "needs `create_graph`");
    Ok(())
}

/// The peak memory of causal attention and its backward pass.
fn attention_bytes(tokens: usize, dropout: f64, device: &Device) -> Result<u64> {
    let (x, generator) = (noise(&[1, 1, tokens, 8], 0, device)?.requires_grad(), Generator::new(0));
    let options =
        AttentionOptions::default().causal(Causal::TopLeft).dropout((dropout, &generator));
    x.scaled_dot_product_attention(&x, &x, options)?
        .sum(..)?
        .backward()?
        .get(&x)
        .unwrap()
        .check()?;
    Ok(device.stats().peak_bytes_in_use)
}

#[test]
#[ignore = "takes minutes"]
fn the_memory_of_attention_is_linear() -> Result<()> {
    for target in &crate::common::targets()[1..] {
        for dropout in [0.0, 0.1] {
            let [short, long] =
                [2048, 20_480].map(|tokens| attention_bytes(tokens, dropout, &target.open()));
            let (short, long) = (short?, long?);
            println!("{target}, dropout {dropout}: {short} and {long} bytes");
            assert!(long <= 10 * short, "{short} and {long} bytes on {target}");
        }
    }
    Ok(())
}

/// The scores of 600 queries are more than one block holds.
#[test]
fn blocks_of_queries_give_the_gradients_of_the_whole() -> Result<()> {
    let device = cpu();
    for (keys, causal, learns_mask) in [
        (560, Causal::BottomRight, false),
        (640, Causal::TopLeft, false),
        (600, Causal::TopLeft, true),
    ] {
        let query = noise(&[1, 14, 600, 2], 0, &device)?.requires_grad();
        let [key, value] =
            [1, 2].map(|seed| noise(&[1, 2, keys, 2], seed, &device).unwrap().requires_grad());
        let mask = noise(&[600, keys], 3, &device)?;
        let mask = if learns_mask { mask.requires_grad() } else { mask };
        let options = AttentionOptions::default().causal(causal).mask(&mask);
        let seed = noise(query.shape(), 4, &device)?;
        let found =
            query.scaled_dot_product_attention(&key, &value, options)?.backward_with(&seed)?;

        // One head at a time is one block.
        let head = |head: usize| {
            let [key, value] = [&key, &value].map(|shared| shared.narrow(1, head / 7, 1));
            query.narrow(1, head, 1)?.scaled_dot_product_attention(&key?, &value?, options)
        };
        let wanted = Tensor::cat(&(0..14).map(head).collect::<Result<Vec<_>>>()?, 1)?
            .backward_with(&seed)?;
        assert_eq!(found.values().len(), 3 + usize::from(learns_mask));
        for (found, wanted) in found.values().zip(wanted.values()) {
            assert_close("a gradient", found, wanted, 1e-4);
        }
    }
    Ok(())
}

/// With the same weights dropped, the result is linear in the values, and their gradient gives it back.
#[test]
fn the_backward_pass_drops_the_weights_that_the_forward_pass_did() -> Result<()> {
    let (device, generator) = (cpu(), Generator::new(0));
    let x = noise(&[1, 12, 600, 2], 0, &device)?.to_dtype(DType::F64);
    let value = (&x + 1.0).requires_grad();
    let y = x.scaled_dot_product_attention(
        &x,
        &value,
        AttentionOptions::default().dropout((0.5, &generator)),
    )?;
    let total = (&y * &x).sum(..)?;
    assert_close(
        "the total",
        &(total.backward()?.get(&value).unwrap() * &value).sum(..)?,
        &total,
        1e-10,
    );
    assert_eq!(generator.offset(), 1, "the seeds are drawn once");
    Ok(())
}
