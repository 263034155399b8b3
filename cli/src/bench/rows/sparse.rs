//! Sparse products and solvers. `scripts/speed/sparse.py` has the same rows for the peers.

use twinsor::sparse::{Amg, Csr, Ict, Operator, SolveOptions, Unconverged, cg};
use twinsor::{DType, Device, Generator, Tensor};

use super::{Row, Work};
use crate::Result;
use crate::bench::workload::{Amount, Workload, compare};

pub const ROWS: &[Row] = &[
    Row {
        name: "spmv",
        dtype: DType::F32,
        sizes: &[4096],
        cpu_sizes: &[2048],
        work: Work::Workload(Product::set_up),
    },
    Row {
        name: "cg",
        dtype: DType::F32,
        sizes: &[1024],
        cpu_sizes: &[512],
        work: Work::Workload(Solve::set_up),
    },
];

const POISSON: Row = Row {
    name: "poisson-cg",
    dtype: DType::F64,
    sizes: &[2048],
    cpu_sizes: &[255],
    work: Work::Workload(|sizes, dtype, device| {
        Poisson::set_up(None, false, Grid::new(sizes[0], dtype, device)?)
    }),
};

/// Whole solves, which take too long to run unasked.
pub const LARGE_ROWS: &[Row] = &[
    POISSON,
    Row {
        name: "poisson-ict",
        work: Work::Workload(|sizes, dtype, device| {
            Poisson::set_up(Some(ICT), false, Grid::new(sizes[0], dtype, device)?)
        }),
        ..POISSON
    },
    Row {
        name: "poisson-amg",
        work: Work::Workload(|sizes, dtype, device| {
            Poisson::set_up(Some(AMG), false, Grid::new(sizes[0], dtype, device)?)
        }),
        ..POISSON
    },
    Row {
        name: "poisson-amg-setup",
        work: Work::Workload(|sizes, dtype, device| {
            Poisson::set_up(Some(AMG), true, Grid::new(sizes[0], dtype, device)?)
        }),
        ..POISSON
    },
];

type Build = fn(&Csr) -> twinsor::Result<Box<dyn Operator>>;
const ICT: Build = |matrix| Ok(Box::new(Ict::new(matrix, 1e-4, 50)?));
const AMG: Build = |matrix| Ok(Box::new(Amg::new(matrix, Default::default())?));

/// The relative residual at which a whole solve ends.
const TOLERANCE: f64 = 1e-8;
/// The iterations of `cg`, unless the grid is so small that they would solve it.
const ITERATIONS: usize = 200;

/// The five-point Laplacian of a square grid, and a random vector.
struct Grid {
    side: usize,
    matrix: Csr,
    vector: Tensor,
}

impl Grid {
    fn new(side: usize, dtype: DType, device: &Device) -> Result<Self> {
        if side > 20_000 {
            return Err(format!("i32 indices cannot count the entries of a grid of {side}").into());
        }
        let count = side * side;
        let vector = Tensor::randn([count], dtype, device, &Generator::new(0))?;
        vector.realize()?;
        let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for point in 0..count {
            for (column, value) in stencil(side, point) {
                columns.push(column as i32);
                values.push(value as f32);
            }
            offsets.push(columns.len() as i32);
        }
        let values = Tensor::from_slice(&values, values.len(), device)?.to_dtype(dtype);
        values.realize()?;
        let indices = |indices: &[i32]| Tensor::from_slice(indices, indices.len(), device);
        let matrix =
            Csr::from_parts(&indices(&offsets)?, &indices(&columns)?, &values, [count; 2])?;
        Ok(Self { side, matrix, vector })
    }

    fn vector_on_host(&self) -> Result<Vec<f64>> {
        Ok(self.vector.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec()?)
    }

    /// The Laplacian of `x`, without the matrix.
    fn apply_on_host(&self, x: &[f64]) -> Vec<f64> {
        let at = |point| stencil(self.side, point).map(|(other, weight)| weight * x[other]).sum();
        (0..x.len()).map(at).collect()
    }
}

/// The points that `point` is tied to, in order, with their weights.
fn stencil(side: usize, point: usize) -> impl Iterator<Item = (usize, f64)> {
    let (row, column) = (point / side, point % side);
    let ties = [
        (row > 0, point.wrapping_sub(side), -1.0),
        (column > 0, point.wrapping_sub(1), -1.0),
        (true, point, 4.0),
        (column + 1 < side, point + 1, -1.0),
        (row + 1 < side, point + side, -1.0),
    ];
    ties.into_iter().filter_map(|(exists, other, weight)| exists.then_some((other, weight)))
}

fn matches(got: &Tensor, expected: &[f64], tolerance: f64) -> Result<()> {
    compare(got, &Tensor::from_slice(expected, expected.len(), &Device::cpu())?, tolerance, 0.0)
}

struct Product(Grid);

impl Product {
    fn set_up(sizes: &[usize], dtype: DType, device: &Device) -> Result<Box<dyn Workload>> {
        Ok(Box::new(Self(Grid::new(sizes[0], dtype, device)?)))
    }
}

