//! Matrix products.
//!
//! Most are one launch of a tiled kernel, epilogue included. That of a few long vectors is a
//! reduction, which reads the matrix at full speed in either layout. A product with few results
//! and a great depth is cut along that, and its parts are summed.

use smallvec::smallvec;
use twinsor_core::Result;
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Expr, Node, Rule};
use twinsor_core::op::{Fold, Matmul, Reduction};

use super::tiles::Tiles;
use super::{Formula, LOOP_BUDGET, leaf};
use crate::launch::{Draft, Planner};
use crate::shader::Factors;
use crate::view::{INPUTS, OUTPUTS, Piece, Tiling, View, Views, insert_axis};
use crate::{Plan, Target};

/// The most terms that one invocation sums.
const MOST_DEPTH: usize = LOOP_BUDGET / 2;
/// The least depth that is worth a reduction, whose epilogue is another launch.
const LEAST_DEPTH: usize = 128;
const SUM: Reduction = Reduction::Fold(Fold::Sum);

/// Plans a [`Matmul`].
pub fn matmul(op: &Matmul, target: &Target) -> Result<Plan> {
    // The factors are seen over [batch.., rows, columns, depth].
    let (shape, rank) = (&op.output.layout.shape, op.output.layout.rank());
    let (rows, columns) = (shape[rank - 2], shape[rank - 1]);
    let factors = [
        View::read("lhs", &op.lhs).with_layout(|lhs| lhs.insert(rank - 1, columns, 0)),
        View::read("rhs", &op.rhs)
            .with_layout(|rhs| rhs.transpose(rank - 2, rank - 1).insert(rank - 2, rows, 0)),
    ];
    let mut results = View::inputs(&op.epilogue);
    results.push(View::written(OUTPUTS[0], &op.output));
    let (epilogue, depth) = (Formula::of(&op.epilogue), op.lhs.layout.shape[rank - 1]);
    Planner::run(target, |planner| {
        if rows.min(columns) <= 4 && depth >= LEAST_DEPTH {
            planner.dot_products(&factors, epilogue, results)
        } else {
            planner.product(&factors, epilogue, results)
        }
    })
}

