//! Convolutions of 3 × 3 by Winograd's F(2 × 2, 3 × 3), around any family's GEMM. See `lib/winograd.cl`.

use twinsor_core::dtype::{byte_len, widened};
use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Conv, ConvGeometry, Matmul, Operand};
use twinsor_core::{DType, Layout};

use super::tiling::{Gemm, LAUNCH};
use super::{Epilogue, Sizes};
use crate::Variant;
use crate::launch::Builder;
use crate::plan::{Plan, single_node, viewed};

const POINTS: usize = 17;
/// The most that the transformed patches take at once, and the most that their sums do.
const PIECE_BYTES: usize = 256 << 20;
/// An output that is not accurate is summed again, by one work-item.
const MOST_CHANNELS: usize = 2048;

impl Plan {
    /// Adds the convolution if it is one for this algorithm, and should take less time than by `implicit` GEMM. Says
    /// whether it did.
    pub(super) fn conv_winograd(&mut self, op: &Conv, implicit: Gemm) -> bool {
        let (&[groups, filters, channels, 1, 3, 3], &[images, _, _, 1, height, width]) =
            (&op.weight.layout.shape[..], &op.output.layout.shape[..])
        else {
            return false;
        };
        let is_plain = |geometry: &ConvGeometry| {
            ConvGeometry { padding: 0, ..*geometry } == ConvGeometry::PLAIN
        };
        let is_flat = op.geometries[0] == ConvGeometry::PLAIN;
        let is_f32 = widened(op.input.dtype) == DType::F32 && implicit.tiling.is_scalar();
        let tiles = height.div_ceil(2) * width.div_ceil(2);
        let room = PIECE_BYTES.min(self.traits.largest_buffer / 16)
            / byte_len(DType::F32, POINTS * groups);
        let most_images = room / (channels.max(filters) * tiles.next_multiple_of(4));
        let has_room = most_images > 0 && filters * channels <= room && channels <= MOST_CHANNELS;
        if !(is_flat && is_f32 && has_room && op.geometries.iter().all(is_plain)) {
            return false;
        }

        let pieces = images.div_ceil(most_images);
        let at_once = images.div_ceil(pieces);
        let columns = (at_once * tiles).next_multiple_of(4);
        let sizes = Sizes { batches: groups * POINTS, rows: filters, columns, k: channels };
        let Some(gemm) = self.gemm(sizes, [DType::F32; 2], 0) else { return false };
        // A transform moves its points, and the 4 or 9 elements that they stand for.
        let moved = groups
            * ((POINTS + 4) * images * tiles * (channels + filters)
                + (POINTS + 9) * filters * channels);
        let transforms =
            self.traits.element_cost() * moved as f32 / self.traits.compute_units as f32;
        let time = pieces as f32 * (gemm.time + 3.0 * LAUNCH) + transforms;
        if !self.variant.map_or(time < implicit.time, |it| matches!(it, Variant::Winograd(_))) {
            return false;
        }

        let weights = self.transform_weights(&op.weight);
        let [patches, sums] = [channels, filters]
            .map(|lines| self.temporary(&[groups, POINTS, lines, columns], DType::F32));
        for first in (0..images).step_by(at_once) {
            let piece = Piece { op, first, images: at_once.min(images - first) };
            let used = |all: &Operand| {
                viewed(all, all.layout.narrow(3, 0, (piece.images * tiles).next_multiple_of(4)))
            };
            self.transform_input(&piece, &patches);
            let epilogue = single_node(NodeRule::Product, DType::F32, Vec::new());
            let (lhs, rhs, output) = (weights.clone(), used(&patches), used(&sums));
            self.multiply_tiles(
                &Matmul { lhs, rhs, epilogue, output, extra_outputs: Vec::new() },
                gemm,
            );
            self.transform_output(&piece, &sums);
        }
        true
    }

