//! Convolution, as the product of the weights and the input's patches; or on a GPU directly, or by Winograd's
//! algorithm, where those are quicker.
//!
//! The core's composition is left what it does as well or better: few filters to a group with long sums, where it
//! fuses a reduction, and large pointwise convolutions, which are plain matrix products.

use smallvec::SmallVec;
use twinsor_core::dtype::{byte_len, widened};
use twinsor_core::op::{Conv, ConvGeometry, Operand};
use twinsor_core::{DType, Layout};

use super::hopper::Hopper;
use super::tiles::loading;
use super::tiling::Gemm;
use super::{Epilogue, Sizes, pass_matrices};
use crate::launch::Builder;
use crate::plan::{Plan, in_vectors, moves_as_vectors, viewed};
use crate::work::{self, Work};
use crate::{Family, Variant};

/// The most memory that a CPU's packed patches take at once. They should still be in its cache when
/// they are multiplied.
const PATCH_BYTES: usize = 8 << 20;

/// The most terms of a direct convolution, whose sums are never split.
const LONGEST_DIRECT_SUM: usize = 2048;

/// A convolution whose epilogue is over `[images, groups, filters, positions]`.
struct Flattened<'a> {
    op: &'a Conv,
    epilogue: Epilogue,
    /// The channels times the taps.
    k: usize,
}

/// A convolution as a tiled product.
struct ImplicitGemm<'a> {
    op: &'a Conv,
    /// `[groups, filters, k]`.
    weight: &'a Operand,
    tile: [usize; 2],
    /// The columns of an image.
    pitch: usize,
    k_per_split: usize,
}

impl Plan {
    /// Adds a convolution, if there is a kernel for it.
    pub fn conv(&mut self, op: &Conv) {
        let &[images, groups, filters, ref spatial @ ..] = &op.output.layout.shape[..] else {
            return;
        };
        let shape = [images, groups, filters, spatial.iter().product()];
        let (k, channels) = (op.terms(), op.input.layout.shape[2]);
        let pointwise = k == channels && op.geometries == [ConvGeometry::PLAIN; 3];
        let is_product = pointwise && (images == 1 || shape[3] >= 512 || self.traits.is_cpu());
        let is_direct = match self.variant {
            Some(variant) => variant == Variant::Direct,
            None if is_product => false,
            // With few results, a long sum has to be shared out.
            None if filters <= 4 => {
                k <= 256 || op.output.layout.numel() >= 4 * self.traits.busy_items()
            }
            // A tile would be mostly empty.
            None if groups > 1 && filters <= 16 => {
                op.output.layout.numel() >= 4 * self.traits.busy_items()
            }
            None => {
                channels <= 4
                    && k <= if self.traits.usable_family() == Family::Tiles { 16 } else { 64 }
            }
        };
        if is_direct && k <= LONGEST_DIRECT_SUM && !self.traits.is_cpu() {
            return self.conv_direct(op);
        }
        if filters <= 2 || is_product && self.variant.and_then(Variant::tiling).is_none() {
            return;
        }
        let Some(epilogue) = Epilogue::new(&op.epilogue, op.outputs()).reshaped(&shape) else {
            return;
        };
        let conv = Flattened { op, epilogue, k };
        if self.traits.is_cpu() {
            return self.conv_panels(&conv);
        }
        let sizes = Sizes {
            batches: groups,
            rows: filters,
            columns: images * pitch_of(shape[3], self.traits.usable_family()),
            k,
        };
        if self.conv_hopper(&conv, sizes) {
            return;
        }
        // The table of taps takes 32 bytes of local memory for each work-item.
        if let Some(gemm) = self.gemm(sizes, [op.weight.dtype, op.input.dtype], 32)
            && !self.conv_winograd(op, gemm)
        {
            self.conv_tiles(&conv, gemm);
        }
    }

    /// The weights as `[groups, filters, k]`, copied if their strides do not allow that. K counts the taps of each
    /// channel in turn, unless the channels should be `innermost`.
    fn weight_matrices(&mut self, conv: &Flattened<'_>, innermost: bool) -> Operand {
        let order = if innermost { [0, 1, 3, 4, 5, 2] } else { [0, 1, 2, 3, 4, 5] };
        let weight = &viewed(&conv.op.weight, conv.op.weight.layout.permute(&order));
        let shape = [weight.layout.shape[0], weight.layout.shape[1], conv.k];
        if let Some(layout) = weight.layout.reshape(&shape) {
            return viewed(weight, layout);
        }
        let copy = self.temporary(&weight.layout.shape, weight.dtype);
        self.copy(weight, &copy);
        viewed(&copy, Layout::contiguous(&shape))
    }

