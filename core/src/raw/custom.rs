//! Launching a user's kernel on tensors.

use super::bindings::Bindings;
use super::{Foreign, RawTensor};
use crate::op::custom::{Argument, Custom};
use crate::op::{Op, Operand};
use crate::{Layout, Result, bail, ensure};

/// What a user passes for one parameter.
pub enum Passed<'a> {
    /// A tensor that is only read.
    Input(&'a RawTensor),
    /// A tensor that is written.
    Output(&'a mut RawTensor),
    /// The user's memory, which is written.
    Foreign(&'a Foreign),
    /// Anything that is no buffer.
    Plain(Argument),
}

impl Passed<'_> {
    fn tensor(&self) -> Option<&RawTensor> {
        match self {
            Self::Input(tensor) => Some(tensor),
            Self::Output(tensor) => Some(tensor),
            Self::Foreign(foreign) => Some(foreign.view()),
            Self::Plain(_) => None,
        }
    }
}

impl Custom {
    /// Runs the op with `passed` for its arguments, on their device. An empty tensor is passed as
    /// no buffer, and over an empty grid nothing runs.
    pub fn launch(mut self, passed: Vec<Passed<'_>>) -> Result<()> {
        let mut tensors = passed.iter().filter_map(Passed::tensor);
        let Some(first) = tensors.next() else {
            bail!(Argument, "`{}` is given no tensor, so no device to run on", self.program.name);
        };
        first.status()?;
        tensors.try_for_each(|tensor| first.accepts(tensor))?;
        let device = first.device.clone();
        if self.items.contains(&0) {
            return Ok(());
        }

        let writes_foreign = passed.iter().any(|argument| matches!(argument, Passed::Foreign(_)));
        if writes_foreign {
            // The user reads that memory without asking us, so a bad index must not reach it.
            passed.iter().filter_map(Passed::tensor).try_for_each(RawTensor::verify)?;
        }

        // Inputs come first: holding their memory makes an output that shares it move away.
        let mut bindings = Bindings::default();
        for argument in &passed {
            self.arguments.push(match argument {
                Passed::Plain(argument) => argument.clone(),
                Passed::Input(tensor) if !tensor.is_empty() => {
                    let dense =
                        if tensor.is_dense() { (*tensor).clone() } else { tensor.copy()? };
                    Argument::Input(dense_operand(&mut bindings, &dense)?)
                }
                _ => Argument::Absent,
            });
        }
        for (argument, place) in passed.into_iter().zip(&mut self.arguments) {
            let bound = bindings.0.len();
            let output = match argument {
                Passed::Plain(_) | Passed::Input(_) => continue,
                _ if argument.tensor().is_some_and(RawTensor::is_empty) => continue,
                Passed::Output(tensor) => {
                    tensor.make_exclusive(true)?;
                    &*tensor
                }
                Passed::Foreign(buffer) => {
                    ensure!(
                        buffer.view().is_dense(),
                        Argument,
                        "a kernel can write a foreign buffer only if it is contiguous from element 0"
                    );
                    buffer.prepare_write()?;
                    buffer.view()
                }
            };
            let operand = dense_operand(&mut bindings, output)?;
            ensure!(
                operand.slot == bound,
                Argument,
                "a foreign buffer that is written is passed twice"
            );
            *place = Argument::Output(operand);
        }
        device.execute(&Op::Custom(self), &bindings.0)?;
        if writes_foreign { device.flush() } else { Ok(()) }
    }
}

/// An axis of size 1 may have had any stride.
fn dense_operand(bindings: &mut Bindings, dense: &RawTensor) -> Result<Operand> {
    Ok(Operand { layout: Layout::contiguous(dense.shape()), ..bindings.operand(dense)? })
}
