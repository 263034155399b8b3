//! The steps of one layer in one direction, and backpropagation through them as one node.
//!
//! Only the states' gradients have to be found a step at a time, by one map and one product. The Jacobians that those
//! take are found for all steps at once before, and the gradients of the inputs and the weights after.

use std::iter::once;

use super::cell::Cell;
use crate::autocast::Autocast;
use crate::autograd::{Edge, Narrowed, is_recording};
use crate::{BackwardOptions, Result, Tensor, enable_grad, no_grad};

#[derive(Clone)]
pub(super) struct Recurrence {
    pub cell: Cell,
    pub cast: Autocast,
    /// The inputs' share of the gates: `[steps, batch, gates * hidden]`.
    pub projected: Tensor,
    pub weight: Tensor,
    pub bias: Option<Tensor>,
    /// Each is `[batch, hidden]`.
    pub start: Vec<Tensor>,
}

impl Recurrence {
    /// The outputs, `[steps, batch, hidden]`, and the last state.
    pub fn run(self) -> Result<(Tensor, Vec<Tensor>)> {
        if !self.inputs().any(Tensor::records) {
            let mut outputs = Vec::new();
            let end = self.unroll(|state| outputs.push(state[0].clone()))?;
            return Ok((Tensor::stack(&outputs, 0)?, end));
        }
        let states = no_grad(|| self.states())?.recorded(self.inputs(), |states| {
            let (inputs, own) = (Vec::from_iter(self.inputs().map(Some)), self.clone());
            Edge::jointly_with_result(&inputs, states, move |dy, states| match is_recording() {
                true => own.recorded_gradients(dy),
                false => own.gradients(dy, states),
            })
        });
        Ok((states.select(0, 0)?, states.select(1, -1)?.unbind(0)?))
    }

    fn inputs(&self) -> impl Iterator<Item = &Tensor> + Clone {
        [&self.projected, &self.weight].into_iter().chain(&self.bias).chain(&self.start)
    }

    /// The same with `change` of each input.
    fn map(&self, change: impl Fn(&Tensor) -> Tensor) -> Self {
        let (projected, weight) = (change(&self.projected), change(&self.weight));
        let (bias, start) =
            (self.bias.as_ref().map(&change), self.start.iter().map(change).collect());
        Self { projected, weight, bias, start, ..*self }
    }

    fn recurrent(&self, output: &Tensor) -> Result<Tensor> {
        self.cast.linear(output, &self.weight, self.bias.as_ref())
    }

    /// Shows `watch` the state after each step, and gives the last.
    fn unroll(&self, mut watch: impl FnMut(&[Tensor])) -> Result<Vec<Tensor>> {
        let mut state = self.start.clone();
        for input in self.projected.unbind(0)? {
            state = self.cell.step(&state, &input, self.recurrent(&state[0])?)?;
            // Left pending, a state's lazy expression would grow, and each step would need another kernel.
            Tensor::realize_all(&Vec::from_iter(&state))?;
            watch(&state);
        }
        Ok(state)
    }

    /// `[parts of a state, steps, batch, hidden]`.
    fn states(&self) -> Result<Tensor> {
        let mut parts = vec![Vec::new(); self.start.len()];
        self.unroll(|state| {
            parts.iter_mut().zip(state).for_each(|(all, part)| all.push(part.clone()))
        })?;
        Tensor::stack(&parts.concat(), 0)?.unflatten(0, [parts.len(), parts[0].len()])
    }

    /// Those of the inputs, by recording every step after all.
    fn recorded_gradients(&self, dy: &Tensor) -> Result<Vec<Tensor>> {
        // An input may depend on another, and a node of its own keeps the two apart.
        let fresh =
            self.map(|input| if input.is_tracked() { input * 1 } else { input.requires_grad() });
        let options = BackwardOptions::default().gradient(dy).create_graph(true);
        fresh.states()?.precise_gradients(&Vec::from_iter(fresh.inputs()), options)
    }

