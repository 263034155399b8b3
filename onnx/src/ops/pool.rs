//! Pools: reductions over a view of the windows.

use twinsor::{DType, Keep, MaxPoolOptions, Tensor};

use super::window::{Window, setting, spatial, taps};
use super::{Op, many, one};
use crate::Result;
use crate::call::{Call, along, rounded_once};
use crate::graph::missing;

pub const OPS: &[Op] = &[
    one("AveragePool", average_pool),
    one("LpPool", lp_pool),
    many("MaxPool", max_pool),
    one("MaxUnpool", max_unpool),
    one("GlobalAveragePool", |call| global(&call.input(0)?, |x, axes| x.mean(axes))),
    one("GlobalMaxPool", |call| global(&call.input(0)?, |x, axes| x.amax(axes))),
    one("GlobalLpPool", |call| {
        let p = call.count("p", 2)? as f64;
        global(&call.input(0)?, |x, axes| x.norm(p, axes))
    }),
];

pub fn global(
    x: &Tensor,
    reduce: impl Fn(&Tensor, Keep<Vec<usize>>) -> twinsor::Result<Tensor>,
) -> Result<Tensor> {
    Ok(reduce(x, Keep((2..x.rank()).collect()))?)
}

struct Pool {
    windows: Vec<Window>,
    ceil_mode: bool,
}

impl Pool {
    fn new(call: &Call<'_>, x: &Tensor) -> Result<Self> {
        let sizes = spatial(x)?;
        call.ints("kernel_shape")?.ok_or_else(|| missing("kernel_shape"))?;
        let kernel = setting(call, "kernel_shape", sizes.len(), 1)?;
        Ok(Self { windows: Window::all(call, sizes, &kernel)?, ceil_mode: call.flag("ceil_mode")? })
    }

    fn taps(&self, x: &Tensor, fill: f64) -> Result<Tensor> {
        taps(x, &self.windows, self.ceil_mode, fill)
    }

    /// The maxima by the library's kernel, which needs no padded copy. That takes windows that fit, and PyTorch's padding.
    fn plain_maxima(&self, x: &Tensor) -> Option<twinsor::Result<Tensor>> {
        let [down, across] = &self.windows[..] else { return None };
        let is_plain = |it: &Window| {
            it.before == it.after && it.before <= it.taps / 2 && it.covered(1) <= it.size
        };
        let both = |setting: fn(&Window) -> usize| [down, across].map(setting);
        (is_plain(down) && is_plain(across) && !self.ceil_mode).then(|| {
            let options = MaxPoolOptions::default().stride(both(|it| it.stride));
            let options = options.padding(both(|it| it.before)).dilation(both(|it| it.dilation));
            x.max_pool2d(both(|it| it.taps), options)
        })
    }

    /// The axes of the taps.
    fn axes(&self) -> Vec<isize> {
        (-(self.windows.len() as isize)..0).collect()
    }

    /// Where each tap of each window stands along `axis` of the input, on axes like those of [`taps`](Self::taps).
    fn places(&self, call: &Call<'_>, axis: usize) -> Result<Tensor> {
        let (window, axes) = (&self.windows[axis], self.windows.len());
        let starts = call.positions(window.count(self.ceil_mode)?, axis, 2 * axes)? * window.stride;
        Ok(starts + call.positions(window.taps, axes + axis, 2 * axes)? * window.dilation
            - window.before)
    }
}

fn average_pool(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let (pool, counts_padding) = (Pool::new(call, &x)?, call.flag("count_include_pad")?);
    let mut terms = Tensor::ones([], DType::F32, call.device)?;
    for (axis, window) in pool.windows.iter().enumerate() {
        let [before, after] = if counts_padding { [window.before, window.after] } else { [0; 2] };
        let end = window.covered(window.count(pool.ceil_mode)?);
        terms = if before == window.before && end <= before + window.size + after {
            terms * window.taps
        } else {
            let places = pool.places(call, axis)?;
            terms
                * (places.ge(-(before as i64)) & places.lt(window.size + after)).sum(pool.axes())?
        };
    }
    rounded_once(&pool.taps(&x, 0.0)?, |taps| Ok(taps.sum(pool.axes())? / terms))
}

fn lp_pool(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let pool = Pool::new(call, &x)?;
    Ok(pool.taps(&x, 0.0)?.norm(call.count("p", 2)? as f64, pool.axes())?)
}

fn max_pool(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = call.input(0)?;
    let pool = Pool::new(call, &x)?;
    if !call.wants(1)
        && let Some(maxima) = pool.plain_maxima(&x)
    {
        return Ok(vec![maxima?]);
    }
    let taps = pool.taps(&x, x.dtype().limits()[0].into())?;
    let largest = taps.amax(Keep(pool.axes()))?;
    let mut results = vec![largest.squeeze(pool.axes())?];
    if !call.wants(1) {
        return Ok(results);
    }
    // The first place in the input's plane that has the maximum, in row-major order.
    let (mut place, mut wins) =
        (Tensor::zeros([], DType::I32, call.device)?, taps.eq(largest) | taps.isnan());
    for (axis, window) in pool.windows.iter().enumerate() {
        let along = pool.places(call, axis)?;
        wins = wins & along.ge(0) & along.lt(window.size);
        place = place * window.size + along;
    }
    let mut place = wins.if_else(place, i32::MAX).amin(pool.axes())?;
    if call.flag("storage_order")? {
        let mut rest = std::mem::replace(&mut place, Tensor::zeros([], DType::I32, call.device)?);
        for window in pool.windows.iter().rev() {
            (place, rest) =
                (place * window.size + &rest % window.size, rest.floor_divide(window.size));
        }
    }
    let planes = along(&call.positions(x.shape()[0] * x.shape()[1], 0, 1)?, 0, x.rank() - 1)?
        .unflatten(0, &x.shape()[..2])?;
    results.push(call.as_i64(&planes) * spatial(&x)?.iter().product::<usize>() + place);
    Ok(results)
}

/// The indices count the elements of the result, as those of `MaxPool` count its input's.
fn max_unpool(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let windows = Pool::new(call, &x)?.windows;
    let sizes = windows.iter().map(|it| it.covered(it.size).saturating_sub(it.before + it.after));
    let shape = match call.given(2) {
        Some(_) => call.sizes(2)?,
        None => x.shape()[..2].iter().copied().chain(sizes).collect(),
    };
    let zeros = Tensor::zeros(&shape, x.dtype(), call.device)?.flatten(0, -1)?;
    Ok(zeros.index_copy(0, &call.input(1)?, x)?.reshape(shape)?)
}
