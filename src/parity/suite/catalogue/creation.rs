//! New tensors. A sample's input only tells the dtype and the device. Random ones agree because a
//! seed gives the same bits everywhere.

use super::prelude::*;
use crate::{Device, Generator, Replacement};

fn made(make: fn(DType, &Device) -> Result<Tensor>) -> Sample {
    sample!(like = grid([1]) => make(like.dtype(), like.device())).briefly()
}

fn like(name: &'static str, tolerance: Tolerance, make: fn(&Tensor) -> Result<Tensor>) -> Record {
    composed(name, tolerance, sample!(x = between(0, 1, [5, 67]) => make(&x)).briefly())
}

/// A generator whose key and counter use their upper words too.
fn seeded() -> Generator {
    Generator::resume(0x0123_4567_89AB_CDEF, (1 << 32) + 5)
}

pub fn records() -> Vec<Record> {
    let full = |length: usize| {
        sample!(like = grid([1]) => {
            Tensor::full([length], 1, like.dtype(), like.device())
        }; length)
    };
    let rand = |length: usize| {
        sample!(like = grid([1]) => {
            Tensor::rand([length], like.dtype(), like.device(), &seeded())
        }; length)
    };
    let drawn = |count, replacement| {
        sample!(x = between(0, 1, [5, 20]) => {
            x.multinomial(count, replacement, &seeded())
        }; replacement)
    };
    vec![
        op("full", ALL, Exact, [0, 1, 67, 1025].map(|length| full(length).briefly())),
        composed("zeros", Exact, made(|dtype, device| Tensor::zeros([3, 67], dtype, device))),
        composed("ones", Exact, made(|dtype, device| Tensor::ones([3, 67], dtype, device))),
        like("full_like", Exact, |x| x.full_like(0.1)),
        like("zeros_like", Exact, Tensor::zeros_like),
        like("ones_like", Exact, Tensor::ones_like),
        op(
            "arange",
            &[F32, I32, I64],
            Exact,
            [made(|dtype, device| Tensor::arange(-7, 9000, 3, dtype, device))],
        ),
        composed(
            "linspace",
            Near(4),
            made(|dtype, device| Tensor::linspace(-1, 2, 67, dtype, device)),
        ),
        composed("eye", Exact, made(|dtype, device| Tensor::eye(35, 67, dtype, device))),
        composed(
            "meshgrid",
            Exact,
            sample!(x = any([5]), y = any([67]) => Tensor::meshgrid(&[x, y])),
        ),
        op("rand", &[F32, F16, F64], Exact, [1, 67, 4099].map(|length| rand(length).briefly())),
        like("rand_like", Exact, |x| x.rand_like(&seeded())),
        composed(
            "randn",
            Near(32),
            made(|dtype, device| Tensor::randn([999], dtype, device, &seeded())),
        ),
        like("randn_like", Near(32), |x| x.randn_like(&seeded())),
        op(
            "randint",
            &[I32],
            Exact,
            [made(|dtype, device| Tensor::randint(-5..1000, [999], dtype, device, &seeded()))],
        ),
        op("randperm", &[I32], Exact, [made(|_, device| Tensor::randperm(999, device, &seeded()))]),
        like("bernoulli", Exact, |x| x.bernoulli(&seeded())),
        composed("multinomial", Exact, drawn(7, Replacement::With).briefly()).and([drawn(
            7,
            Replacement::Without,
        )
        .briefly()]),
    ]
}
