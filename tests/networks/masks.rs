//! The masks of `MultiheadAttention`, against attention over only the keys that are seen.

use twinsor::nn::{KvCache, MultiheadAttention};
use twinsor::{AttentionOptions, Causal, DType, Result, Tensor, s};

use crate::{assert_close, assert_fails, cpu, init, noise};

fn all<'a>() -> AttentionOptions<'a> {
    AttentionOptions::default()
}

#[test]
fn each_mask_hides_the_keys_that_it_says() -> Result<()> {
    let device = cpu();
    let layer = MultiheadAttention::new(4, 2, 0.0, &init(&device))?;
    // There are as many sequences as queries, so a padding mask would pass for a mask of queries.
    let (query, keys) = (noise(&[2, 2, 4], 0, &device)?, noise(&[2, 3, 4], 1, &device)?);
    let attend = |options| layer.forward_cross(&query, &keys, &keys, options);
    let over = |kept: [&[i32]; 2]| {
        let sequence = |at: usize| {
            let kept = keys.narrow(0, at, 1)?.index_select(1, &Tensor::new(kept[at], &device)?)?;
            layer.forward_cross(&query.narrow(0, at, 1)?, &kept, &kept, all())
        };
        Tensor::cat(&[sequence(0)?, sequence(1)?], 0)
    };
    let first = Tensor::new([true, false, false], &device)?;
    let padding = Tensor::new([[false, false, true], [false, false, false]], &device)?;
    let (others, added) = (first.logical_not(), first.if_else(f32::NEG_INFINITY, 0.0));
    let added_padding = padding.if_else(f32::NEG_INFINITY, 0.0);
    let cases: [(_, [&[i32]; 2]); 8] = [
        (all().hidden(&first), [&[1, 2], &[1, 2]]),
        (all().visible(&first), [&[0], &[0]]),
        (all().key_padding_mask(&padding), [&[0, 1], &[0, 1, 2]]),
        (all().key_padding_mask(&added_padding), [&[0, 1], &[0, 1, 2]]),
        (all().key_padding_mask(&padding).visible(&others), [&[1], &[1, 2]]),
        (all().key_padding_mask(&padding).mask(&added), [&[1], &[1, 2]]),
        (all().key_padding_mask(&added_padding).hidden(&first), [&[1], &[1, 2]]),
        (all().key_padding_mask(&added_padding).mask(&added), [&[1], &[1, 2]]),
    ];
    for (number, (options, kept)) in cases.into_iter().enumerate() {
        assert_close(&format!("case {number}"), &attend(options)?, &over(kept)?, 1e-6);
    }

    let (integers, short) = (padding.to_dtype(DType::I32), padding.narrow(0, 0, 1)?);
    assert_fails(attend(all().mask(&first)), "give it as `hidden`");
    assert_fails(attend(all().hidden(&added)), "`hidden` takes bools, not f32");
    assert_fails(attend(all().key_padding_mask(&integers)), "`mask.eq(0)`");
    assert_fails(attend(all().key_padding_mask(&short)), "is [1, 3], not [2, 3]");
    Ok(())
}

#[test]
fn decoding_takes_the_same_masks() -> Result<()> {
    let device = cpu();
    let layer = MultiheadAttention::new(4, 2, 0.0, &init(&device))?;
    let x = noise(&[2, 3, 4], 0, &device)?;
    let padding = Tensor::new([[true, false, false], [false, false, false]], &device)?;
    let padded = all().key_padding_mask(&padding);
    let at_once = layer.forward(&x, padded.causal(Causal::TopLeft))?;

    let (mut cache, last) = (KvCache::new(), x.slice(s![.., 2..])?);
    layer.forward_cached(&x.slice(s![.., ..2])?, &mut cache, None)?.check()?;
    assert_fails(layer.forward_cached(&last, &mut cache, Some(&padding)), "must say its sense");
    assert_fails(layer.forward_cached(&last, &mut cache, all().causal(Causal::TopLeft)), "Bottom");
    let decoded = layer.forward_cached(&last, &mut cache, padded)?;
    assert_close("the last token", &decoded, &at_once.slice(s![.., 2..])?, 1e-6);
    Ok(())
}
