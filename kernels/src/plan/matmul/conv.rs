//! Convolution, as the product of the weights and the input's patches.
//!
//! The core's composition is left what it does as well or better: few filters to a group, where it
//! fuses a reduction, and large pointwise convolutions, which are plain matrix products.

use smallvec::SmallVec;
use twinsor_core::Layout;
use twinsor_core::dtype::{byte_len, widened};
use twinsor_core::op::{Conv, ConvGeometry, Operand};

use super::panels::panel_widths;
use super::tiles::loading;
use super::{Epilogue, Sizes, pass_matrices};
use crate::launch::Builder;
use crate::plan::{Plan, viewed};
use crate::work::{self, Work};

/// The most memory that a CPU's packed patches take at once. They should still be in its cache when
/// they are multiplied.
const PATCH_BYTES: usize = 8 << 20;

/// A convolution whose epilogue is over `[images, groups, filters, positions]`.
struct Flattened<'a> {
    op: &'a Conv,
    epilogue: Epilogue,
    /// The channels times the taps.
    k: usize,
}

impl Plan {
    /// Adds a convolution, if there is a kernel for it.
    pub fn conv(&mut self, op: &Conv) {
        let &[images, groups, filters, ref spatial @ ..] = &op.output.layout.shape[..] else {
            return;
        };
        let shape = [images, groups, filters, spatial.iter().product()];
        let k = op.weight.layout.shape[2..].iter().product();
        let pointwise = k == op.input.layout.shape[2] && op.geometries == [ConvGeometry::PLAIN; 3];
        if filters <= 2 || pointwise && (images == 1 || shape[3] >= 512 || self.traits.is_cpu()) {
            return;
        }
        let Some(epilogue) = Epilogue::new(&op.epilogue, op.outputs()).reshaped(&shape) else {
            return;
        };
        let conv = Flattened { op, epilogue, k };
        if self.traits.is_cpu() { self.conv_panels(&conv) } else { self.conv_tiles(&conv) }
    }

    /// The weights as `[groups, filters, k]`, copied if their strides do not allow that.
    fn weight_matrices(&mut self, conv: &Flattened<'_>) -> Operand {
        let weight = &conv.op.weight;
        let shape = [weight.layout.shape[0], weight.layout.shape[1], conv.k];
        if let Some(layout) = weight.layout.reshape(&shape) {
            return viewed(weight, layout);
        }
        let copy = self.temporary(&weight.layout.shape, weight.dtype);
        self.copy(weight, &copy);
        viewed(&copy, Layout::contiguous(&shape))
    }

    fn conv_tiles(&mut self, conv: &Flattened<'_>) {
        let Flattened { op, k, .. } = *conv;
        let &[images, groups, rows, positions] = &conv.epilogue.shape()[..] else { return };
        let (pitch, sum) = (positions.next_multiple_of(4), widened(op.input.dtype));
        let sizes = Sizes { batches: groups, rows, columns: images * pitch, k };
        // The table of taps takes 32 bytes of local memory for each work-item.
        let Some((tiling, k_per_split)) = self.tiling(sizes, [op.weight.dtype, op.input.dtype], 32)
        else {
            return;
        };
        let weight = self.weight_matrices(conv);
        let (k_major, width) = loading(&weight.layout, 2, 1);

        let splits = k.div_ceil(k_per_split);
        self.split_k(conv.epilogue.clone(), sum, splits, |plan, epilogue| {
            let grid = [
                groups,
                splits,
                rows.div_ceil(tiling.tile[0]),
                sizes.columns.div_ceil(tiling.tile[1]),
            ];
            let group = tiling.group();
            plan.launch("conv_tiles", group, grid.iter().product::<usize>() * group, |launch| {
                tiling.define(launch, epilogue.is_rolled(k_per_split));
                launch.define("LHS", weight.dtype).define("RHS", op.input.dtype).define("SUM", sum);
                launch.define("LHS_K_MAJOR", k_major).define("LHS_WIDTH", width);
                launch.shape(&grid).counts([rows, sizes.columns, positions, pitch, k, k_per_split]);
                window(launch, op);
                pass_matrices(launch, &weight, 2, k_per_split);
                let planes = (0..3)
                    .fold(op.input.layout.permute(&[0, 1]), |planes, _| planes.insert(2, 1, 0));
                launch.buffer(op.input.slot).layout(&planes);
                epilogue.pass_to(launch);
            });
        });
    }

    fn conv_panels(&mut self, conv: &Flattened<'_>) {
        let Flattened { op, k, .. } = *conv;
        let &[images, groups, _, positions] = &conv.epilogue.shape()[..] else { return };
        let sum = widened(op.input.dtype);
        let [height, width] = panel_widths(&self.traits, sum);
        let panels = positions.div_ceil(width);
        let image_bytes = byte_len(sum, (groups * panels * width).saturating_mul(k));
        if image_bytes > 16 * PATCH_BYTES {
            return;
        }
        let weight = self.weight_matrices(conv);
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
