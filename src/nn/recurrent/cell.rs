//! One step of each kind of recurrent layer, after its two products.
//!
//! Invariant: a hidden unit's next state depends only on its own gates and state. So a step's Jacobian is a diagonal
//! for each gate.

use crate::{Result, Tensor};

#[derive(Clone, Copy, Debug)]
pub(super) enum Cell {
    Tanh,
    Relu,
    Gru,
    Lstm,
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// What follows `state`, which begins with the output. `input` and `recurrent` are the projections of the step's
    /// input and of the last output. All may have an axis of steps before the batch.
    pub fn step(self, state: &[Tensor], input: &Tensor, recurrent: Tensor) -> Result<Vec<Tensor>> {
        let hidden = state[0].size(-1)?;
        let gate = |gates: &Tensor, which: usize| gates.narrow(-1, which * hidden, hidden);
        Ok(match self {
            Self::Tanh => vec![(recurrent + input).tanh()],
            Self::Relu => vec![(recurrent + input).relu()],
            Self::Gru => {
                let reset = (gate(input, 0)? + gate(&recurrent, 0)?).sigmoid();
                let update = (gate(input, 1)? + gate(&recurrent, 1)?).sigmoid();
                let new = (gate(input, 2)? + reset * gate(&recurrent, 2)?).tanh();
                vec![(&state[0] - &new) * update + new]
            }
            Self::Lstm => {
                let gates = recurrent + input;
                gates.realize()?;
                let added = gate(&gates, 0)?.sigmoid() * gate(&gates, 2)?.tanh();
                let cell = gate(&gates, 1)?.sigmoid() * &state[1] + added;
                vec![gate(&gates, 3)?.sigmoid() * cell.tanh(), cell]
            }
        })
    }
}
