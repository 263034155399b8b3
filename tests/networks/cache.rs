//! The key-value cache.

use twinsor::nn::{KvCache, Module, MultiheadAttention};
use twinsor::{AttentionOptions, Causal, DType, Result, Tensor, s};

use crate::common::on_each_device;
use crate::{assert_close, assert_fails, counted, cpu, init, noise};

#[test]
fn decoding_token_by_token_compiles_nothing_as_the_cache_grows() {
    const TOKENS: usize = 600;
    on_each_device(|device| {
        let layer = MultiheadAttention::new(32, 2, 0.0, &init(&cpu()))?;
        let x = noise(&[1, TOKENS, 32], 0, layer.in_proj_weight.get().device())?;
        let wanted = layer.forward(&x, AttentionOptions::default().causal(Causal::TopLeft))?;
        layer.to_device(device)?;
        let (x, mut cache) = (x.to_device(device)?, KvCache::new());
        let mut decode = |start: usize, end: usize| {
            let y = layer.forward_cached(&x.slice(s![.., start..end])?, &mut cache, None)?;
            assert_close("a token", &y, &wanted.slice(s![.., start..end])?, 1e-5);
            Ok(())
        };
        decode(0, 5)?;
        decode(5, 6)?;
        let rest = || (6..TOKENS).try_for_each(|token| decode(token, token + 1));
        assert_eq!(counted(device, |stats| stats.compiles, rest), 0);
        assert_eq!(device.stats().copies, 0);
        Ok(())
    });
}

#[test]
fn growing_compiles_nothing_and_keeps_every_token() {
    on_each_device(|device| {
        let all = noise(&[2, 1100, 2, 3, 4], 0, device)?.permute([2, 0, 3, 1, 4])?;
        let mut cache = KvCache::new();
        let mut append = |token: usize| cache.append_joined(&all.narrow(3, token, 1)?);
        append(0).map(drop)?;
        let rest = || (1..1099).try_for_each(|token| append(token).map(drop));
        assert_eq!(counted(device, |stats| stats.compiles, rest), 0);
        let (keys, values) = append(1099)?;
        assert_close("the keys", &keys, &all.select(0, 0)?, 0.0);
        assert_close("the values", &values, &all.select(0, 1)?, 0.0);
        assert_eq!(device.stats().copies, 0);
        Ok(())
    });
}

#[test]
fn a_token_costs_one_launch_and_no_memory() -> Result<()> {
    let device = cpu();
    let projected = noise(&[2, 1, 3, 4, 8], 0, &device)?.permute([2, 0, 3, 1, 4])?;
    let (joined, mut cache) = (projected.narrow(0, 1, 2)?, KvCache::with_capacity(101));
    cache.append_joined(&joined).map(drop)?;
    let before = device.stats();
    for _ in 0..100 {
        cache.append_joined(&joined).map(drop)?;
    }
    let after = device.stats();
    assert_eq!(after.launches - before.launches, 100);
    assert_eq!((after.allocations, after.bytes_in_use), (before.allocations, before.bytes_in_use));
    Ok(())
}

#[test]
fn what_a_cache_gave_and_its_clones_stay_as_they_are() -> Result<()> {
    let device = cpu();
    let token = |a: i32, b: i32| Tensor::from_slice(&[a, b], [2, 1, 1, 1], &device).unwrap();
    let mut cache = KvCache::new();
    cache.append(&token(1, 2), &token(-1, -2)).map(drop)?;
    let (early, _) = cache.append(&token(3, 4), &token(-3, -4))?;
    let mut fork = cache.clone();
    cache.truncate(1);
    cache.reorder(&Tensor::new([1, 1], &device)?)?;
    let (keys, values) = cache.append(&token(5, 6), &token(-5, -6))?;
    assert_eq!(
        (keys.to_vec::<i32>()?, values.to_vec::<i32>()?),
        (vec![2, 5, 2, 6], vec![-2, -5, -2, -6])
    );
    fork.truncate(1);
    assert_eq!(fork.append(&token(7, 8), &token(0, 0))?.0.to_vec::<i32>()?, [1, 7, 2, 8]);
    assert_eq!(early.to_vec::<i32>()?, [1, 3, 2, 4]);
    Ok(())
}

#[test]
fn gradients_flow_through_a_cache() -> Result<()> {
    let device = cpu();
    let layer = MultiheadAttention::new(8, 2, 0.0, &init(&device))?;
    let (x, mut cache) = (noise(&[2, 20, 8], 0, &device)?.requires_grad(), KvCache::new());
    let mut decode = |part: &Tensor| layer.forward_cached(part, &mut cache, None);
    let parts = x.split(7, 1)?.iter().map(&mut decode).collect::<Result<Vec<_>>>()?;
    let whole = layer.forward(&x, AttentionOptions::default().causal(Causal::TopLeft))?;
    let [found, wanted] = [Tensor::cat(&parts, 1)?, whole].map(|y| y.square().sum(..)?.backward());
    assert_close("the gradient", found?.get(&x).unwrap(), wanted?.get(&x).unwrap(), 1e-5);
    Ok(())
}

#[test]
fn tokens_that_do_not_fit_leave_the_cache_as_it_was() -> Result<()> {
    let device = cpu();
    let layer = MultiheadAttention::new(8, 2, 0.0, &init(&device))?;
    let (x, mut cache) = (noise(&[1, 3, 8], 0, &device)?, KvCache::new());
    layer.forward_cached(&x, &mut cache, None).map(drop)?;
    let (keys, wider) = (noise(&[1, 2, 1, 4], 1, &device)?, noise(&[1, 2, 1, 5], 1, &device)?);
    let half = keys.to_dtype(DType::F16);
    assert_fails(cache.append(&keys, &wider), "the keys are [1, 2, 1, 4], the values [1, 2, 1, 5]");
    assert_fails(cache.append(&wider, &wider), "were [1, 2, 4], not [1, 2, 5]");
    assert_fails(cache.append(&half, &half), "holds f32, not f16");
    assert_fails(cache.append(&x, &x), "not [batch, heads, tokens, head_dim]");
    assert_fails(cache.append_joined(&keys), "not [2, batch, heads, tokens, head_dim]");
    assert_fails(layer.forward_cached(&x, &mut cache, Some(&wider)), "the mask");
    assert_eq!(cache.len(), 3);
    cache.clear();
    assert_eq!(cache.append(&wider, &wider)?.0.shape(), wider.shape());
    assert_fails(KvCache::with_capacity(usize::MAX).append(&keys, &keys), "KvCache::append: ");
    Ok(())
}
