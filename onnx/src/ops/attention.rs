//! Attention, rotary embedding and linear attention.

use twinsor::{AttentionOptions, Causal, DType, Keep, PadMode, RotaryPairs, Tensor};

use super::{Op, many, one};
use crate::Result;
use crate::call::{Call, along, dims, widened};

pub const OPS: &[Op] = &[
    many("Attention", attention),
    one("RotaryEmbedding", rotary_embedding),
    many("LinearAttention", linear_attention),
];

/// `[batch, heads, tokens, features]`. A tensor of `[batch, tokens, ..]` has as many heads as the attribute `name` says.
fn by_head(call: &Call<'_>, x: &Tensor, name: &str) -> Result<Tensor> {
    if x.rank() == 4 {
        return Ok(x.clone());
    }
    let ([batch, tokens, width], heads) = (dims(x)?, call.count(name, None)?);
    Ok(x.reshape([batch, tokens, heads, width / heads])?.transpose(1, 2)?)
}

/// Undoes [`by_head`] for an input of `rank`.
fn joined(x: Tensor, rank: usize) -> Result<Tensor> {
    Ok(if rank == 4 { x } else { x.transpose(1, 2)?.flatten(2, 3)? })
}

fn attention(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let query = by_head(call, &call.input(0)?, "q_num_heads")?;
    let with_past = |new, past| {
        let new = by_head(call, &call.input(new)?, "kv_num_heads")?;
        call.optional(past)?
            .into_iter()
            .try_fold(new, |new, past| Result::<_>::Ok(Tensor::cat(&[past, new], 2)?))
    };
    let (key, value) = (with_past(1, 4)?, with_past(2, 5)?);
    let ([_, heads, queries, head_dim], [_, key_heads, keys, _]) = (dims(&query)?, dims(&key)?);
    let scale = call.float("scale")?.unwrap_or((head_dim.max(1) as f64).sqrt().recip());
    let cap = call.float("softcap")?.filter(|&cap| cap != 0.0);
    let is_plain = cap.is_none() && !call.wants(3);
    let Masks { added, visible, causal } = Masks::new(call, queries, keys, is_plain)?;
    if is_plain {
        let options = AttentionOptions::default()
            .mask(added.as_ref())
            .visible(visible.as_ref())
            .causal(causal);
        let y = query.scaled_dot_product_attention(&key, &value, options.scale(scale))?;
        return Ok(vec![joined(y.to_dtype(query.dtype()), call.shape(0)?.len())?, key, value]);
    }

    let shared = |x: &Tensor| widened(x).repeat_interleave(heads / key_heads.max(1), 1);
    let scores = widened(&query).matmul(&shared(&key)?.t()?)? * scale;
    let capped = cap.map_or(scores.clone(), |cap| (&scores / cap).tanh() * cap);
    let biased = added.map_or(capped.clone(), |added| &capped + added);
    let biased =
        visible.map_or(biased.clone(), |visible| visible.if_else(&biased, f64::NEG_INFINITY));
    let weights = biased.ne(f64::NEG_INFINITY).any(Keep(-1))?.if_else(biased.softmax(-1)?, 0);
    let y = joined(weights.matmul(&shared(&value)?)?, call.shape(0)?.len())?;
    let mode = call.int("qk_matmul_output_mode")?.unwrap_or(0);
    let shown = [scores, capped, biased, weights].into_iter().nth(mode as usize);
    let shown = shown.ok_or_else(|| {
        error!(Invalid, "`qk_matmul_output_mode` is {mode}, and must be from 0 to 3")
    })?;
    Ok(vec![y.to_dtype(query.dtype()), key, value, shown.to_dtype(query.dtype())])
}

/// All that hides a key from a query, or weighs it.
struct Masks {
    added: Option<Tensor>,
    visible: Option<Tensor>,
    causal: Option<Causal>,
}

