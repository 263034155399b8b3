//! Convolutions: an implicit GEMM, after a small launch that packs the weights; or directly, where a group has
//! too few filters or positions for tiles.

use smallvec::{SmallVec, smallvec};
use twinsor_core::dtype::{byte_len, widened};
use twinsor_core::expr::NodeRule;
use twinsor_core::layout::merge_axes;
use twinsor_core::op::{Conv, ConvGeometry};
use twinsor_core::{Layout, Result};

use super::matmul::MOST_K;
use super::tiles::{Constants, Fetching, Tiles, is_cooperative};
use super::{Expression, GROUP, is_large, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, Packing, SIDES, kernel};
use crate::tiling::Tiling;
use crate::view::{INPUTS, OUTPUTS, View, Views, insert_axis};
use crate::{Plan, Target};

const DIRECT: Kernel = kernel!("conv_direct": "conv_direct" "window");
const TILED: Kernel = kernel!(
    "conv_tiled": "product_tiled" "product" "images" "im2col" "window";
    each SIDE in &["lhs"] => "matrix_reader"; each SIDE in SIDES => "k_tile"
);
const COOPERATIVE: Kernel = kernel!(
    "conv_cooperative": "product_cooperative" "product" "images" "im2col" "window";
    each SIDE in &["lhs"] => "matrix_reader"; each SIDE in SIDES => "packed_k_tile"
);
const POINTWISE: Kernel = kernel!(
    "conv_pointwise": "product_tiled" "product" "images";
    each SIDE in SIDES => "matrix_reader"; each SIDE in SIDES => "k_tile"
);
const POINTWISE_COOPERATIVE: Kernel = kernel!(
    "conv_pointwise_cooperative": "product_cooperative" "product" "images";
    each SIDE in SIDES => "matrix_reader"; each SIDE in SIDES => "packed_k_tile"
);
const PACK_WEIGHTS: Kernel = kernel!("pack_weights": "pack_weights" "window");

/// The most terms of a direct convolution, whose sums are never split.
const MOST_DIRECT_K: usize = 2048;
/// The most filters of a group that leave so much of a tile empty that the direct convolution is quicker.
const FEW_FILTERS: usize = 16;

const GEOMETRIES: [[&str; 6]; 3] = [
    ["stride_0", "dilation_0", "padding_0", "input_dilation_0", "places_0", "pitch_0"],
    ["stride_1", "dilation_1", "padding_1", "input_dilation_1", "places_1", "pitch_1"],
    ["stride_2", "dilation_2", "padding_2", "input_dilation_2", "places_2", "pitch_2"],
];

/// How a convolution is computed.
struct Method {
    kernel: Kernel,
    constants: Constants,
    tiles: Tiles,
    is_cooperative: bool,
    /// The images as `[groups, images, channels, positions]`, if they are the right operand as they lie.
    matrices: Option<View>,
    /// The channels that stand together in K.
    block: usize,
    /// With the zeros that fill blocks and K tiles.
    k: usize,
    k_per_split: usize,
    /// The filters that an invocation of a direct convolution takes.
    filters: usize,
}

/// The `[batches, rows, columns]` of the product for results of `[groups, images, filters, positions]`.
fn product_shape(shape: &[usize]) -> [usize; 3] {
    [shape[0], shape[2], shape[1] * shape[3].next_multiple_of(4)]
}

/// The invocations of a direct convolution with results of that shape, if each takes so many `filters`.
fn direct_invocations(shape: &[usize], filters: usize) -> usize {
    shape[0] * shape[1] * shape[2].div_ceil(filters) * shape[3].div_ceil(4)
}

