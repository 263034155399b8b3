//! The update of one parameter, which a failed check of the gradients cancels on the device.
//!
//! The host does not wait to learn of that, so it may not know how many updates a parameter has had,
//! which Adam's bias correction needs. It computes the rule's coefficients for each possible number,
//! and the device picks the right ones. So the bits do not depend on when the host learns the outcome.

use std::iter;
use std::sync::Arc;

use twinsor_core::dtype::widened;
use twinsor_core::raw::Indices;

use super::Rule;
use super::rule::Step;
use crate::autograd::{Guard, Update};
use crate::nn::parts::Count;
use crate::real::upload;
use crate::{DType, Device, Param, Result, Tensor};

/// An i32 of rank 0: how many of the steps whose outcome is open have failed.
type Failures = Option<Arc<Tensor>>;

/// What an optimiser remembers of one parameter.
#[derive(Debug)]
pub(super) struct ParamState {
    pub steps: Count,
    failures: Failures,
    /// In the order of [`Rule::slots`].
    pub slots: Vec<Param>,
    /// The parameter before it was rounded to 16 bits.
    pub master: Option<Param>,
}

/// Updates that wait for others to share a launch with.
pub(super) struct UpdateQueue<'a> {
    guard: Option<&'a Guard>,
    updates: Vec<Update>,
    states: Vec<(&'a mut ParamState, Failures)>,
    elements: usize,
}

/// An update that one kernel cannot hold keeps its intermediate values in memory while it waits.
const MOST_QUEUED_ELEMENTS: usize = 1 << 23;

/// One step of one group of parameters.
pub(super) struct GroupStep<'a> {
    rule: &'a Rule,
    rate: f64,
    guard: Option<&'a Guard>,
    /// Parameters with the same history share their coefficients.
    known: Vec<(History, Coefficients)>,
}

/// All that a parameter's coefficients depend on.
struct History {
    bounds: (u64, usize),
    failures: Failures,
    dtype: DType,
    device: Device,
}

#[derive(Clone)]
struct Coefficients {
    /// Of rank 0. They are NaN if the step is cancelled.
    values: [Tensor; 2],
    /// [`ParamState::failures`] after the step.
    failures: Failures,
}

impl ParamState {
    /// Zeros, which take no memory until they are read.
    pub fn new(param: &Param, rule: &Rule) -> Result<Self> {
        let (shape, dtype, device) = (param.shape(), widened(param.dtype()), param.device());
        let zeros = || Param::new(Tensor::zeros(&shape[..], dtype, &device)?);
        Ok(Self {
            steps: Count::new(0),
            failures: None,
            slots: rule.slots().iter().map(|_| zeros()).collect::<Result<_>>()?,
            master: (dtype != param.dtype()).then(zeros).transpose()?,
        })
    }

    pub fn fits(&self, param: &Param) -> bool {
        let dtype = widened(param.dtype());
        let alike = |kept: &Param| {
            kept.dtype() == dtype
                && kept.shape() == param.shape()
                && kept.device() == param.device()
        };
        self.master.is_some() == (dtype != param.dtype())
            && self.slots.iter().chain(&self.master).take(1).all(alike)
    }

    /// The new values of `param` and of its state, and the failures that go with those.
    fn update(
        &mut self,
        param: &Param,
        gradient: &Tensor,
        step: &mut GroupStep<'_>,
    ) -> Result<(Update, Failures)> {
        let stored = param.get();
        let value = match self.master.as_ref().map(Param::get) {
            // The copy counts only while it rounds to the parameter, which anyone may have set.
            Some(master) => master.to_dtype(stored.dtype()).eq(&stored).if_else(master, &stored),
            None => stored.clone(),
        };
        let Coefficients { values: coefficients, failures } =
            step.coefficients(self.history(&value))?;
        let gradient = &gradient.to_dtype(value.dtype());
        let mut slots: Vec<_> = self.slots.iter().map(Param::get).collect();
        let inputs = Step { value: &value, gradient, rate: step.rate, coefficients: &coefficients };
        let exact = step.rule.updated(inputs, &mut slots);
        let rounded = exact.to_dtype(stored.dtype());

        // A coefficient is read anyway, so it stands in for the guard's flag.
        let skips = step.guard.map(|_| coefficients[0].isnan());
        let kept = self.slots.iter().zip(&slots).chain(self.master.iter().zip([&exact]));
        let all: Vec<_> = iter::once((param, &rounded)).chain(kept).collect();
        Ok((Update::unless(skips.as_ref(), &all)?, failures))
    }