impl Masks {
    /// `has_kernel` says whether a plain causal mask may be left to attention's kernel.
    fn new(call: &Call<'_>, queries: usize, keys: usize, has_kernel: bool) -> Result<Self> {
        let (mut added, mut visible, mut causal) = (None, Vec::new(), None);
        if let Some(mask) = call.optional(3)? {
            // A mask that is too short hides the other keys.
            let lacking = if mask.size(-1)? == 1 && call.opset < 24 {
                0
            } else {
                keys.saturating_sub(mask.size(-1)?)
            };
            match mask.dtype() {
                DType::Bool => visible.push(mask.pad([0, lacking], PadMode::Constant(0.0))?),
                _ => {
                    added = Some(
                        widened(&mask).pad([0, lacking], PadMode::Constant(f64::NEG_INFINITY))?,
                    )
                }
            }
        }
        let (key, past) =
            (call.positions(keys, 3, 4)?, call.optional(4)?.map_or(Ok(0), |past| past.size(2))?);
        let lengths = call
            .optional(6)?
            .map(|lengths| along(&lengths.to_dtype(DType::I32), 0, 4))
            .transpose()?;
        let query = call.positions(queries, 2, 4)?;
        let own = lengths.as_ref().map_or(&query + past, |lengths| &query + lengths - queries);
        if call.flag("is_causal")? {
            match past {
                0 if has_kernel && lengths.is_none() => causal = Some(Causal::TopLeft),
                _ if has_kernel && lengths.is_none() && past + queries == keys => {
                    causal = Some(Causal::BottomRight)
                }
                _ => visible.push(key.le(&own)),
            }
        }
        visible.extend(lengths.map(|lengths| key.lt(lengths)));
        let reach = |name| call.int(name).map(|reach| reach.filter(|&reach| reach >= 0));
        visible.extend(reach("left_window_size")?.map(|reach| (&own - &key).le(reach)));
        visible.extend(reach("right_window_size")?.map(|reach| (&key - &own).le(reach)));
        Ok(Self { added, visible: visible.into_iter().reduce(|a, b| a & b), causal })
    }
}

fn rotary_embedding(call: &Call<'_>) -> Result<Tensor> {
    let x = by_head(call, &call.input(0)?, "num_heads")?;
    let rotary_dim =
        call.int("rotary_embedding_dim")?.filter(|&it| it != 0).unwrap_or(x.size(3)? as i64);
    let table = |index| {
        let all = call.input(index)?;
        ensure!(
            2 * all.size(-1)? as i64 == rotary_dim,
            Invalid,
            "the table {:?} is not for {rotary_dim} features",
            all.shape()
        );
        Ok(call
            .optional(3)?
            .map_or(Ok(all.clone()), |positions| positions.embedding(&all))?
            .unsqueeze(1)?)
    };
    let pairs =
        if call.flag("interleaved")? { RotaryPairs::Interleaved } else { RotaryPairs::HalfSplit };
    joined(x.rotary_embedding(&table(1)?, &table(2)?, pairs)?, call.shape(0)?.len())
}

/// The recurrence, a token at a time. The state of each head is a matrix from keys to values.
fn linear_attention(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let rules = [
        ("gated_delta", (true, true)),
        ("gated", (true, false)),
        ("delta", (false, true)),
        ("linear", (false, false)),
    ];
    let (is_gated, is_delta) = call.choice("update_rule", &rules)?;
    let operand = |index, name| by_head(call, &widened(&call.input(index)?), name);
    let (query, key, value) =
        (operand(0, "q_num_heads")?, operand(1, "kv_num_heads")?, operand(2, "kv_num_heads")?);
    let ([batch, heads, tokens, head_dim], [.., width]) = (dims(&key)?, dims::<4>(&value)?);
    let query = query.unflatten(1, (heads, ..))?;
    let decay = is_gated.then(|| operand(4, "kv_num_heads")).transpose()?;
    let rate = is_delta
        .then(|| Result::<_>::Ok(widened(&call.input(5)?).t()?.unsqueeze(3)?))
        .transpose()?;
    let scale = call
        .float("scale")?
        .filter(|&scale| scale != 0.0)
        .unwrap_or((head_dim.max(1) as f64).sqrt().recip());

    let (dtype, past) = (call.input(0)?.dtype(), call.optional(3)?);
    let mut state = past.as_ref().map_or_else(
        || Tensor::zeros([batch, heads, head_dim, width], key.dtype(), call.device),
        |it| Ok(widened(it)),
    )?;
    let mut outputs =
        vec![Tensor::zeros([batch, heads, query.size(2)?, 0, width], key.dtype(), call.device)?];
    for token in 0..tokens {
        let row = |x: &Tensor| x.narrow(2, token, 1);
        let (key, mut value) = (row(&key)?, row(&value)?);
        if let Some(decay) = &decay {
            state = &state * row(decay)?.exp().t()?;
        }
        if let Some(rate) = &rate {
            value = (value - key.matmul(&state)?) * row(rate)?;
        }
        state = &state + key.t()? * value;
        outputs.push((query.select(3, token)?.matmul(&state)? * scale).unsqueeze(3)?);
    }
    let y = joined(Tensor::cat(&outputs, 3)?.flatten(1, 2)?, 3)?;
    Ok(vec![y.to_dtype(dtype), state.to_dtype(past.map_or(dtype, |past| past.dtype()))])
}
