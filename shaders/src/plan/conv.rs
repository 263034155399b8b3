//! Convolutions, as matrix products whose right operand is read from the images in patches.
//!
//! A small launch first puts the weights in the order that the product reads them in.

use smallvec::smallvec;
use twinsor_core::expr::NodeRule;
use twinsor_core::layout::merge_axes;
use twinsor_core::op::Conv;
use twinsor_core::{Layout, Result};

use super::tiles::{Fetching, ProductKernels, Tiles};
use super::{Expression, LOOP_BUDGET, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::kernel;
use crate::tiling::Tiling;
use crate::view::{INPUTS, OUTPUTS, View, Views};
use crate::{Plan, Target};

const KERNELS: ProductKernels = ProductKernels {
    direct: kernel!("conv_direct": "product_direct" "product" "patches"),
    tiled: kernel!("conv_tiled": "product_tiled" "product" "patches", each side: "k_tile"),
};

/// The turns of a loop that finding the next tap takes.
const TAP_TURNS: usize = 5;
/// The fewest splits of K that make up for storing the patches.
const MANY_SPLITS: usize = 16;

const GEOMETRIES: [[&str; 6]; 3] = [
    ["stride_0", "dilation_0", "padding_0", "spread_0", "places_0", "pitch_0"],
    ["stride_1", "dilation_1", "padding_1", "spread_1", "places_1", "pitch_1"],
    ["stride_2", "dilation_2", "padding_2", "spread_2", "places_2", "pitch_2"],
];

/// Plans a [`Conv`], unless its K has to be cut into splits (as that of a weight's gradient
/// does), one image cannot be bound, or the epilogue reads one with gaps between its lines.
pub fn conv(op: &Conv, target: &Target) -> Result<Option<Plan>> {
    let (input, weight, sizes) = (&op.input.layout, &op.weight.layout, &op.output.layout.shape);
    let (dtype, k) = (op.input.dtype, weight.shape[2..].iter().product::<usize>());
    let shape = [sizes[1], sizes[0], sizes[2], sizes[3..].iter().product()];
    let product = |shape: &[usize]| [shape[0], shape[2], shape[1] * shape[3].next_multiple_of(4)];
    let tiles = Tiles::choose(&product(&shape), dtype, target);
    let Some(mut views) = results(op) else { return Ok(None) };

    // The kernel finds its own way within an image, from the lowest address of that.
    let within = input.select(0, 0).select(0, 0).span();
    let mut image = View::read("rhs", &op.input);
    image.reach = within.len() as isize - 1;
    image.layout = Layout {
        shape: shape[..].into(),
        strides: [input.strides[1], input.strides[0], 0, 0].into(),
        offset: within.start,
    };
    views.push(image);

    let (epilogue, mut tiling) = (Expression::of(&op.epilogue), Tiling::new(&shape));
    let cost = k / 4 + epilogue.cost();
    tiling.bind(&views, 0..3, target);
    tiling.limit_work(0..3, cost * shape[3], target);
    let weights_fit = weight.numel() * op.weight.dtype.bits() / 8 <= target.binding_bytes;
    let deep = 2 * k + TAP_TURNS * k / weight.shape[2] > LOOP_BUDGET
        || tiles.splits(&product(&shape), k, target) >= MANY_SPLITS;
    if deep || !weights_fit || !tiling.binds(&views, target) {
        return Ok(None);
    }

    let mut arguments = vec![
        ("k", k),
        ("k_per_split", k),
        ("batches", usize::MAX),
        ("lhs_k_major", 0),
        ("rhs_k_major", usize::from(input.strides[2].abs() < input.strides[5].abs())),
        ("image_start", input.offset - within.start),
        ("channels", input.shape[2]),
        ("channel_pitch", input.strides[2] as usize),
        ("kernel_height", weight.shape[4]),
        ("kernel_width", weight.shape[5]),
        ("output_height", sizes[4]),
        ("output_width", sizes[5]),
    ];
    for ((geometry, names), (size, pitch)) in
        op.geometries.iter().zip(GEOMETRIES).zip(input.axes().skip(3))
    {
        let (padding, spread) = (geometry.padding as usize, geometry.input_dilation);
        let places = (size - 1) * spread + 1;
        let values = [geometry.stride, geometry.dilation, padding, spread, places, pitch as usize];
        arguments.extend(names.into_iter().zip(values));
    }
    let (kernel, mut constants) = tiles.kernel(KERNELS, Fetching::default(), dtype, target);
    constants
        .push(("SPREAD", op.geometries.iter().any(|geometry| geometry.input_dilation > 1).into()));

    let launches = |planner: &mut Planner<'_>| {
        let lhs = views.len();
        views.push(planner.reorder_weights(op, &shape)?);
        tiling.pieces().try_for_each(|piece| {
            // The weights are cut like the results, and read as [groups, batch, K, filters].
            let mut views = piece.of(&views);
            let lhs = &mut views[lhs].layout;
            *lhs = lhs.select(3, 0).insert(2, k, shape[2] as isize);
            planner.launch(Draft {
                constants: &constants,
                knows_alignment: tiles == Tiles::Large,
                arguments: &[&arguments[..], &[("images", piece.shape[1])]].concat(),
                expr: Some(epilogue.expr),
                scalars: epilogue.scalars,
                groups: tiles.groups(&product(&piece.shape)),
                work: piece.shape.iter().product::<usize>() * cost,
                ..Draft::new(kernel, dtype, &piece.shape, &views)
            })
        })
    };
    Planner::run(target, launches).map(Some)
}

/// The epilogue's inputs and outputs as `[groups, batch, filters, positions]`, if strides allow it.
fn results(op: &Conv) -> Option<Views> {
    let mut views = View::around(&op.epilogue, op.outputs());
    for View { layout, .. } in &mut views {
        *layout = layout.transpose(0, 1);
        if merge_axes(&mut [layout], 3..6) > 1 {
            return None;
        }
    }
    Some(views)
}

impl Planner<'_> {
    /// Copies the weights as `[groups, taps, channels, filters]`, and returns their first k,
    /// seen over the results' `shape`.
    fn reorder_weights(&mut self, op: &Conv, shape: &[usize; 4]) -> Result<View> {
        let mut from = View::read(INPUTS[0], &op.weight);
        from.layout = from.layout.permute(&[0, 3, 4, 5, 2, 1]);
        let to = self.scratch(OUTPUTS[0], from.dtype, &from.layout.shape);
        let strides = [to.layout.strides[0], 0, 1, 0].into();
        let first = Layout { shape: shape[..].into(), strides, offset: 0 };
        let lhs = View { layout: first, ..to.reading("lhs") };

        let copy = leaf(NodeRule::Input(0), from.dtype);
        let mut views: Views = smallvec![from, to];
        merge_axes(&mut views.iter_mut().map(|view| &mut view.layout).collect::<Vec<_>>(), 0..6);
        self.map(Expression::plain(&copy), views).map(|()| lhs)
    }
}