    fn history(&mut self, value: &Tensor) -> History {
        // A parameter without slots may have moved, and its old device has no say here.
        if self.failures.as_ref().is_some_and(|failures| failures.device() != value.device()) {
            self.steps.set(self.steps.get());
        }
        let bounds = self.steps.bounds();
        self.failures.take_if(|_| bounds.1 == 0);
        let (failures, device) = (self.failures.clone(), value.device().clone());
        History { bounds, failures, dtype: value.dtype(), device }
    }
}

impl<'a> UpdateQueue<'a> {
    pub fn new(guard: Option<&'a Guard>) -> Self {
        Self { guard, updates: Vec::new(), states: Vec::new(), elements: 0 }
    }

    pub fn push(
        &mut self,
        param: &Param,
        gradient: &Tensor,
        state: &'a mut ParamState,
        step: &mut GroupStep<'_>,
    ) -> Result<()> {
        let (update, failures) = state.update(param, gradient, step)?;
        self.updates.push(update);
        self.states.push((state, failures));
        self.elements += gradient.numel();
        if self.elements > MOST_QUEUED_ELEMENTS { self.flush() } else { Ok(()) }
    }

    /// Stores the updates, and counts a step for each that was stored.
    pub fn flush(&mut self) -> Result<()> {
        let outcome = Param::apply(&mut self.updates);
        for ((state, failures), update) in self.states.drain(..).zip(self.updates.drain(..)) {
            if update.is_done() {
                state.steps.advance_unless(self.guard.map(|guard| &guard.checks));
                state.failures = failures;
            }
        }
        self.elements = 0;
        outcome
    }
}

impl<'a> GroupStep<'a> {
    pub fn new(rule: &'a Rule, rate: f64, guard: Option<&'a Guard>) -> Self {
        Self { rule, rate, guard, known: Vec::new() }
    }

    fn coefficients(&mut self, history: History) -> Result<Coefficients> {
        if let Some((_, known)) = self.known.iter().find(|(other, _)| *other == history) {
            return Ok(known.clone());
        }
        let coefficients = self.computed(&history)?;
        self.known.push((history, coefficients.clone()));
        Ok(coefficients)
    }

    fn computed(&self, history: &History) -> Result<Coefficients> {
        let History { bounds: (sure, open), ref failures, dtype, ref device } = *history;
        let after = |failures: usize| {
            self.rule.coefficients(self.rate, sure.saturating_add((open - failures) as u64 + 1))
        };
        if self.guard.is_none() && failures.is_none() {
            let [first, second] = after(0).map(|value| Tensor::full([], value, dtype, device));
            return Ok(Coefficients { values: [first?, second?], failures: None });
        }

        // A row for each number of earlier failures, and a last one for a failure of this step.
        let rows: Vec<_> = (0..=open).flat_map(after).chain([f64::NAN; 2]).collect();
        let table = upload(&rows, &[open + 2, 2], dtype, device)?;
        let earlier = match failures {
            Some(failures) => Tensor::clone(failures),
            None => Tensor::from_slice(&[0], [], device)?,
        };
        let (row, failures) = match self.guard {
            Some(Guard { failed, .. }) => (failed.if_else(open + 1, &earlier), &earlier + failed),
            None => (earlier.clone(), earlier),
        };
        Tensor::realize_all(&[&row, &failures])?;
        let picked = table.selected(0, &row, Indices::Trusted)?;
        let values = [picked.select(0, 0)?, picked.select(0, 1)?];
        Ok(Coefficients { values, failures: Some(Arc::new(failures)) })
    }
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.bounds, it.failures.as_ref().map(Arc::as_ptr), it.dtype);
        key(self) == key(other) && self.device == other.device
    }
}