impl Method {
    /// For results of `shape`. There is none for few results with long sums, which are better reduced.
    fn choose(op: &Conv, shape: &[usize], target: &Target) -> Option<Self> {
        let (dtype, product) = (op.input.dtype, product_shape(shape));
        let mut tiles = Tiles::choose(&product, dtype, target);
        let is_cooperative = is_cooperative([op.weight.dtype, dtype], target);
        let is_busy = |filters| direct_invocations(shape, filters) >= target.invocations / 8;
        let has_few_filters = shape[2] <= FEW_FILTERS && !is_cooperative && is_busy(1);
        if tiles == Tiles::None || has_few_filters && op.terms() <= MOST_DIRECT_K {
            let suits = |&filters: &usize| filters < 2 * shape[2] && is_busy(filters);
            let (k, filters) = (op.terms(), [8, 4, 2].into_iter().find(suits).unwrap_or(1));
            return (k <= MOST_DIRECT_K).then(|| Self {
                kernel: DIRECT,
                constants: smallvec![("FILTERS", filters)],
                tiles: Tiles::None,
                is_cooperative: false,
                matrices: None,
                block: 1,
                k,
                k_per_split: k,
                filters,
            });
        }
        let (block, channels) = (if is_cooperative { 8 } else { 4 }, op.weight.layout.shape[2]);
        let k =
            (op.terms() / channels * channels.next_multiple_of(block)).next_multiple_of(4 * block);
        let matrices = pointwise_matrices(op, block).filter(|_| k == channels);

        // Broad tiles are the faster, if they fill the device once K is split.
        // A short pointwise product spends much of its time in the epilogue, which smaller groups overlap better.
        let is_short = matrices.is_some() && !is_cooperative;
        let broad = if is_short { Tiles::Wide } else { Tiles::broad(product[1]) };
        let fills = broad.groups(&product) * (k / 256).max(1) * GROUP * 16 >= target.invocations;
        let is_broad = dtype.bits() <= 32 && fills && product[1] > 32 && product[2] > 64;
        tiles = if is_cooperative || is_broad { broad } else { Tiles::Small };
        let splits = tiles.splits(&product, [k, 32 * block], target).max(k.div_ceil(MOST_K));
        let k_per_split = k.div_ceil(splits).next_multiple_of(Tiles::TILE_K_MULTIPLE);

        let k_major = [true, matrices.is_none()];
        let fetching = Fetching { k_major, whole_k_tiles: true, is_plain: k_per_split >= 256 };
        let mut constants = match is_cooperative {
            true => tiles.cooperative_constants(fetching, target),
            false => tiles.constants(fetching, dtype, target),
        };
        let kernel = match (is_cooperative, &matrices) {
            (false, None) => TILED,
            (true, None) => COOPERATIVE,
            (false, Some(_)) => POINTWISE,
            (true, Some(_)) => POINTWISE_COOPERATIVE,
        };
        constants.extend([
            ("BLOCK", block),
            ("WHOLE_BLOCKS", channels.is_multiple_of(block).into()),
            ("FETCH_STEP", constants[0].1 / tiles.size()[1]),
        ]);
        Some(Self {
            kernel,
            constants,
            tiles,
            is_cooperative,
            matrices,
            block,
            k,
            k_per_split,
            filters: 1,
        })
    }
}

/// The images of a pointwise convolution as matrices, if their positions lie in aligned pieces of so many `elements`.
fn pointwise_matrices(op: &Conv, elements: usize) -> Option<View> {
    let mut images = View::read("rhs", &op.input).with_layout(|all| all.transpose(0, 1));
    let is_pointwise = op.terms() == op.input.layout.shape[2]
        && op.geometries == [ConvGeometry::PLAIN; 3]
        && op.input.layout.shape[3..] == op.output.layout.shape[3..];
    let is_matrix = is_pointwise && merge_axes(&mut [&mut images.layout], 3..6) == 1;
    let is_aligned =
        || images.is_aligned(3, elements) && images.layout.shape[3].is_multiple_of(elements);
    (is_matrix && is_aligned()).then_some(images)
}

