//! Random programs, with the answers that the model gives.
//!
//! A program is made from arbitrary numbers, each taken modulo the choices that are open at its
//! point, so any list of them is a program and a failing one can be shrunk. Every step has one right
//! answer to the last bit: only integers are summed.

use std::fmt;

use twinsor::DType::{self, F16, F32, I32, U8};
use twinsor::{Device, Keep, Result, Slice, Tensor};

use crate::model::{Model, common_shape, replaced};

/// The numbers that decide one step.
pub type Choices = [u16; 7];

/// The variables that a program has. Overwriting one drops a tensor, which lets writes go in place.
const VARIABLES: usize = 4;
const MAX_ELEMENTS: usize = 400;
const DTYPES: [DType; 4] = [I32, F32, U8, F16];

type Run = Box<dyn Fn(&mut [Tensor]) -> Result<()>>;

pub struct Program {
    inputs: Vec<Model>,
    steps: Vec<(String, Run)>,
    /// The variables at the end.
    pub expected: Vec<Model>,
}

impl Program {
    pub fn new(sizes: [usize; 2], steps: &[Choices]) -> Self {
        let [rows, columns] = sizes;
        let shapes: [&[usize]; VARIABLES] = [&sizes, &[2, columns, rows], &[columns], &sizes];
        let input = |(dtype, shape): (DType, &[usize])| {
            let scale = if dtype.is_float() { 0.37 } else { 1.0 };
            Model::build(dtype, shape, |index| {
                (index.iter().fold(3, |hash, i| (hash * 7 + i * 5) % 23) as f64 - 9.0) * scale
            })
        };
        let inputs: Vec<_> = DTYPES.into_iter().zip(shapes).map(input).collect();
        let mut program = Self { expected: inputs.clone(), inputs, steps: Vec::new() };
        for choices in steps {
            program.add_step(&mut Chooser(choices.iter()));
        }
        program
    }

    pub fn run(&self, device: &Device) -> Result<Vec<Tensor>> {
        let upload = |input: &Model| {
            let on_host = Tensor::from_slice(&input.elements, &input.shape, &Device::cpu())?;
            on_host.to_dtype(input.dtype).to_device(device)
        };
        let mut variables = self.inputs.iter().map(upload).collect::<Result<Vec<_>>>()?;
        self.steps.iter().try_for_each(|(_, run)| run(&mut variables))?;
        Ok(variables)
    }

    /// Adds the step that `choose` picks, unless it makes no sense for the variables as they are.
    fn add_step(&mut self, choose: &mut Chooser<'_>) {
        let [a, b, target] = [(); 3].map(|()| choose.below(VARIABLES));
        let (x, y) = (&self.expected[a], &self.expected[b]);
        let step = match choose.below(16) {
            0..5 => view(x, choose),
            5..10 => elementwise(x, y, choose),
            10..12 => along_an_axis(x, y, choose),
            12..15 => {
                if let Some((text, model, write)) = write(x, y, choose) {
                    self.expected[a] = model;
                    let run = move |variables: &mut [Tensor]| {
                        let y = variables[b].clone();
                        write(&mut variables[a], y)
                    };
                    self.steps.push((format!("x = v{a}, y = v{b}: {text}"), Box::new(run)));
                }
                return;
            }
            _ => {
                let run = move |v: &mut [Tensor]| Tensor::realize_all(&[&v[a], &v[b], &v[target]]);
                return self.steps.push((format!("realize v{a}, v{b}, v{target}"), Box::new(run)));
            }
        };
        let fits = |model: &Model| model.elements.len() <= MAX_ELEMENTS && model.shape.len() <= 6;
        if let Some((text, model, op)) = step.filter(|(_, model, _)| fits(model)) {
            self.expected[target] = model;
            let run = move |v: &mut [Tensor]| op(&v[a], &v[b]).map(|result| v[target] = result);
            self.steps.push((format!("x = v{a}, y = v{b}: v{target} = {text}"), Box::new(run)));
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, input) in self.inputs.iter().enumerate() {
            writeln!(f, "v{number} = {} {:?}", input.dtype, input.shape)?;
        }
        self.steps.iter().try_for_each(|(text, _)| writeln!(f, "{text}"))
    }
}

struct Chooser<'a>(std::slice::Iter<'a, u16>);

