//! Gather and scatter. An indexed axis too long to bind takes a launch for each window of it.

use twinsor_core::op::{Gather, Indexed, Scatter};
use twinsor_core::{Result, ensure};

use super::is_large;
use super::map::Cover;
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, Views, insert_axis};
use crate::{Plan, Target};

pub(super) const GATHER: Kernel = kernel!("gather": "gather" "indexed");
const SCATTER: Kernel = kernel!("scatter": "scatter" "indexed");

/// Plans a [`Gather`].
pub fn gather(op: &Gather, target: &Target) -> Result<Plan> {
    let base = View::read("base", &op.source.base);
    plan(GATHER, &op.source, base, &[View::written("output", &op.output)], target)
}

/// Plans a [`Scatter`].
pub fn scatter(op: &Scatter, target: &Target) -> Result<Plan> {
    let others = [View::read("values", &op.values), View::read("mask", &op.mask)];
    plan(SCATTER, &op.target, View::written("base", &op.target.base), &others, target)
}

fn plan(
    kernel: Kernel,
    op: &Indexed,
    base: View,
    others: &[View],
    target: &Target,
) -> Result<Plan> {
    let fault = View::written("fault", &op.fault).with_layout(|word| {
        base.layout.shape.iter().rev().fold(word.clone(), |word, &size| word.insert(0, size, 0))
    });
    let views = [View::read("indices", &op.index), fault].into_iter().chain(others.iter().cloned());
    Planner::run(target, |planner| {
        planner.indexed(kernel, base, (op.extent, op.step), views.collect())
    })
}

impl Planner<'_> {
    /// `base` is indexed along an axis of this size and stride. `views` are the kernel's others.
    pub(super) fn indexed(
        &mut self,
        kernel: Kernel,
        base: View,
        (extent, step): (usize, isize),
        mut views: Views,
    ) -> Result<()> {
        let most = u32::MAX as usize;
        ensure!(extent <= most, Unsupported, "wgpu indexes at most {most} places, not {extent}");
        let dtype = base.dtype;
        views.insert(0, base);
        let cover = Cover::arrange(&mut views);
        let rank = views[0].layout.rank();
        insert_axis(&mut views, rank, extent);
        views[0].layout.strides[rank] = step;

        let mut tiling = Tiling::new(&views[0].layout.shape);
        tiling.bind(&views, 0..rank + 1, self.target);
        tiling.limit_work(0..rank, 8, self.target);
        for piece in tiling.pieces() {
            let (shape, window) = (&piece.shape[..rank], piece.shape[rank]);
            let mut views = piece.of(&views);
            views.iter_mut().for_each(|view| view.layout = view.layout.select(rank, 0));
            views[0].reach = (window as isize - 1) * step;
            let (tiled, groups) = cover.tiles(shape);
            self.launch(Draft {
                arguments: &[
                    ("tiled", tiled),
                    ("extent", extent),
                    ("first", piece.start[rank]),
                    ("window", window),
                    ("index_stride", step as usize),
                ],
                groups,
                knows_alignment: is_large(shape),
                ..Draft::new(kernel, dtype, shape, &views)
            })?;
        }
        Ok(())
    }
}