/// Plans a [`Conv`], unless it has few results with long sums, one image or the weights cannot be bound, or the
/// epilogue reads an image with gaps between its lines.
pub fn conv(op: &Conv, target: &Target) -> Result<Option<Plan>> {
    let sizes = &op.output.layout.shape;
    let shape = [sizes[1], sizes[0], sizes[2], sizes[3..].iter().product()];
    let (Some(results), Some(mut method)) = (results(op), Method::choose(op, &shape, target))
    else {
        return Ok(None);
    };
    let is_dilated = op.geometries.iter().any(|geometry| geometry.input_dilation > 1);
    method.constants.push(("DILATED", is_dilated.into()));
    let Method { kernel, tiles, k, k_per_split, .. } = method;
    let weights = (shape[0] * shape[2] * k).max(op.weight.layout.span().end);
    if byte_len(op.weight.dtype, weights) > target.binding_bytes {
        return Ok(None);
    }

    let (dtype, splits, mut is_bound) = (op.input.dtype, k.div_ceil(k_per_split), true);
    let plan = Planner::run(target, |planner| {
        let (whole, bare) = (Expression::of(&op.epilogue), leaf(NodeRule::Product, widened(dtype)));
        let partials = (splits > 1).then(|| planner.partials(widened(dtype), splits, &shape));
        let epilogue = if splits > 1 { Expression::plain(&bare) } else { whole };

        // The launches are over [splits, groups, images, filters, positions].
        let mut views = if splits > 1 { Views::new() } else { results.clone() };
        views.extend([images(op, &shape, &method), planner.weights(op, &shape, &method)?]);
        insert_axis(&mut views, 0, splits);
        views.insert_many(0, partials.clone());
        let (mut tiling, cost) =
            (Tiling::new(&views[0].layout.shape), k_per_split / 4 + epilogue.cost());
        tiling.bind(&views, 1..4, target);
        tiling.limit_work(1..4, cost * splits * shape[3], target);
        is_bound = tiling.binds(&views, target);

        let window = match method.matrices {
            Some(_) => smallvec![("rhs_k_major", 0)],
            None => window(op),
        };
        for piece in tiling.pieces().take_while(|_| is_bound) {
            let (mut views, own) = (piece.of(&views), &piece.shape[1..]);
            if let [.., images, weights] = &mut views[..] {
                method.unfold(images, weights);
            }
            // Each outer axis costs the epilogue a division.
            for axis in [1, 0].into_iter().filter(|&axis| piece.shape[axis] == 1) {
                views.iter_mut().for_each(|view| view.layout = view.layout.select(axis, 0));
            }
            let groups = match tiles {
                Tiles::None => direct_invocations(own, method.filters).div_ceil(GROUP),
                _ => splits * tiles.groups(&product_shape(own)),
            };
            let sizes =
                [("k", k), ("k_per_split", k_per_split), ("batches", own[0]), ("images", own[1])];
            planner.launch(Draft {
                constants: &method.constants,
                knows_alignment: matches!(tiles, Tiles::Wide | Tiles::Large),
                stores_vectors: is_large(own),
                arguments: &[&window[..], &sizes].concat(),
                expr: Some(epilogue.expr),
                scalars: epilogue.scalars,
                groups,
                work: piece.shape.iter().product::<usize>() * cost,
                ..Draft::new(kernel, dtype, &views[views.len() - 3].layout.shape, &views)
            })?;
        }
        partials.map_or(Ok(()), |partials| planner.sum_splits(&partials, whole, results))
    })?;
    Ok(is_bound.then_some(plan))
}

/// The epilogue's inputs and outputs as `[groups, images, filters, positions]`, if strides allow it.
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

/// The lowest address of each image, over the results' `shape`. The kernel finds its own way from there.
fn images(op: &Conv, shape: &[usize], method: &Method) -> View {
    let input = &op.input.layout;
    let within = input.select(0, 0).select(0, 0).span();
    let strides = [input.strides[1], input.strides[0], 0, 0].into();
    let lowest = View {
        layout: Layout { shape: shape.into(), strides, offset: within.start },
        reach: within.len() as isize - 1,
        ..View::read("rhs", &op.input)
    };
    match (&method.matrices, method.is_cooperative) {
        (Some(_), _) => lowest,
        (None, true) => View { packing: Packing::Halves, ..lowest },
        (None, false) => lowest.by_elements(),
    }
}