    fn conv_tiles(&mut self, conv: &Flattened<'_>, Gemm { tiling, k_per_split, .. }: Gemm) {
        let Flattened { op, k, .. } = *conv;
        let (pitch, channels) =
            (pitch_of(conv.epilogue.shape()[3], tiling.family), op.input.layout.shape[2]);
        let in_registers = tiling.family != Family::Tiles;
        let weight = self.weight_matrices(conv, in_registers);
        let (k_major, width) = loading(&weight.layout, 2, 1);
        // Each tap's channels have to start a vector.
        let left = (k_major, if in_registers && k_major && channels % 4 > 0 { 1 } else { width });
        let name = if in_registers { "conv_registers" } else { "conv_tiles" };
        let subgroups = self.take_path_of(tiling);

        let implicit = ImplicitGemm { op, weight: &weight, tile: tiling.tile, pitch, k_per_split };
        self.split_k(
            conv.epilogue.clone(),
            widened(op.input.dtype),
            k.div_ceil(k_per_split),
            |plan, epilogue| {
                plan.launch_implicit(name, tiling.group(), &implicit, epilogue, |launch| {
                    tiling.define(launch, epilogue.is_rolled(k_per_split) || pitch % 4 > 0);
                    launch.define("STRADDLES", pitch % 4 > 0);
                    tiling.define_left(launch, subgroups, weight.dtype, left);
                });
            },
        );
    }

    /// Says whether the convolution, which is a product of `sizes`, is one for this kernel.
    fn conv_hopper(&mut self, conv: &Flattened<'_>, sizes: Sizes) -> bool {
        let (op, chunk) = (conv.op, 8);
        let (channels, positions) = (op.input.layout.shape[2], conv.epilogue.shape()[3]);
        let k = conv.k / channels * channels.next_multiple_of(chunk);
        // An image's three channels repay their padding, unless the sums are short.
        let suits =
            (channels >= 2 * chunk || channels >= 3 && conv.k >= 64) && op.input.dtype.bits() == 16;
        let hopper =
            suits.then(|| self.hopper(Sizes { k, ..sizes }, [op.weight.dtype, op.input.dtype]));
        let Some(hopper) = hopper.flatten() else { return false };

        let channels_last = op.weight.layout.permute(&[0, 1, 3, 4, 5, 2]);
        let matrices = [sizes.batches, sizes.rows, k];
        let ready = (k == conv.k).then(|| channels_last.reshape(&matrices)).flatten();
        let weight = match ready.filter(|layout| moves_as_vectors(layout, 2, chunk)) {
            Some(layout) => viewed(&op.weight, layout),
            None => viewed(&self.padded_copy(&op.weight, 2, chunk), Layout::contiguous(&matrices)),
        };
        let op = &Conv { input: self.aligned_along(&op.input, 2), ..op.clone() };
        self.split_k(
            conv.epilogue.clone(),
            DType::F32,
            k.div_ceil(hopper.k_per_split),
            |plan, epilogue| {
                let pitch = positions.next_multiple_of(Hopper::lanes(epilogue));
                let implicit = ImplicitGemm {
                    op,
                    weight: &weight,
                    tile: hopper.tile,
                    pitch,
                    k_per_split: hopper.k_per_split,
                };
                plan.launch_implicit(
                    "conv_hopper",
                    hopper.group(),
                    &implicit,
                    epilogue,
                    |launch| {
                        hopper.define(launch, [true; 2], Hopper::lanes(epilogue));
                    },
                );
            },
        );
        true
    }

    /// Adds a launch of a kernel with the arguments of `lib/gemm/conv_args.cl`.
    fn launch_implicit(
        &mut self,
        name: &'static str,
        group: usize,
        implicit: &ImplicitGemm<'_>,
        epilogue: &Epilogue,
        define: impl FnOnce(&mut Builder),
    ) {
        let ImplicitGemm { op, weight, tile, pitch, k_per_split } = *implicit;
        let &[images, groups, splits, rows, positions] = &epilogue.shape()[..] else { return };
        let (columns, channels, k) =
            (images * pitch, op.input.layout.shape[2], weight.layout.shape[2]);
        let grid = [groups, splits, rows.div_ceil(tile[0]), columns.div_ceil(tile[1])];
        self.launch(name, group, grid.iter().product::<usize>() * group, |launch| {
            define(launch);
            launch
                .define("LHS", weight.dtype)
                .define("RHS", op.input.dtype)
                .define("SUM", widened(op.input.dtype));
            launch.shape(&grid).counts([rows, columns, positions, pitch, channels, k, k_per_split]);
            window(launch, op);
            pass_matrices(launch, weight, 2, k_per_split);
            let planes =
                (0..3).fold(op.input.layout.permute(&[0, 1]), |planes, _| planes.insert(2, 1, 0));
            launch.buffer(op.input.slot).layout(&planes);
            epilogue.pass_to(launch);
        });
    }

