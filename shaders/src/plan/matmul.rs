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

use super::map::Cover;
use super::tiles::{Constants, Fetching, Tiles, is_cooperative};
use super::{Expression, LOOP_BUDGET, is_large, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, SIDES, kernel};
use crate::tiling::{Piece, Tiling};
use crate::view::{INPUTS, OUTPUTS, View, Views, insert_axis};
use crate::{Plan, Target};

const DIRECT: Kernel = kernel!("matmul_direct": "product_direct" "product" "matrices"; each SIDE in SIDES => "matrix_reader");
const TILED: Kernel = kernel!(
    "matmul_tiled": "product_tiled" "product" "matrices";
    each SIDE in SIDES => "matrix_reader"; each SIDE in SIDES => "k_tile"
);
const COOPERATIVE: Kernel = kernel!(
    "matmul_cooperative": "product_cooperative" "product" "matrices";
    each SIDE in SIDES => "matrix_reader"; each SIDE in SIDES => "packed_k_tile"
);
const SPLIT_K_SUM: Kernel = kernel!("split_k_sum": "split_k_sum");

/// The most terms that one invocation sums.
pub(super) const MOST_K: usize = LOOP_BUDGET / 2;
/// With more splits than this, their sum is worth sharing out as a reduction.
const MANY_SPLITS: usize = 128;
/// The least K that is worth a reduction, whose epilogue is another launch.
const LEAST_K: usize = 128;
const SUM: Reduction = Reduction::Fold(Fold::Sum);

/// Plans a [`Matmul`].
pub fn matmul(op: &Matmul, target: &Target) -> Result<Plan> {
    Planner::run(target, |planner| planner.matmul(op))
}

/// In these functions, `results` are the inputs of the epilogue and then its outputs.
impl Planner<'_> {
    pub(super) fn matmul(&mut self, op: &Matmul) -> Result<()> {
        if self.thin_linear(op)? {
            return Ok(());
        }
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
        if rows.min(columns) <= 4 && k >= LEAST_K {
            self.dot_products(&operands, epilogue, results)
        } else {
            self.product(&operands, epilogue, results)
        }
    }

    /// Memory for so many `splits` of results of `shape`, as the first axis. Each row starts a vector.
    pub(super) fn partials(&mut self, dtype: DType, splits: usize, shape: &[usize]) -> View {
        let (mut padded, last) = ([&[splits], shape].concat(), shape.len());
        padded[last] = padded[last].next_multiple_of(4);
        let partials = self.scratch(OUTPUTS[0], dtype, &padded);
        partials.with_layout(|padded| padded.narrow(last, 0, shape[last - 1]))
    }

    /// Sums [`partials`](Self::partials) over their splits, and stores the epilogue of that.
    pub(super) fn sum_splits(
        &mut self,
        partials: &View,
        epilogue: Expression<'_>,
        mut results: Views,
    ) -> Result<()> {
        let (splits, split_stride) = (partials.layout.shape[0], partials.layout.strides[0]);
        let (dtype, mut first) =
            (partials.dtype, partials.clone().with_layout(|all| all.select(0, 0)));
        if splits > MANY_SPLITS || partials.span().len() > partials.capacity(self.target) / 2 {
            let terms = first.reading(INPUTS[0]);
            let terms = terms.with_layout(|first| first.insert(first.rank(), splits, split_stride));
            return self.sum_then(
                &leaf(NodeRule::Input(0), dtype),
                smallvec![terms],
                epilogue,
                results,
            );
        }
        first.reach = (splits - 1) as isize * split_stride;
        results.push(first.reading("partials"));
        let cover = Cover::arrange(&mut results);
        let mut tiling = Tiling::new(&results[0].layout.shape);
        tiling.bind(&results, 0..tiling.tile.len(), self.target);
        tiling.pieces().try_for_each(|piece| {
            let (tiled, groups) = cover.tiles(&piece.shape);
            self.launch(Draft {
                arguments: &[
                    ("tiled", tiled),
                    ("splits", splits),
                    ("split_stride", split_stride as usize),
                ],
                expr: Some(epilogue.expr),
                scalars: epilogue.scalars,
                groups,
                work: piece.shape.iter().product::<usize>() * (splits + epilogue.cost()),
                ..Draft::new(SPLIT_K_SUM, dtype, &piece.shape, &piece.of(&results))
            })
        })
    }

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
        let filling = Some(tiles.splits(tile, [k, 128], self.target)).filter(|&splits| splits >= 4);
        let splits = filling.unwrap_or(1).max(k.div_ceil(MOST_K));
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
        let partials = self.partials(dtype, all_splits, &shape[..deep]);
        let first = partials.clone().with_layout(|all| all.select(0, 0));
        let (bare, stride) = (leaf(NodeRule::Product, dtype), partials.layout.strides[0] as usize);
        launches(self, Expression::plain(&bare), smallvec![first], stride)?;
        self.sum_splits(&partials, epilogue, results)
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
        let (tiles, kernel, constants) = match (packed, tiles) {
            (Some(k_major), _) => {
                let tiles = Tiles::broad(piece.shape[deep - 2]);
                // Without the check of K, NVIDIA's compiler moves the next tile's loads behind the products.
                let fetching = Fetching { k_major, whole_k_tiles: false, is_plain: false };
                (tiles, COOPERATIVE, tiles.cooperative_constants(fetching, self.target))
            }
            (None, Tiles::None) => (tiles, DIRECT, Constants::new()),
            (None, _) => {
                let fetching = fetching(tiles, operands, self.target);
                (tiles, TILED, tiles.constants(fetching, dtype, self.target))
            }
        };
        let shape = &views[lhs - 1].layout.shape;
        self.launch(Draft {
            constants: &constants,
            knows_alignment: matches!(tiles, Tiles::Wide | Tiles::Large),
            stores_vectors: is_large(shape),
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
    Fetching {
        k_major: transposes,
        whole_k_tiles,
        is_plain: whole_k_tiles && in_vectors && k >= 256,
    }
}

/// If the cooperative kernel can take these operands, which are `[batch.., K, rows or columns]`,
/// turns them into pairs as it wants them, and says of each whether its pieces lie along K.
fn packed(operands: &mut [View], target: &Target) -> Option<[bool; 2]> {
    let last = operands[0].layout.rank() - 1;
    let k_major = |view: &View| {
        let k_major = view.is_aligned(last - 1, 8) && view.layout.shape[last - 1].is_multiple_of(8);
        (k_major || view.is_aligned(last, 8)).then_some(k_major)
    };
    if !is_cooperative([operands[0].dtype, operands[1].dtype], target) {
        return None;
    }
    let k_major = [k_major(&operands[0])?, k_major(&operands[1])?];
    for (view, k_major) in operands.iter_mut().zip(k_major) {
        if k_major {
            view.layout = view.layout.transpose(last - 1, last);
        }
        *view = view.clone().in_pairs();
    }
    Some(k_major)
}