impl Chooser<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.next().map_or(0, |&number| usize::from(number)) % bound
    }

    fn axis(&mut self, x: &Model) -> Option<usize> {
        (!x.shape.is_empty()).then(|| self.below(x.shape.len()))
    }

    /// An axis, a slice that reaches it, and the positions that this picks.
    fn window(&mut self, x: &Model) -> Option<(usize, Vec<Slice>, Vec<usize>)> {
        let axis = self.axis(x)?;
        let (size, choice) = (x.shape[axis], self.below(1 << 16));
        let (start, step) = (choice / 4 % size, [1, 2, -1, -3][choice % 4]);
        let positions = std::iter::successors(Some(start), |i: &usize| i.checked_add_signed(step));
        let mut slices = vec![Slice::from(..); axis];
        slices.push(Slice::from(start..).step(step));
        Some((axis, slices, positions.take_while(|&i| i < size).collect()))
    }
}

/// A step as it is shown, its result in the model, and the step itself.
type Step<Op> = Option<(String, Model, Box<Op>)>;
type Pure = dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;
type Write = dyn Fn(&mut Tensor, Tensor) -> Result<()>;

macro_rules! step {
    ($model:expr, |$x:pat_param, $y:pat_param| $op:expr $(; $($setting:ident),+)?) => {{
        let text = [stringify!($op).to_owned()
            $($(, format!("{} = {:?}", stringify!($setting), $setting))+)?].join(", ");
        Some((text, $model, Box::new(move |$x, $y| $op)))
    }};
}

fn view(x: &Model, choose: &mut Chooser<'_>) -> Step<Pure> {
    let (kind, mut shape) = (choose.below(7), x.shape.clone());
    match kind {
        0 | 1 => {
            let (a, b) = (choose.axis(x)?, choose.axis(x)?);
            shape.swap(a, b);
            step!(x.moved(&shape, |index| index.swap(a, b)), |x, _| x.transpose(a, b); a, b)
        }
        2 | 3 => {
            let (axis, slices, positions) = choose.window(x)?;
            step!(x.taken(axis, &positions), |x, _| x.slice(&slices); axis, positions)
        }
        4 => {
            let axis = choose.axis(x)?;
            let at = choose.below(shape.remove(axis));
            let model = x.moved(&shape, |index| index.insert(axis, at));
            step!(model, |x, _| x.select(axis, at); axis, at)
        }
        5 => {
            let axis = choose.below(shape.len() + 1);
            shape.insert(axis, 1 + choose.below(3));
            let model = x.moved(&shape, |index| _ = index.remove(axis));
            step!(model, |x, _| x.unsqueeze(axis)?.broadcast_to(&shape); axis, shape)
        }
        _ => {
            let mut rest = x.elements.len();
            let mut factor = || {
                let divisors: Vec<_> = (1..=rest).filter(|&d| rest.is_multiple_of(d)).collect();
                let divisor = divisors[choose.below(divisors.len())];
                rest /= divisor;
                divisor
            };
            shape = vec![factor(), factor(), rest];
            shape.retain(|&size| size > 1);
            step!(Model { shape: shape.clone(), ..x.clone() }, |x, _| x.reshape(&shape); shape)
        }
    }
}

/// `real` or `whole` of both tensors, promoted and broadcast.
fn combined(
    x: &Model,
    y: &Model,
    real: fn(f64, f64) -> f64,
    whole: fn(i32, i32) -> i32,
) -> Option<Model> {
    let dtype = x.dtype.promote(y.dtype);
    let (x, y) = (x.cast(dtype), y.cast(dtype));
    let shape = common_shape(&x.shape, &y.shape)?;
    (shape.iter().product::<usize>() <= MAX_ELEMENTS).then(|| {
        Model::build(dtype, &shape, |index| match (x.at(index), y.at(index)) {
            (a, b) if dtype.is_float() => real(a, b),
            (a, b) => whole(a as i32, b as i32).into(),
        })
    })
}

fn elementwise(x: &Model, y: &Model, choose: &mut Chooser<'_>) -> Step<Pure> {
    let each = |x: &Model, function: fn(f64) -> f64| {
        Model::build(x.dtype, &x.shape, |index| function(x.at(index)))
    };
    match choose.below(8) {
        0 | 1 => step!(combined(x, y, |a, b| a + b, i32::wrapping_add)?, |x, y| Ok(x + y)),
        2 => step!(combined(x, y, |a, b| a * b, i32::wrapping_mul)?, |x, y| Ok(x * y)),
        3 => {
            let model = combined(x, y, |a, b| if a < b { a } else { b }, i32::min)?;
            step!(model, |x, y| Ok(x.lt(y).if_else(x, y)))
        }
        4 => step!(each(x, |a| 3.0 - a), |x, _| Ok(3 - x)),
        // A remainder is costly, so it is stored where a cheaper function would be repeated.
        5 => step!(each(&x.cast(I32), |a| a.rem_euclid(11.0)), |x, _| Ok(x.to_dtype(I32) % 11)),
        6 => step!(x.clone(), |x, _| x.contiguous()),
        _ => {
            let dtype = DTYPES[choose.below(DTYPES.len())];
            step!(x.cast(dtype), |x, _| Ok(x.to_dtype(dtype)); dtype)
        }
    }
}