    fn conv_direct(&mut self, op: &Conv) {
        let (shape, sum) = (&op.output.layout.shape, widened(op.input.dtype));
        let most = if self.traits.registers * 32 / sum.bits() >= 128 { 8 } else { 4 };
        let together = if shape[2] == 1 {
            1
        } else if shape[2] <= 4 {
            4
        } else {
            most
        };
        let grid = in_vectors(&in_vectors(shape, 2, together), 5, 4);
        let vectors = grid.iter().product();
        self.launch("conv_direct", self.traits.group(0).min(128), vectors, |launch| {
            launch.define("LANES", 4).define("FILTERS", together);
            launch.define("SLIDES", op.geometries[2].stride == op.geometries[2].dilation);
            launch.define("LHS", op.weight.dtype).define("RHS", op.input.dtype).define("SUM", sum);
            launch.shape(&grid).counts([shape[5], vectors, shape[2], op.input.layout.shape[2]]);
            window(launch, op);
            let planes =
                (0..4).fold(op.input.layout.permute(&[0, 1]), |planes, _| planes.insert(2, 1, 0));
            launch.operand(&op.weight).buffer(op.input.slot).layout(&planes);
            Epilogue::new(&op.epilogue, op.outputs()).pass_to(launch);
        });
    }

    fn conv_panels(&mut self, conv: &Flattened<'_>) {
        let Flattened { op, k, .. } = *conv;
        let &[images, groups, _, positions] = &conv.epilogue.shape()[..] else { return };
        let sum = widened(op.input.dtype);
        let [height, width] = self.panel_widths(sum);
        let panels = positions.div_ceil(width);
        let image_bytes = byte_len(sum, (groups * panels * width).saturating_mul(k));
        if image_bytes > 16 * PATCH_BYTES {
            return;
        }
        let weight = self.weight_matrices(conv, false);
        let weight = self.pack(&viewed(&weight, weight.layout.insert(0, 1, 0)), height);
        let at_once = (PATCH_BYTES / image_bytes).clamp(1, images);
        let scratch = self.temporary(&[at_once, groups, panels, k, width], sum);

        for first in (0..images).step_by(at_once) {
            let grid = [at_once.min(images - first), groups, panels];
            let these = |layout: &Layout| layout.narrow(0, first, grid[0]);
            self.launch("pack_patches", 1, grid.iter().product(), |launch| {
                let channels = op.input.layout.shape[2];
                launch.define("LANES", width).define("OPERAND", op.input.dtype);
                window(launch.shape(&grid).counts([channels, k / channels]), op);
                let planes = these(&op.input.layout).permute(&[0, 1]).insert(2, 1, 0);
                launch.buffer(op.input.slot).layout(&planes).buffer(scratch.slot);
            });
            let operands = [
                viewed(&weight, weight.layout.select(0, 0).insert(0, grid[0], 0)),
                viewed(&scratch, Layout::contiguous(&grid)),
            ];
            self.multiply_panels(operands, k, conv.epilogue.clone().viewed(these));
        }
    }
}

/// The columns of an image with so many `positions`: whole vectors, unless that would waste much, as it would for the
/// gradient of a filter of 3 by 3.
fn pitch_of(positions: usize, family: Family) -> usize {
    if family == Family::Tiles && positions < 32 {
        positions
    } else {
        positions.next_multiple_of(4)
    }
}

/// Adds a `window_t`, and defines what `lib/window.cl` needs.
fn window(launch: &mut Builder, op: &Conv) {
    let (input, output) = (&op.input.layout, &op.output.layout);
    let mut fields = SmallVec::<[isize; 25]>::new();
    let mut reach = input.span().end;
    for (axis, geometry) in (3..6).zip(op.geometries).rev() {
        let sizes = [input.shape[axis], op.weight.layout.shape[axis], output.shape[axis]];
        fields.extend(sizes.map(|size| size as isize));
        fields.push(input.strides[axis]);
        fields.extend(
            [geometry.stride, geometry.dilation, geometry.input_dilation].map(|n| n as isize),
        );
        fields.push(geometry.padding);
        let places = sizes[2] * geometry.stride
            + sizes[1] * geometry.dilation
            + geometry.padding.unsigned_abs();
        reach = reach.saturating_add(places.saturating_mul(input.strides[axis].unsigned_abs()));
    }
    fields.push(input.strides[2]);
    let flat = [input, &op.weight.layout, output].iter().all(|layout| layout.shape[3] == 1);
    launch.define("VOLUME", !flat || op.geometries[0] != ConvGeometry::PLAIN);
    launch.define("DILATED", op.geometries.iter().any(|geometry| geometry.input_dilation > 1));
    launch.reaches(reach).indices(&fields);
}

impl Work for Conv {
    fn work(&self) -> u64 {
        work::product(&self.output, self.terms(), &self.epilogue)
    }
}
