//! Attention, and the positions that it is given.

use super::prelude::*;
use crate::Causal::{self, BottomRight, TopLeft};
use crate::{AttentionOptions, Generator, RotaryPairs};

/// `[heads, key heads, queries, keys, depth, width]`.
type Sizes = [usize; 6];

fn operands([heads, key_heads, queries, keys, depth, width]: Sizes) -> [Input; 3] {
    [[heads, queries, depth], [key_heads, keys, depth], [key_heads, keys, width]]
        .map(|[heads, rows, columns]| between(-1, 1, [2, heads, rows, columns]))
}

fn attention(sizes: Sizes, causal: Option<Causal>) -> Sample {
    let [q, k, v] = operands(sizes);
    sample!(q = q, k = k, v = v => {
        q.scaled_dot_product_attention(&k, &v, AttentionOptions::default().causal(causal))
    }; causal)
}

fn masked(queries: usize, mask: Input) -> Sample {
    let [q, k, v] = operands([3, 3, queries, 5, 16, 16]);
    sample!(q = q, k = k, v = v, mask = mask => {
        q.scaled_dot_product_attention(&k, &v, AttentionOptions::default().mask(&mask).scale(0.5))
    })
}

/// The three gradients, with a `mask` that is none if it is empty.
fn backward(sizes: Sizes, causal: Option<Causal>, mask: Input) -> Sample {
    let [q, k, v] = operands(sizes);
    sample!(q = q, k = k, v = v, dy = between(-1, 1, [2, sizes[0], sizes[2], sizes[5]]), mask = mask => {
        let [q, k, v] = [q, k, v].map(|operand| operand.requires_grad());
        let options = AttentionOptions::default().causal(causal).mask((mask.numel() > 0).then_some(&mask));
        q.scaled_dot_product_attention(&k, &v, options)?.backward_with(&(dy / 16)).map(|all| Vec::from_iter(all.values().cloned()))
    }; causal)
}

/// The result and the three gradients, with dropout.
fn dropping(sizes: Sizes) -> Sample {
    let [q, k, v] = operands(sizes);
    sample!(q = q, k = k, v = v, dy = between(-1, 1, [2, sizes[0], sizes[2], sizes[5]]) => {
        let ([q, k, v], generator) = ([q, k, v].map(|operand| operand.requires_grad()), Generator::new(5));
        let y = q.scaled_dot_product_attention(&k, &v, AttentionOptions::default().causal(TopLeft).dropout((0.25, &generator)))?;
        y.backward_with(&(dy / 16)).map(|all| Vec::from_iter(all.values().cloned().chain([y.detach()])))
    })
}

/// Those of the family of gradients.
pub(super) fn gradients() -> Vec<Sample> {
    let in_f32 = [
        backward([2, 2, 129, 130, 64, 64], Some(BottomRight), mask([0])),
        backward([6, 2, 35, 67, 16, 16], Some(TopLeft), mask([0])),
        backward([2, 1, 9, 33, 7, 19], None, mask([0])),
        backward([2, 2, 67, 35, 16, 80], Some(BottomRight), mask([0])),
        backward([3, 3, 35, 5, 16, 16], None, mask([3, 35, 5])),
        backward([4, 2, 35, 37, 16, 16], None, real([2, 4, 1, 37])),
        dropping([4, 2, 70, 67, 16, 16]),
    ];
    // The weights and the scores' gradients may be rounded to f16.
    let in_f16 = [
        backward([4, 2, 135, 200, 64, 64], Some(TopLeft), mask([0])),
        backward([2, 2, 70, 67, 72, 128], Some(BottomRight), mask([2, 70, 67])),
        backward([2, 1, 70, 131, 200, 136], Some(BottomRight), mask([0])),
        dropping([4, 2, 135, 200, 64, 64]),
    ];
    let in_f16 = in_f16.map(|sample| sample.only(&[F16]).within(Near(4096)));
    in_f32
        .map(|sample| sample.within(Near(16)))
        .into_iter()
        .chain(in_f16)
        .map(Sample::once)
        .collect()
}

pub fn records() -> Vec<Record> {
    let edges = [
        attention([2, 2, 1, 1, 16, 16], None),
        attention([2, 2, 64, 64, 64, 64], Some(TopLeft)),
        attention([2, 2, 129, 130, 64, 64], Some(BottomRight)),
        attention([6, 2, 35, 67, 16, 16], Some(TopLeft)),
        attention([2, 1, 9, 33, 7, 19], None),
        // The first queries see no key.
        attention([2, 2, 67, 35, 16, 16], Some(BottomRight)),
        // One token against a cache.
        attention([4, 2, 1, 1031, 64, 64], Some(BottomRight)),
        attention([2, 1, 3, 300, 7, 19], Some(BottomRight)),
        // The keys are split, and the queries see none of the later ones.
        attention([2, 1, 3, 2600, 7, 19], Some(TopLeft)),
        attention([2, 1, 3, 2600, 7, 19], Some(BottomRight)),
        attention([1, 1, 5, 3, 16, 260], Some(BottomRight)),
        masked(7, mask([3, 7, 5])),
        // Some rows of so few keys are hidden whole.
        masked(35, mask([3, 35, 5])),
        masked(35, real([2, 1, 1, 5])),
    ];
    let halves = [
        attention([2, 2, 35, 67, 64, 64], Some(TopLeft)),
        attention([2, 1, 70, 131, 256, 136], Some(BottomRight)),
        attention([8, 2, 1, 1031, 40, 40], None),
    ];
    // Heads that were split from one axis, as a model has them.
    let split = sample!(x = between(-1, 1, [2, 35, 3, 4, 16]) => {
        let [q, k, v] = [0, 1, 2].map(|part| x.select(2, part)?.transpose(1, 2));
        q?.scaled_dot_product_attention(&k?, &v?, AttentionOptions::default())
    });
    let plain = attention([3, 3, 35, 67, 16, 16], None);
    let turned = |pairs| {
        sample!(x = grid([3, 9, 20]), cos = grid([9, 8]), sin = grid([9, 8]) => {
            x.rotary_embedding(&cos, &sin, pairs)
        }; pairs)
    };
    vec![
        op("scaled_dot_product_attention", &[F32], Near(16), [plain, split.once()])
            .and(edges.map(Sample::once))
            // The weights may be rounded to f16, whose ulp is 2¹³ of f32's, before they are summed.
            .and(halves.map(|sample| sample.once().only(&[F16]).within(Near(4096)))),
        // An angle of up to 8 is off by a few of its own ulps.
        composed(
            "rotary_tables",
            Near(64),
            sample!(x = indices(8, [35]) => x.rotary_tables(16, 1e4)),
        ),
        op(
            "rotary_embedding",
            &[F32],
            Exact,
            [RotaryPairs::Interleaved, RotaryPairs::HalfSplit].map(turned),
        ),
    ]
}
