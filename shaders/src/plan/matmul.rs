//! Matrix products.
//!
//! Most are one launch of a tiled kernel, epilogue included. That of a few long vectors is a
//! reduction, which reads the matrix at full speed in either layout. A product with few results
//! and a long K is cut along that, and its splits are summed.

use smallvec::smallvec;
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule};
use twinsor_core::op::{Fold, Matmul, Reduction};
use twinsor_core::{DType, Result};

use super::tiles::{Constants, Fetching, ProductKernels, Tiles};
use super::{Expression, LOOP_BUDGET, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::{Piece, Tiling};
use crate::view::{INPUTS, OUTPUTS, View, Views, insert_axis};
use crate::{Plan, Target};

const KERNELS: ProductKernels = ProductKernels {
    direct: kernel!("matmul_direct": "product_direct" "product" "matrices"),
    tiled: kernel!("matmul_tiled": "product_tiled" "product" "matrices", each side: "k_tile"),
};

const COOPERATIVE: Kernel = kernel!("matmul_cooperative": "product_cooperative" "product" "matrices", each side: "packed_k_tile");

/// The most terms that one invocation sums.
const MOST_K: usize = LOOP_BUDGET / 2;
/// The least K that is worth a reduction, whose epilogue is another launch.
const LEAST_K: usize = 128;
const SUM: Reduction = Reduction::Fold(Fold::Sum);

/// Plans a [`Matmul`].
pub fn matmul(op: &Matmul, target: &Target) -> Result<Plan> {
    // The operands are seen over [batch.., rows, columns, K].
    let (shape, rank) = (&op.output.layout.shape, op.output.layout.rank());
    let (rows, columns) = (shape[rank - 2], shape[rank - 1]);
    let operands = [
        View::read("lhs", &op.lhs).with_layout(|lhs| lhs.insert(rank - 1, columns, 0)),
        View::read("rhs", &op.rhs)
            .with_layout(|rhs| rhs.transpose(rank - 2, rank - 1).insert(rank - 2, rows, 0)),
    ];
    let results = View::around(&op.epilogue, op.outputs());
    let (epilogue, k) = (Expression::of(&op.epilogue), op.lhs.layout.shape[rank - 1]);
    Planner::run(target, |planner| {
        if rows.min(columns) <= 4 && k >= LEAST_K {
            planner.dot_products(&operands, epilogue, results)
        } else {
            planner.product(&operands, epilogue, results)
        }
    })
}

/// In these functions, `results` are the inputs of the epilogue and then its outputs.
impl Planner<'_> {
    fn dot_products(
        &mut self,
        operands: &[View; 2],
        epilogue: Expression<'_>,
        results: Views,
    ) -> Result<()> {
        let node = |rule, dtype| Node { rule, dtype };
        let nodes = vec![
            node(NodeRule::Input(0), operands[0].dtype),
            node(NodeRule::Input(1), operands[1].dtype),
            node(NodeRule::Binary(Binary::Mul, [0, 1]), widened(operands[0].dtype)),
        ];
        let inputs = operands.iter().zip(INPUTS).map(|(view, name)| view.reading(name)).collect();
        self.sum_then(&Expr { nodes, roots: smallvec![2] }, inputs, epilogue, results)
    }

    /// Sums `terms` over the last axis of its inputs, and stores the epilogue of that.
    fn sum_then(
        &mut self,
        terms: &Expr,
        inputs: Views,
        epilogue: Expression<'_>,
        mut results: Views,
    ) -> Result<()> {
        let (terms, shape) = (Expression::plain(terms), inputs[0].layout.shape.clone());
        let (number, mut expr) = (results.len() - epilogue.expr.roots.len(), epilogue.expr.clone());
        if expr.nodes.len() == 1 && expr.roots.len() == 1 {
            return self.reduce(SUM, terms, inputs, &shape, &results[number]);
        }
        for node in expr.nodes.iter_mut().filter(|node| node.rule == NodeRule::Product) {
            node.rule = NodeRule::Input(number as u8);
            let sums = self.scratch("sums", node.dtype, &shape[..shape.len() - 1]);
            self.reduce(SUM, terms, inputs.clone(), &shape, &sums)?;
            results.push(sums.reading(INPUTS[number]));
        }
        self.map(Expression { expr: &expr, ..epilogue }, results)
    }

    fn product(
        &mut self,
        operands: &[View; 2],
        epilogue: Expression<'_>,
        results: Views,
    ) -> Result<()> {
        let (shape, dtype) = (&operands[0].layout.shape, widened(operands[0].dtype));
        let deep = shape.len() - 1;
        let mut tiling = Tiling::new(shape);
        tiling.bind(operands, 0..deep + 1, self.target);
        tiling.limit(
            deep..deep + 1,
            MOST_K * (self.target.invocations / tiling.elements(0..deep)).max(1),
        );
        tiling.limit_work(0..deep, tiling.tile[deep] / 4 + epilogue.cost(), self.target);

        let (tile, k) = (&tiling.tile[..deep], tiling.tile[deep]);
        let is_thin = tile[deep - 2].min(tile[deep - 1]) <= self.target.thin_product;
        let tiles = if is_thin { Tiles::None } else { Tiles::choose(tile, dtype, self.target) };
        let splits = tiles.splits(tile, k, self.target).max(k.div_ceil(MOST_K));
        let all_splits = splits * tiling.count(deep..deep + 1);

        let mut launches = |planner: &mut Self, epilogue, mut views: Views, split_stride: usize| {
            insert_axis(&mut views, deep, shape[deep]);
            let output = views.len() - 1;
            views[output].reach = ((splits - 1) * split_stride) as isize;
            tiling.bind(&views, 0..deep, planner.target);
            views.extend(operands.iter().cloned());
            tiling.pieces().try_for_each(|piece| {
                let mut views = piece.of(&views);
                let first_split = tiling.number(&piece, deep..deep + 1) * splits;
                views[output].layout.offset += first_split * split_stride;
                planner.multiply(tiles, &piece, views, epilogue, (splits, split_stride))
            })
        };
        if all_splits == 1 {
            return launches(self, epilogue, results, 0);
        }
        let partials = self.scratch(OUTPUTS[0], dtype, &[&[all_splits], &shape[..deep]].concat());
        let first = partials.clone().with_layout(|all| all.select(0, 0));
        let (bare, stride) = (leaf(NodeRule::Product, dtype), first.layout.numel());
        launches(self, Expression::plain(&bare), smallvec![first], stride)?;
        let terms = partials
            .reading(INPUTS[0])
            .with_layout(|all| all.select(0, 0).insert(deep, all_splits, all.strides[0]));
        self.sum_then(&leaf(NodeRule::Input(0), dtype), smallvec![terms], epilogue, results)
    }

    /// One launch. `views` end with the output and the two operands. K is cut into `splits`,
    /// whose results lie `split_stride` apart.
    fn multiply(
        &mut self,
        tiles: Tiles,
        piece: &Piece,
        mut views: Views,
        epilogue: Expression<'_>,
        (splits, split_stride): (usize, usize),
    ) -> Result<()> {
        let (deep, lhs) = (piece.shape.len() - 1, views.len() - 2);
        let (k, batches) = (piece.shape[deep], piece.shape[..deep - 2].iter().product());
        for (number, view) in views.iter_mut().enumerate() {
            view.layout = match number.checked_sub(lhs) {
                None => view.layout.select(deep, 0),
                Some(side) => view.layout.select(deep - 1 - side, 0).transpose(deep - 2, deep - 1),
            };
        }
        if splits > 1 {
            insert_axis(&mut views, 0, splits);
            let output = &mut views[lhs - 1];
            (output.layout.strides[0], output.reach) = (split_stride as isize, 0);
        }
        let (dtype, k_axis) = (views[lhs].dtype, views[lhs].layout.rank() - 2);
        let operands = &mut views[lhs..];
        let k_major = [0, 1].map(|side| {
            let strides = &operands[side].layout.strides[k_axis..];
            usize::from(strides[1].abs() > strides[0].abs())
        });
        let packed = (tiles != Tiles::None).then(|| packed(operands, self.target)).flatten();
        let (tiles, (kernel, constants)) = match packed {
            Some(constants) => (Tiles::Large, (COOPERATIVE, constants)),
            None => {
                let fetching = fetching(tiles, operands, self.target);
                (tiles, tiles.kernel(KERNELS, fetching, dtype, self.target))
            }
        };
        let shape = &views[lhs - 1].layout.shape;
        self.launch(Draft {
            constants: &constants,
            knows_alignment: tiles == Tiles::Large,
            arguments: &[
                ("k", k),
                ("k_per_split", k.div_ceil(splits).next_multiple_of(Tiles::TILE_K_MULTIPLE)),
                ("batches", batches),
                ("lhs_k_major", k_major[0]),
                ("rhs_k_major", k_major[1]),
            ],
            expr: Some(epilogue.expr),
            scalars: epilogue.scalars,
            groups: tiles.groups(shape),
            work: piece.shape[..deep].iter().product::<usize>() * (k / 4 + epilogue.cost()),
            ..Draft::new(kernel, dtype, shape, &views)
        })
    }
}