/// The arguments of `window.wgsl`, and the sizes of a filter.
fn window(op: &Conv) -> SmallVec<[(&'static str, usize); 26]> {
    let (input, weight, sizes) = (&op.input.layout, &op.weight.layout, &op.output.layout.shape);
    let mut arguments: SmallVec<_> = smallvec![
        ("image_start", input.offset - input.select(0, 0).select(0, 0).span().start),
        ("channels", input.shape[2]),
        ("channel_pitch", input.strides[2] as usize),
        ("kernel_depth", weight.shape[3]),
        ("kernel_height", weight.shape[4]),
        ("kernel_width", weight.shape[5]),
        ("output_height", sizes[4]),
        ("output_width", sizes[5]),
    ];
    for ((geometry, names), (size, pitch)) in
        op.geometries.iter().zip(GEOMETRIES).zip(input.axes().skip(3))
    {
        let (padding, apart) = (geometry.padding as usize, geometry.input_dilation);
        let places = (size - 1) * apart + 1;
        let values = [geometry.stride, geometry.dilation, padding, apart, places, pitch as usize];
        arguments.extend(names.into_iter().zip(values));
    }
    arguments
}

impl Method {
    /// Gives a piece of the operands that are read as matrices the axes that the kernel reads them along.
    fn unfold(&self, images: &mut View, weights: &mut View) {
        let as_bound = |view: View| if self.is_cooperative { view.in_pairs() } else { view };
        let rows = weights.layout.select(4, 0).insert(4, self.k, 1);
        let is_transposed = self.tiles != Tiles::None && !self.is_cooperative;
        let layout = if is_transposed { rows.transpose(3, 4) } else { rows };
        let matrix = View { layout, reach: 0, ..weights.clone() };
        *weights = if self.tiles == Tiles::None { matrix.by_elements() } else { as_bound(matrix) };

        if let Some(View { layout: whole, .. }) = &self.matrices {
            let firsts = images.layout.select(4, 0).select(3, 0);
            let offset =
                firsts.offset + whole.offset - whole.select(0, 0).select(0, 0).span().start;
            let layout = firsts.insert(3, self.k, whole.strides[2]).insert(4, whole.shape[3], 1);
            *images =
                as_bound(View { layout: Layout { offset, ..layout }, reach: 0, ..images.clone() });
        }
    }
}

impl Planner<'_> {
    /// The first of each filter's weights, over the results' `shape`. The others follow it in the order of
    /// K, in a copy if need be.
    fn weights(&mut self, op: &Conv, shape: &[usize], method: &Method) -> Result<View> {
        let (weight, block, k) = (View::read(INPUTS[0], &op.weight), method.block, method.k);
        let (sizes, channels) = ([shape[0], shape[2], k], weight.layout.shape[2]);
        let is_in_order = block == 1 || k == channels && op.terms() == channels;
        let rows = is_in_order.then(|| weight.layout.reshape(&sizes)).flatten();
        let rows = rows.map(|layout| View { layout, ..weight.clone() });
        let rows = match rows.filter(|rows| rows.is_aligned(2, block)) {
            Some(rows) => rows,
            None if block == 1 => {
                let copy = self.scratch(OUTPUTS[0], weight.dtype, &weight.layout.shape);
                let input = leaf(NodeRule::Input(0), weight.dtype);
                self.map(Expression::plain(&input), smallvec![weight, copy.clone()])?;
                copy.with_layout(|_| Layout::contiguous(&sizes))
            }
            None => self.pack_weights(weight, block, sizes)?,
        };
        let over_results =
            |rows: &Layout| rows.select(2, 0).insert(1, shape[1], 0).insert(3, shape[3], 0);
        Ok(View { reach: k as isize - 1, ..rows.reading("lhs").with_layout(over_results) })
    }

    /// A copy of `weight` in blocks of so many channels, which is `[groups, filters, k]`.
    fn pack_weights(&mut self, weight: View, block: usize, sizes: [usize; 3]) -> Result<View> {
        let (channels, pitch) = (weight.layout.shape[2], weight.layout.strides[2]);
        let packed = self.scratch("packed", weight.dtype, &sizes);
        let mut firsts = weight.reading("weight").with_layout(|all| all.select(2, 0)).by_elements();
        firsts.reach = (channels - 1) as isize * pitch;
        let flat = packed.clone().with_layout(|all| Layout::contiguous(&[1, 1, 1, 1, all.numel()]));
        let (shape, elements) = (firsts.layout.shape.clone(), packed.layout.numel());
        self.launch(Draft {
            row_axes: 2,
            constants: &[("BLOCK", block)],
            arguments: &[
                ("k", sizes[2]),
                ("channels", channels),
                ("channel_pitch", pitch as usize),
            ],
            groups: (elements / 4).div_ceil(GROUP),
            work: 2 * elements,
            ..Draft::new(PACK_WEIGHTS, packed.dtype, &shape, &[firsts, flat])
        })?;
        Ok(packed)
    }
}