impl Workload for Product {
    fn run(&self) -> Result<Vec<Tensor>> {
        Ok(vec![self.0.matrix.matmul(&self.0.vector)?])
    }

    fn check(&self, results: &[Tensor]) -> Result<()> {
        matches(&results[0], &self.0.apply_on_host(&self.0.vector_on_host()?), 1e-6)
    }

    fn amount(&self) -> Amount {
        let Grid { matrix, vector, .. } = &self.0;
        let parts = [matrix.row_offsets(), matrix.column_indices(), matrix.values()];
        Amount::bytes_of(parts.into_iter().chain([vector, vector]))
    }
}

/// A whole call of the solver, with its looks at the residual and its check of the result.
struct Solve {
    grid: Grid,
    iterations: usize,
}

impl Solve {
    fn set_up(sizes: &[usize], dtype: DType, device: &Device) -> Result<Box<dyn Workload>> {
        let grid = Grid::new(sizes[0], dtype, device)?;
        Ok(Box::new(Self { iterations: ITERATIONS.min(grid.side), grid }))
    }
}

impl Workload for Solve {
    fn run(&self) -> Result<Vec<Tensor>> {
        let options = SolveOptions::default().tolerance(0.0).max_iterations(self.iterations);
        let (x, iterations) = match cg(&self.grid.matrix, &self.grid.vector, options) {
            Ok(solution) => (solution.x, solution.iterations),
            Err(error) => match Unconverged::of(&error) {
                Some(so_far) => (so_far.iterate.clone(), so_far.iterations),
                None => return Err(error.into()),
            },
        };
        if iterations != self.iterations {
            return Err(format!("it took {iterations} iterations, not {}", self.iterations).into());
        }
        Ok(vec![x])
    }

    /// The iterate must be that of the textbook's method in f64: the last, unless an earlier one has a
    /// residual that is over 1% less.
    fn check(&self, results: &[Tensor]) -> Result<()> {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let mut residual = self.grid.vector_on_host()?;
        let (mut x, mut direction) = (vec![0.0; residual.len()], residual.clone());
        let mut square = dot(&residual, &residual);
        let mut best = (square, x.clone());
        for _ in 0..self.iterations {
            let image = self.grid.apply_on_host(&direction);
            let length = square / dot(&direction, &image);
            x.iter_mut().zip(&direction).for_each(|(x, along)| *x += length * along);
            residual.iter_mut().zip(image).for_each(|(rest, change)| *rest -= length * change);
            let before = std::mem::replace(&mut square, dot(&residual, &residual));
            let kept = square / before;
            direction.iter_mut().zip(&residual).for_each(|(own, rest)| *own = rest + kept * *own);
            if square < best.0 {
                best = (square, x.clone());
            }
        }
        matches(&results[0], if best.0.sqrt() < 0.99 * square.sqrt() { &best.1 } else { &x }, 1e-3)
    }

    fn amount(&self) -> Amount {
        Amount::Units(self.iterations, "iteration")
    }
}

/// Conjugate gradients to the end.
struct Poisson {
    grid: Grid,
    /// What builds the preconditioner in each call, if that is timed too.
    build: Option<Build>,
    built: Option<Box<dyn Operator>>,
}

impl Poisson {
    fn set_up(build: Option<Build>, times_build: bool, grid: Grid) -> Result<Box<dyn Workload>> {
        let built = build.filter(|_| !times_build).map(|build| build(&grid.matrix)).transpose()?;
        Ok(Box::new(Self { grid, build: build.filter(|_| times_build), built }))
    }
}

impl Workload for Poisson {
    fn run(&self) -> Result<Vec<Tensor>> {
        let fresh = self.build.map(|build| build(&self.grid.matrix)).transpose()?;
        let mut options = SolveOptions::default().tolerance(TOLERANCE);
        if let Some(preconditioner) = fresh.as_ref().or(self.built.as_ref()) {
            options = options.preconditioner(&**preconditioner);
        }
        Ok(vec![cg(&self.grid.matrix, &self.grid.vector, options)?.x])
    }

    fn check(&self, results: &[Tensor]) -> Result<()> {
        let (image, wanted) =
            (self.grid.apply_on_host(&results[0].to_vec()?), self.grid.vector_on_host()?);
        let missed: f64 =
            image.iter().zip(&wanted).map(|(got, wanted)| (got - wanted).powi(2)).sum();
        match (missed / wanted.iter().map(|it| it * it).sum::<f64>()).sqrt() {
            ..=TOLERANCE => Ok(()),
            residual => Err(format!("the residual is {residual:e}").into()),
        }
    }

    fn amount(&self) -> Amount {
        Amount::Units(1, "solve")
    }
}

#[test]
fn the_checks_can_fail() -> Result<()> {
    use crate::bench::workload::assert_check_can_fail;
    assert_check_can_fail(Product::set_up, &[13], DType::F32)?;
    let poisson = |sizes: &[usize], dtype, device: &Device| {
        Poisson::set_up(Some(AMG), true, Grid::new(sizes[0], dtype, device)?)
    };
    assert_check_can_fail(poisson, &[13], DType::F64)?;
    assert_check_can_fail(Solve::set_up, &[13], DType::F32)
}
