//! Convolution by its definition: each tap of each output works out which element it reads.

use std::array::from_fn;

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Conv, ConvGeometry};

use crate::elementwise::store_roots;
use crate::{matmul, memory, parallel};

/// The outputs of one filter that are computed together.
const TILE: usize = 64;

pub fn conv(op: &Conv, call: &Call<'_>) -> Result<()> {
    let [batch, groups, filters, sizes @ ..]: [usize; 6] =
        from_fn(|axis| op.output.layout.shape[axis]);
    let weight = memory::load(call, &op.weight, 0..op.weight.layout.numel())?;
    let (terms, outputs) = (weight.len() / (groups * filters), sizes.iter().product::<usize>());
    let (dot, tiles) = (matmul::dot(op.input.dtype), outputs.div_ceil(TILE));

    parallel::for_each(batch * groups * tiles, outputs.min(TILE) * (terms + filters), &|mut all| {
        all.try_for_each(|tile| {
            let (image, start) = (tile / tiles, tile % tiles * TILE);
            let (sample, group, end) = (image / groups, image % groups, outputs.min(start + TILE));
            let windows = (start..end)
                .map(|output| window(op, call, [sample, group], indices(output, sizes)))
                .collect::<Result<Vec<_>>>()?;
            let sums: Vec<_> = (weight.chunks(terms).skip(group * filters).take(filters))
                .flat_map(|filter| windows.iter().map(move |window| dot(filter, window)))
                .collect();

            let planes = image * filters..(image + 1) * filters;
            let positions: Vec<_> =
                planes.map(|plane| plane * outputs + start..plane * outputs + end).collect();
            store_roots(&op.epilogue, op.outputs(), call, &positions, &sums)
        })
    })
}

/// What a filter is multiplied by at `output`, in the filter's own order.
fn window(
    op: &Conv,
    call: &Call<'_>,
    [sample, group]: [usize; 2],
    output: [usize; 3],
) -> Result<Vec<Value>> {
    let input = &op.input.layout;
    let [channels, taps @ ..]: [usize; 4] = from_fn(|axis| op.weight.layout.shape[axis + 2]);
    let tap_count = taps.iter().product();
    let offset = |tap: [usize; 3]| -> Option<isize> {
        let along = |axis: usize| {
            let index = element(op.geometries[axis], output[axis], tap[axis])?;
            (index < input.shape[axis + 3]).then(|| index as isize * input.strides[axis + 3])
        };
        (0..3).map(along).sum()
    };
    let inside: Vec<(usize, isize)> =
        (0..tap_count).filter_map(|tap| Some((tap, offset(indices(tap, taps))?))).collect();

    let origin = sample as isize * input.strides[0] + group as isize * input.strides[1];
    let mut addresses = Vec::with_capacity(channels * inside.len());
    for channel in 0..channels as isize {
        let plane = input.offset.wrapping_add_signed(origin + channel * input.strides[2]);
        addresses.extend(inside.iter().map(|&(_, offset)| plane.wrapping_add_signed(offset)));
    }
    let mut elements =
        memory::load_at(call.buffer(op.input.slot), op.input.dtype, &addresses)?.into_iter();
    let mut window = vec![Value::default(); channels * tap_count];
    for plane in window.chunks_mut(tap_count) {
        inside.iter().zip(&mut elements).for_each(|(&(tap, _), element)| plane[tap] = element);
    }
    Ok(window)
}

/// The index of the element that a tap would read if the input had no end.
fn element(geometry: ConvGeometry, output: usize, tap: usize) -> Option<usize> {
    let place = (output * geometry.stride + tap * geometry.dilation)
        .checked_add_signed(-geometry.padding)?;
    place.is_multiple_of(geometry.input_dilation).then(|| place / geometry.input_dilation)
}

fn indices(position: usize, [_, height, width]: [usize; 3]) -> [usize; 3] {
    [position / (height * width), position / width % height, position % width]
}