/// For operands that are `[batch.., K, rows or columns]`. Only large tiles are worth a shader for
/// each way that those can lie.
fn fetching(tiles: Tiles, operands: &[View], target: &Target) -> Fetching {
    if tiles != Tiles::Large {
        return Fetching::default();
    }
    let last = operands[0].layout.rank() - 1;
    let k = operands[0].layout.shape[last - 1];
    let can_turn = target.dialect.component_stores && k.is_multiple_of(4);
    let transposes = [0, 1].map(|side| can_turn && operands[side].is_aligned(last - 1, 4));
    let whole_k_tiles = k.is_multiple_of(Tiles::TILE_K_MULTIPLE);
    let in_vectors = (0..2).all(|side| transposes[side] || operands[side].is_aligned(last, 4));
    Fetching { transposes, whole_k_tiles, is_plain: whole_k_tiles && in_vectors && k >= 256 }
}

/// If the cooperative kernel can take these operands, which are `[batch.., K, rows or columns]`,
/// turns them into lines of u32 as it wants them, and returns its constants.
fn packed(operands: &mut [View], target: &Target) -> Option<Constants> {
    const WORKGROUP_BYTES: usize = 48 << 10;
    let last = operands[0].layout.rank() - 1;
    let k_major = |view: &View| {
        let k_major = view.is_aligned(last - 1, 8) && view.layout.shape[last - 1].is_multiple_of(8);
        (view.dtype == DType::F16 && (k_major || view.is_aligned(last, 8))).then_some(k_major)
    };
    let k_major = [k_major(&operands[0])?, k_major(&operands[1])?];
    if !target.cooperative_f16 || target.workgroup_bytes < WORKGROUP_BYTES {
        return None;
    }
    for (View { dtype, layout, .. }, k_major) in operands.iter_mut().zip(k_major) {
        if k_major {
            *layout = layout.transpose(last - 1, last);
        }
        *dtype = DType::U32;
        layout.offset /= 2;
        layout.strides[..last].iter_mut().for_each(|stride| *stride /= 2);
        layout.shape[last] = layout.shape[last].div_ceil(2);
    }
    Some(smallvec![("K_MAJOR_lhs", k_major[0].into()), ("K_MAJOR_rhs", k_major[1].into())])
}