    /// Those of the inputs, from that of the `states`.
    fn gradients(&self, dy: &Tensor, states: &Tensor) -> Result<Vec<Tensor>> {
        let (steps, leaves) =
            (self.projected.size(0)?, self.map(|input| input.detach().requires_grad()));
        let before = |(start, after): (&Tensor, Tensor)| {
            Ok(Tensor::cat(&[start.unsqueeze(0)?, after.narrow(0, 0, steps - 1)?], 0)?
                .requires_grad())
        };
        let before: Vec<_> =
            self.start.iter().zip(states.unbind(0)?).map(before).collect::<Result<_>>()?;
        let recurrent = enable_grad(|| leaves.recurrent(&before[0].detach()))?.retain_grad();
        let after = enable_grad(|| self.cell.step(&before, &leaves.projected, recurrent.clone()))?;

        let jacobians: Vec<_> =
            after.iter().map(|part| jacobian(part, &recurrent, &before)).collect::<Result<_>>()?;
        let (totals, of_start) = self.walk_back(dy, &jacobians)?;
        drop(jacobians);
        let shared = Vec::from_iter(leaves.inputs().take(2 + usize::from(self.bias.is_some())));
        let options = BackwardOptions::default().gradient(&totals);
        let of_shared =
            enable_grad(|| Tensor::stack(&after, 0))?.precise_gradients(&shared, options)?;
        Ok([of_shared, of_start].concat())
    }

    /// The gradient of each step's state through all that follows it, shaped as `dy`; and those of the start.
    fn walk_back(&self, dy: &Tensor, jacobians: &[Tensor]) -> Result<(Tensor, Vec<Tensor>)> {
        let (gates, parts, steps) = (self.cell.gates(), jacobians.len(), dy.size(1)?);
        let dy = dy.contiguous()?;
        dy.realize()?;
        let given: Vec<_> =
            dy.unsqueeze(3)?.unbind(0)?.iter().map(|part| part.unbind(0)).collect::<Result<_>>()?;
        // What the later steps pass back to each, as `[batch, 1, hidden]`.
        let (mut carried, mut history) =
            (vec![given[0][0].zeros_like()?; parts], vec![Vec::new(); parts]);
        for step in (0..steps).rev() {
            carried[0].realize()?;
            let term = |part: usize| -> Result<_> {
                Ok((&carried[part] + &given[part][step]) * jacobians[part].select(0, step)?)
            };
            let passed =
                (1..parts).try_fold(term(0)?, |sum, part| term(part).map(|term| sum + term))?;
            passed.realize()?;
            history.iter_mut().zip(carried).for_each(|(all, carried)| all.push(carried));

            let of_gates =
                Narrowed::new(&passed.narrow(1, 0, gates)?.flatten(1, 2)?, self.weight.dtype())?;
            let of_output =
                of_gates.unscaled(of_gates.operand.matmul_as(&self.weight, passed.dtype())?)?;
            carried = passed.narrow(1, gates, parts)?.split(1, 1)?;
            carried[0] = of_output.unsqueeze(1)? + &carried[0];
        }
        history.iter_mut().for_each(|part| part.reverse());
        let totals = Tensor::stack(&history.concat(), 0)?.reshaped(dy.shape())? + dy;
        Ok((totals, carried.iter().map(|part| part.squeeze(1)).collect::<Result<_>>()?))
    }
}

/// The derivative of each element of `part` by each gate of `recurrent`, and then by each part of the state `before`:
/// `[steps, batch, gates + parts, hidden]`.
fn jacobian(part: &Tensor, recurrent: &Tensor, before: &[Tensor]) -> Result<Tensor> {
    let (inputs, ones) = (Vec::from_iter(once(recurrent).chain(before)), part.ones_like()?);
    let options = BackwardOptions::default().gradient(&ones).retain_graph(true);
    let (found, hidden) = (part.gradients_at(&inputs, options)?, part.size(2)?);
    let by_gate = |input: &&Tensor| {
        let slope = found.get(*input).cloned().map_or_else(|| input.zeros_like(), Ok)?;
        slope.unflatten(2, [input.size(2)? / hidden, hidden])
    };
    Tensor::cat(&inputs.iter().map(by_gate).collect::<Result<Vec<_>>>()?, 2)
}