/// The position of the first NaN, or else of the first largest value.
fn argmax(lane: &[f64]) -> usize {
    let largest = |&value: &f64| lane.iter().all(|&other| other <= value);
    lane.iter().position(|value| value.is_nan()).or(lane.iter().position(largest)).unwrap()
}

fn along_an_axis(x: &Model, y: &Model, choose: &mut Chooser<'_>) -> Step<Pure> {
    let (kind, axis) = (choose.below(7), choose.axis(x)?);
    match kind {
        0 | 1 => {
            let model = x.cast(I32).reduced(axis, I32, |lane| lane.iter().sum());
            step!(model, |x, _| x.to_dtype(I32).sum(Keep(axis)); axis)
        }
        2 => {
            let model = x.reduced(axis, x.dtype, |lane| lane[argmax(lane)]);
            step!(model, |x, _| x.amax(Keep(axis)); axis)
        }
        3 => {
            let model = x.reduced(axis, I32, |lane| argmax(lane) as f64);
            step!(model, |x, _| x.argmax(Keep(axis)); axis)
        }
        4 => {
            let size = x.shape[axis];
            let at = [size - 1, 0, size / 2];
            step!(x.taken(axis, &at), |x, _| {
                x.index_select(axis, &Tensor::new(at.map(|i| i as i32), x.device())?)
            }; axis, at)
        }
        5 => {
            let size = x.shape[axis];
            let at: Vec<_> = (0..size).chain((0..size).rev()).collect();
            step!(x.taken(axis, &at), |x, _| Tensor::cat(&[x, &x.flip(axis)?], axis); axis)
        }
        _ => product(&x.cast(I32), &y.cast(I32)),
    }
}

/// The product of the rows of `x` with those of `y`.
fn product(x: &Model, y: &Model) -> Step<Pure> {
    let ([left @ .., rows, depth], [right @ .., columns, other]) = (&x.shape[..], &y.shape[..])
    else {
        return None;
    };
    let shape =
        [common_shape(left, right).filter(|_| depth == other)?, vec![*rows, *columns]].concat();
    let last = shape.len() - 1;
    let model = Model::build(I32, &shape, |index| {
        let term = |k| {
            let row = replaced(index, last, k);
            (x.at(&row) as i32).wrapping_mul(y.at(&replaced(&row, last - 1, index[last])) as i32)
        };
        (0..*depth).map(term).fold(0, i32::wrapping_add).into()
    });
    step!(model, |x, y| x.to_dtype(I32).matmul(&y.to_dtype(I32).transpose(-1, -2)?))
}

fn write(x: &Model, y: &Model, choose: &mut Chooser<'_>) -> Step<Write> {
    let kind = choose.below(5);
    if kind == 0 {
        let model = combined(x, &y.cast(x.dtype), |a, b| a + b, i32::wrapping_add);
        let (model, dtype) = (model.filter(|model| model.shape == x.shape)?, x.dtype);
        return step!(model, |x, y| x.try_add_assign(y.to_dtype(dtype)));
    }
    let (axis, slices, positions) = choose.window(x)?;
    let shape = replaced(&x.shape, axis, positions.len());
    let written = |value: Model| {
        let value = value.cast(x.dtype);
        Model::build(x.dtype, &x.shape, |index| {
            match positions.iter().position(|&position| position == index[axis]) {
                Some(place) => value.at(&replaced(index, axis, place)),
                None => x.at(index),
            }
        })
    };
    match kind {
        1 => {
            step!(written(Model::build(I32, &[], |_| 5.0)), |x, _| x.assign(&slices, 5); axis, positions)
        }
        // From the tensor's own elements, still pending and in another order.
        2 => {
            let reversed: Vec<_> = positions.iter().rev().copied().collect();
            let from = x.taken(axis, &reversed);
            let model = written(Model::build(x.dtype, &shape, |index| 3.0 - from.at(index)));
            step!(model, |x, _| {
                let value = 3 - x.slice(&slices)?.flip(axis)?;
                x.assign(&slices, value)
            }; axis, positions)
        }
        _ if common_shape(&shape, &y.shape)? == shape => {
            step!(written(y.clone()), |x, y| x.assign(&slices, y); axis, positions)
        }
        _ => None,
    }
}