/// In these functions, `results` are the inputs of the epilogue and then its output.
impl Planner<'_> {
    fn dot_products(
        &mut self,
        factors: &[View; 2],
        epilogue: Formula<'_>,
        results: Views,
    ) -> Result<()> {
        let node = |rule, dtype| Node { rule, dtype };
        let nodes = vec![
            node(Rule::Input(0), factors[0].dtype),
            node(Rule::Input(1), factors[1].dtype),
            node(Rule::Binary(Binary::Mul, [0, 1]), widened(factors[0].dtype)),
        ];
        let inputs = factors.iter().zip(INPUTS).map(|(view, name)| view.reading(name)).collect();
        self.sum_then(&Expr { nodes, roots: smallvec![2] }, inputs, epilogue, results)
    }

    /// Sums `terms` over the last axis of its inputs, and stores the epilogue of that.
    fn sum_then(
        &mut self,
        terms: &Expr,
        inputs: Views,
        epilogue: Formula<'_>,
        mut results: Views,
    ) -> Result<()> {
        let (terms, shape) = (Formula::plain(terms), inputs[0].layout.shape.clone());
        let (number, mut expr) = (results.len() - 1, epilogue.expr.clone());
        if expr.nodes.len() == 1 {
            return self.reduce(SUM, terms, inputs, &shape, &results[number]);
        }
        for node in expr.nodes.iter_mut().filter(|node| node.rule == Rule::Product) {
            node.rule = Rule::Input(number as u8);
            let sums = self.scratch("sums", node.dtype, &shape[..shape.len() - 1]);
            self.reduce(SUM, terms, inputs.clone(), &shape, &sums)?;
            results.push(sums.reading(INPUTS[number]));
        }
        self.map(Formula { expr: &expr, ..epilogue }, results)
    }

    fn product(
        &mut self,
        factors: &[View; 2],
        epilogue: Formula<'_>,
        results: Views,
    ) -> Result<()> {
        let (shape, dtype) = (&factors[0].layout.shape, widened(factors[0].dtype));
        let deep = shape.len() - 1;
        let mut tiling = Tiling::new(shape);
        tiling.bind(factors, 0..deep + 1, self.target);
        tiling.limit(
            deep..deep + 1,
            MOST_DEPTH * (self.target.invocations / tiling.elements(0..deep)).max(1),
        );
        tiling.limit_work(0..deep, tiling.tile[deep] / 4 + epilogue.cost(), self.target);

        let (tile, depth) = (&tiling.tile[..deep], tiling.tile[deep]);
        let tiles = Tiles::choose(tile, dtype, self.target);
        let parts = tiles.parts(tile, depth, self.target).max(depth.div_ceil(MOST_DEPTH));
        let all_parts = parts * tiling.count(deep..deep + 1);

        let mut launches = |planner: &mut Self, epilogue, mut views: Views, part_stride: usize| {
            insert_axis(&mut views, deep, shape[deep]);
            let output = views.len() - 1;
            views[output].reach = ((parts - 1) * part_stride) as isize;
            tiling.bind(&views, 0..deep, planner.target);
            views.extend(factors.iter().cloned());
            tiling.pieces().try_for_each(|piece| {
                let mut views = piece.of(&views);
                let first_part = tiling.number(&piece, deep..deep + 1) * parts;
                views[output].layout.offset += first_part * part_stride;
                planner.multiply(tiles, &piece, views, epilogue, (parts, part_stride))
            })
        };
        if all_parts == 1 {
            return launches(self, epilogue, results, 0);
        }
        let partials = self.scratch(OUTPUTS[0], dtype, &[&[all_parts], &shape[..deep]].concat());
        let first = partials.clone().with_layout(|all| all.select(0, 0));
        let (bare, stride) = (leaf(Rule::Product, dtype), first.layout.numel());
        launches(self, Formula::plain(&bare), smallvec![first], stride)?;
        let terms = partials
            .reading(INPUTS[0])
            .with_layout(|all| all.select(0, 0).insert(deep, all_parts, all.strides[0]));
        self.sum_then(&leaf(Rule::Input(0), dtype), smallvec![terms], epilogue, results)
    }

    /// One launch. `views` end with the output and the two factors. The depth is cut into `parts`,
    /// whose results lie `part_stride` apart.
    fn multiply(
        &mut self,
        tiles: Tiles,
        piece: &Piece,
        mut views: Views,
        epilogue: Formula<'_>,
        (parts, part_stride): (usize, usize),
    ) -> Result<()> {
        let (deep, lhs) = (piece.shape.len() - 1, views.len() - 2);
        let (depth, batches) = (piece.shape[deep], piece.shape[..deep - 2].iter().product());
        for (number, view) in views.iter_mut().enumerate() {
            view.layout = match number.checked_sub(lhs) {
                None => view.layout.select(deep, 0),
                Some(side) => view.layout.select(deep - 1 - side, 0).transpose(deep - 2, deep - 1),
            };
        }
        if parts > 1 {
            insert_axis(&mut views, 0, parts);
            let output = &mut views[lhs - 1];
            (output.layout.strides[0], output.reach) = (part_stride as isize, 0);
        }
        let depth_major = |view: &View| {
            let mut strides = view.layout.strides.iter().rev().map(|stride| stride.unsigned_abs());
            usize::from(strides.next() > strides.next())
        };
        let shape = &views[lhs - 1].layout.shape;
        let (kernel, constants) = tiles.kernel(Factors::Matrices, views[lhs].dtype, self.target);
        self.launch(Draft {
            constants: &constants,
            arguments: &[
                ("depth", depth),
                ("part_depth", depth.div_ceil(parts).next_multiple_of(16)),
                ("batches", batches),
                ("lhs_depth_major", depth_major(&views[lhs])),
                ("rhs_depth_major", depth_major(&views[lhs + 1])),
            ],
            expr: Some(epilogue.expr),
            scalars: epilogue.scalars,
            groups: tiles.groups(shape),
            work: piece.shape[..deep].iter().product::<usize>() * (depth / 4 + epilogue.cost()),
            ..Draft::new(kernel, views[lhs].dtype, shape, &views)
        })
    }
}