    /// Gives `[groups, points, filters, channels]`.
    fn transform_weights(&mut self, weight: &Operand) -> Operand {
        let (filters, strides) = (weight.layout.permute(&[0, 1, 2]), &weight.layout.strides);
        let points = self.temporary(&filters.insert(1, POINTS, 0).shape, DType::F32);
        self.launch("winograd_weights", self.traits.group(0), filters.numel(), |launch| {
            launch
                .define("LHS", weight.dtype)
                .reaches(weight.layout.span().end.max(points.layout.numel()));
            launch.shape(&filters.shape).counts([filters.numel()]);
            launch.indices(&[strides[4], strides[5], points.layout.strides[1]]);
            launch
                .buffer(weight.slot)
                .layout(&filters)
                .buffer(points.slot)
                .layout(&points.layout.select(1, 0));
        });
        points
    }

    fn transform_input(&mut self, piece: &Piece<'_>, patches: &Operand) {
        let (input, first) = (&piece.op.input, piece.first_points(patches));
        self.launch("winograd_input", self.traits.group(0), first.numel(), |launch| {
            launch.define("RHS", input.dtype).reaches(patches.layout.numel());
            launch.shape(&first.shape).counts([first.numel()]).stride(patches.layout.strides[1]);
            piece.pass_planes(launch.buffer(input.slot), input.layout.strides[2]);
            launch.buffer(patches.slot).layout(&first);
        });
    }

    fn transform_output(&mut self, piece: &Piece<'_>, sums: &Operand) {
        let (Conv { input, weight, output, epilogue, .. }, first) =
            (piece.op, piece.first_points(sums));
        let by_tile =
            |layout: &Layout| layout.narrow(0, piece.first, piece.images).permute(&[1, 2, 0, 4, 5]);
        let epilogue = Epilogue::new(epilogue, piece.op.outputs()).viewed(by_tile);
        let filters =
            (0..3).fold(weight.layout.permute(&[0, 1]), |filters, _| filters.insert(2, 1, 0));
        let (sizes, strides) = (&output.layout.shape, &weight.layout.strides);
        self.launch("winograd_output", self.traits.group(0), first.numel(), |launch| {
            launch.define("LANES", 2).define("LHS", weight.dtype).define("RHS", input.dtype);
            launch.reaches(sums.layout.numel().max(weight.layout.span().end));
            launch.shape(&first.shape).counts([first.numel()]).stride(sums.layout.strides[1]);
            launch.counts([sizes[4], sizes[5], input.layout.shape[2]]);
            launch.indices(&[input.layout.strides[2], strides[2], strides[4], strides[5]]);
            piece.pass_planes(launch.buffer(weight.slot).buffer(input.slot), 0);
            launch.layout(&filters).buffer(sums.slot).layout(&first);
            epilogue.pass_to(launch);
        });
    }
}

/// Some of a convolution's images.
struct Piece<'a> {
    op: &'a Conv,
    first: usize,
    images: usize,
}

impl Piece<'_> {
    /// Point 0 of `[groups, points, lines, columns]`, over `[groups, lines, images, tiles down, tiles across]`.
    fn first_points(&self, points: &Operand) -> Layout {
        let [down, across] = [4, 5].map(|axis| self.op.output.layout.shape[axis].div_ceil(2));
        let lines = points.layout.permute(&[0, 2]);
        lines
            .insert(2, self.images, (down * across) as isize)
            .insert(3, down, across as isize)
            .insert(4, across, 1)
    }

    /// Adds the input's `planes_t`, whose lines are `line_stride` apart.
    fn pass_planes(&self, launch: &mut Builder, line_stride: isize) {
        let (input, geometries) =
            (self.op.input.layout.narrow(0, self.first, self.images), self.op.geometries);
        let planes =
            input.permute(&[1, 0]).insert(1, 1, line_stride).insert(3, 1, 0).insert(4, 1, 0);
        launch.reaches(input.span().end).layout(&planes).counts([input.shape[4], input.shape[5]]);
        launch.indices(&[
            geometries[1].padding,
            geometries[2].padding,
            input.strides[4],
            input.strides[5],
        ]);
    }
}
