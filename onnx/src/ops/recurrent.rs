//! RNN, GRU and LSTM. The inputs of all steps are projected by one product, and the steps then run in turn.

use twinsor::{DType, Keep, Tensor};

use super::indexing::reversed;
use super::quantized::dynamically_quantized;
use super::{Op, many};
use crate::Result;
use crate::call::{Call, along, dims, widened};

pub const OPS: &[Op] = &[
    many("RNN", |call| recur(call, Cell::Plain, stored_weights(call)?)),
    many("GRU", |call| recur(call, Cell::Gru, stored_weights(call)?)),
    many("LSTM", |call| recur(call, Cell::Lstm, stored_weights(call)?)),
    many("com.microsoft.DynamicQuantizeLSTM", |call| {
        recur(call, Cell::Lstm, quantized_weights(call)?)
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// Each is `[directions, gates * hidden, features]`.
struct Weights {
    of_input: Tensor,
    of_state: Tensor,
    /// What is done to values before the weights multiply them.
    prepare: fn(&Tensor) -> Result<Tensor>,
}

fn stored_weights(call: &Call<'_>) -> Result<Weights> {
    let (of_input, of_state) = (widened(&call.input(1)?), widened(&call.input(2)?));
    Ok(Weights { of_input, of_state, prepare: |x| Ok(x.clone()) })
}

/// They are bytes, and transposed. The whole input, and each row of each step's state, are rounded to 256 levels too.
fn quantized_weights(call: &Call<'_>) -> Result<Weights> {
    let weight = |levels, scale: usize| {
        let levels = call.input(levels)?.to_dtype(DType::F32);
        let parameter =
            |index| Result::<_>::Ok(call.input(index)?.reshape((levels.size(0)?, 1, ..))?);
        Result::<_>::Ok(((&levels - parameter(scale + 1)?) * parameter(scale)?).t()?)
    };
    let prepare = |x: &Tensor| {
        let [levels, scale, zero_point] = match x.rank() {
            2 => dynamically_quantized(x, Keep(1))?,
            _ => dynamically_quantized(x, ..)?,
        };
        Ok((levels.to_dtype(DType::F32) - zero_point) * scale)
    };
    Ok(Weights { of_input: weight(1, 8)?, of_state: weight(2, 10)?, prepare })
}

/// A gate's function, with its alpha and beta.
#[derive(Clone, Copy)]
struct Activation {
    function: fn(&Tensor, f64, f64) -> Tensor,
    alpha: f64,
    beta: f64,
}

/// The activations of all directions. Each takes the next alpha and beta, if it has such settings.
fn activations(call: &Call<'_>, cell: Cell, directions: usize) -> Result<Vec<Activation>> {
    let count = cell.default_activations().len() * directions;
    let names = match call.texts("activations")? {
        Some(names) => Vec::from_iter(names.iter().map(String::as_str)),
        None => cell.default_activations().repeat(directions),
    };
    ensure!(names.len() >= count, Invalid, "needs {count} activations, not {names:?}");
    let settings =
        |name| call.floats(name).map(|values| values.unwrap_or_default().iter().copied());
    let (mut alphas, mut betas) = (settings("activation_alpha")?, settings("activation_beta")?);
    let activation = |name: &str| {
        let (function, alpha, beta): (fn(&Tensor, f64, f64) -> Tensor, _, _) =
            match &*name.to_lowercase() {
                "relu" => (|x, _, _| x.relu(), None, None),
                "tanh" => (|x, _, _| x.tanh(), None, None),
                "sigmoid" => (|x, _, _| x.sigmoid(), None, None),
                "softsign" => (|x, _, _| x / (x.abs() + 1), None, None),
                "softplus" => (|x, _, _| x.logaddexp(0), None, None),
                "leakyrelu" => (|x, alpha, _| x.leaky_relu(alpha), Some(0.01), None),
                "thresholdedrelu" => (|x, alpha, _| x.gt(alpha).if_else(x, 0), Some(1.0), None),
                "elu" => (|x, alpha, _| x.elu(alpha), Some(1.0), None),
                "affine" => (|x, alpha, beta| x * alpha + beta, Some(1.0), Some(0.0)),
                "scaledtanh" => (|x, alpha, beta| (x * beta).tanh() * alpha, Some(1.0), Some(1.0)),
                "hardsigmoid" => {
                    (|x, alpha, beta| (x * alpha + beta).clamp(0, 1), Some(0.2), Some(0.5))
                }
                _ => bail!(Invalid, "there is no activation {name:?}"),
            };
        let alpha = alpha.map_or(0.0, |default| alphas.next().unwrap_or(default));
        Ok(Activation {
            function,
            alpha,
            beta: beta.map_or(0.0, |default| betas.next().unwrap_or(default)),
        })
    };
    names.into_iter().take(count).map(activation).collect()
}

/// One direction of a layer.
struct Direction<'a> {
    cell: Cell,
    /// `[gates * hidden, hidden]`, and its bias.
    weight: Tensor,
    bias: Tensor,
    /// Of the input, output and forget gates.
    peepholes: Option<Vec<Tensor>>,
    activations: &'a [Activation],
    clip: Option<f64>,
    /// A GRU's `linear_before_reset`, or an LSTM's `input_forget`.
    is_variant: bool,
    prepare: fn(&Tensor) -> Result<Tensor>,
}

impl Direction<'_> {
    fn activate(&self, which: usize, x: Tensor) -> Tensor {
        let Activation { function, alpha, beta } = self.activations[which];
        function(&self.clip.into_iter().fold(x, |x, clip| x.clamp(-clip, clip)), alpha, beta)
    }

    /// The next state, from the projected input `x`. A state is `h`, and for an LSTM also `c`.
    fn step(&self, x: &Tensor, state: &[Tensor]) -> Result<Vec<Tensor>> {
        let (h, hidden) = (&state[0], self.weight.size(1)?);
        // The projection of `h` for `count` gates from `first` on.
        let project = |h: &Tensor, first: usize, count: usize| {
            let [weight, bias] =
                [&self.weight, &self.bias].map(|it| it.narrow(0, first * hidden, count * hidden));
            Result::<_>::Ok((self.prepare)(h)?.linear(&weight?, Some(&bias?))?)
        };
        let gate = |all: &Tensor, number: usize| all.narrow(1, number * hidden, hidden);
        match self.cell {
            Cell::Plain => Ok(vec![self.activate(0, project(h, 0, 1)? + x)]),
            Cell::Gru => {
                let own = project(h, 0, if self.is_variant { 3 } else { 2 })?;
                own.realize()?;
                let opened = |number| {
                    Result::<_>::Ok(self.activate(0, gate(&own, number)? + gate(x, number)?))
                };
                let (update, reset) = (opened(0)?, opened(1)?);
                let recalled = if self.is_variant {
                    reset * gate(&own, 2)?
                } else {
                    project(&(reset * h), 2, 1)?
                };
                Ok(vec![(1 - &update) * self.activate(1, recalled + gate(x, 2)?) + update * h])
            }
            Cell::Lstm => {
                let all = project(h, 0, 4)? + x;
                all.realize()?;
                let opened = |number: usize, c: &Tensor| {
                    let seen = self
                        .peepholes
                        .iter()
                        .fold(gate(&all, number)?, |sum, weights| sum + &weights[number] * c);
                    Result::<_>::Ok(self.activate(0, seen))
                };
                let input = opened(0, &state[1])?;
                let forget = if self.is_variant { 1 - &input } else { opened(2, &state[1])? };
                let c = forget * &state[1] + input * self.activate(1, gate(&all, 3)?);
                let Activation { function, alpha, beta } = self.activations[2];
                Ok(vec![opened(1, &c)? * function(&c, alpha, beta), c])
            }
        }
    }
}

fn recur(call: &Call<'_>, cell: Cell, weights: Weights) -> Result<Vec<Tensor>> {
    let Weights { of_input, of_state, prepare } = weights;
    let are_backward = call.choice::<&[bool]>(
        "direction",
        &[("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])],
    )?;
    let swapped = usize::from(call.flag("layout")?);
    let (given, directions) = (call.input(0)?, are_backward.len());
    let x = prepare(&widened(&given))?.transpose(0, swapped)?;
    let ([steps, batch, _], [_, rows, hidden]) = (dims(&x)?, dims(&of_state)?);
    ensure!(
        rows == cell.gates() * hidden && hidden > 0,
        Invalid,
        "the weights {:?} are not for {} gates",
        of_state.shape(),
        cell.gates()
    );
    let or_zeros = |index, shape: &[usize]| match call.optional(index)? {
        Some(given) => Result::<_>::Ok(
            widened(&given).transpose(0, if index == 3 { 0 } else { swapped })?.reshape(shape)?,
        ),
        None => Ok(Tensor::zeros(shape, x.dtype(), call.device)?),
    };
    let biases = or_zeros(3, &[directions, 2, rows])?;
    let parts = if cell == Cell::Lstm { 2 } else { 1 };
    let initial = (5..5 + parts)
        .map(|index| or_zeros(index, &[directions, batch, hidden]))
        .collect::<Result<Vec<_>>>()?;
    let lengths = call.optional(4)?.map(|lengths| along(&lengths, 1, 3)).transpose()?;
    let activations = activations(call, cell, directions)?;

    // For each direction: the outputs of all steps, and then the parts of the last state.
    let mut results = vec![Vec::new(); 1 + parts];
    for (number, activations) in activations.chunks(activations.len() / directions).enumerate() {
        let peepholes =
            call.optional(7)?.map(|all| all.select(0, number)?.reshape([3, hidden])?.unbind(0));
        let direction = Direction {
            cell,
            weight: of_state.select(0, number)?,
            bias: biases.select(0, number)?.select(0, 1)?,
            peepholes: peepholes.transpose()?,
            activations,
            clip: call.float("clip")?,
            is_variant: call.flag("linear_before_reset")? || call.flag("input_forget")?,
            prepare,
        };
        let in_order = |sequence: Tensor| match &lengths {
            _ if !are_backward[number] => Ok(sequence),
            Some(lengths) => reversed(call, &sequence, lengths, 0),
            None => Ok(sequence.flip(0)?),
        };
        let bias = biases.select(0, number)?.select(0, 0)?;
        let projected = in_order(x.linear(&of_input.select(0, number)?, Some(&bias))?)?;
        projected.realize()?;
        direction.weight.realize()?;

        let mut state =
            initial.iter().map(|it| it.select(0, number)).collect::<Result<Vec<_>, _>>()?;
        let mut outputs = vec![Tensor::zeros([0, batch, hidden], x.dtype(), call.device)?];
        for step in 0..steps {
            let mut next = direction.step(&projected.select(0, step)?, &state)?;
            if let Some(lengths) = &lengths {
                let is_running = lengths.select(0, 0)?.gt(step);
                next = next
                    .iter()
                    .zip(&state)
                    .map(|(new, old)| is_running.if_else(new, old))
                    .collect();
            }
            state = next;
            Tensor::realize_all(&Vec::from_iter(&state))?;
            outputs.push(state[0].unsqueeze(0)?);
        }
        let mut outputs = in_order(Tensor::cat(&outputs, 0)?)?;
        if let Some(lengths) = &lengths {
            outputs = call.positions(steps, 0, 3)?.lt(lengths).if_else(outputs, 0);
        }
        results
            .iter_mut()
            .zip([outputs].into_iter().chain(state))
            .for_each(|(list, result)| list.push(result));
    }
    let stacked = results.iter().map(|list| {
        let all = Tensor::stack(list, -3)?.to_dtype(given.dtype());
        Ok(if swapped == 1 { all.movedim(-2, 0)? } else { all })
    });
    stacked.collect()
}
