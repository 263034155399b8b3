//! Groups of parameters, and what their rules remember of each.

use std::collections::HashSet;

use twinsor_core::{Site, bail, ensure};

use super::rule::check_size;
use super::skips::{STEP, Skips, finiteness_checks, is_not_finite};
use super::update::{GroupStep, ParamState, UpdateQueue};
use super::{Rule, Schedule};
use crate::autograd::Guard;
use crate::{Gradients, Param, Result, Tensor, no_grad};

/// Updates parameters from their gradients, by a [`Rule`] for each group and one [`Schedule`].
///
/// A parameter is updated in place, in one launch that small ones share. For f16 and bf16 parameters it
/// keeps an f32 copy and f32 moments, so that steps too small for their precision still add up.
///
/// ```
/// # use twinsor::nn::{Init, Linear, Module};
/// # use twinsor::optim::{AdamW, Optimizer, Schedule};
/// # use twinsor::{DType, Device};
/// let model = Linear::new(8, 2, &Init::new(DType::F32, &Device::cpu(), 0))?;
/// let (matrices, others): (Vec<_>, Vec<_>) =
///     model.parameters().into_iter().partition(|param| param.shape().len() > 1);
/// let optimizer = Optimizer::new(matrices, AdamW::new(1e-3).weight_decay(0.1))?
///     .with_group(others, AdamW::new(2e-3).weight_decay(0.0))?
///     .with_schedule(Schedule::cosine(10_000, 0.0).warmup(100, 0.5))?;
/// assert_eq!(optimizer.learning_rates(), [5e-4, 1e-3]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Debug)]
pub struct Optimizer {
    pub(super) groups: Vec<Group>,
    pub(super) steps: u64,
    schedule: Schedule,
    skips: Skips,
}

#[derive(Debug)]
pub(super) struct Group {
    pub rule: Rule,
    pub base_rate: f64,
    /// A parameter has a state from its first gradient on.
    pub members: Vec<(Param, Option<ParamState>)>,
}

impl Optimizer {
    /// An optimiser with one group. A parameter that stands twice is updated once.
    ///
    /// # Errors
    /// If there are no parameters, or a setting of `rule` is out of range.
    #[track_caller]
    pub fn new(params: impl IntoIterator<Item = Param>, rule: impl Into<Rule>) -> Result<Self> {
        let _call = Site::enter("Optimizer::new");
        let (groups, steps, schedule, skips) = Default::default();
        let empty = Self { groups, steps, schedule, skips };
        let optimizer = empty.with_group(params, rule)?;
        ensure!(!optimizer.groups[0].members.is_empty(), Argument, "there are no parameters");
        Ok(optimizer)
    }

    /// Adds parameters with a rule of their own.
    ///
    /// # Errors
    /// If one is in another group, or a setting of `rule` is out of range.
    #[doc(alias = "add_param_group")]
    #[track_caller]
    pub fn with_group(
        mut self,
        params: impl IntoIterator<Item = Param>,
        rule: impl Into<Rule>,
    ) -> Result<Self> {
        let (params, rule): (Vec<_>, Rule) = (params.into_iter().collect(), rule.into());
        let _call = Site::enter("Optimizer::with_group");
        rule.check()?;
        let taken: HashSet<_> = self.parameters().into_iter().collect();
        if let Some(param) = params.iter().find(|&param| taken.contains(param)) {
            bail!(Argument, "{param:?} is in another group already");
        }
        let mut seen = HashSet::new();
        let distinct = params.into_iter().filter(|param| seen.insert(param.clone()));
        let members = distinct.map(|param| (param, None)).collect();
        self.groups.push(Group { rule, base_rate: rule.rate(), members });
        Ok(self)
    }

    /// Sets the schedule of every group.
    ///
    /// # Errors
    /// If a setting of `schedule` is out of range.
    #[track_caller]
    pub fn with_schedule(self, schedule: Schedule) -> Result<Self> {
        let _call = Site::enter("Optimizer::with_schedule");
        schedule.check()?;
        Ok(Self { schedule, ..self })
    }

    /// The parameters of all groups.
    pub fn parameters(&self) -> Vec<Param> {
        self.groups
            .iter()
            .flat_map(|group| &group.members)
            .map(|(param, _)| param.clone())
            .collect()
    }

    /// How many steps have been taken, [skipped](Self::skipped_steps) ones included.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// How many of this optimiser's steps changed nothing, because a gradient was not finite or depended on an
    /// index out of range. This waits for the device if that is not known yet. No checkpoint holds it.
    ///
    /// # Errors
    /// If the device fails.
    #[track_caller]
    pub fn skipped_steps(&self) -> Result<u64> {
        let _call = Site::enter("Optimizer::skipped_steps");
        self.skips.count()
    }

    /// The rate that each group's next step will have.
    #[doc(alias = "get_last_lr")]
    pub fn learning_rates(&self) -> Vec<f64> {
        self.groups.iter().map(|group| self.schedule.rate(group.base_rate, self.steps)).collect()
    }

    /// Sets the base rate, which the schedule starts from, of the group with this position.
    ///
    /// # Errors
    /// If there is no such group, or `rate` is negative or not finite.
    #[track_caller]
    pub fn set_learning_rate(&mut self, group: usize, rate: f64) -> Result<()> {
        let _call = Site::enter("Optimizer::set_learning_rate");
        let count = self.groups.len();
        ensure!(group < count, Index, "there is no group {group} among {count}");
        check_size("learning rate", rate)?;
        self.groups[group].base_rate = rate;
        Ok(())
    }

    /// Updates each parameter that has a gradient. One that is frozen, or that the loss does not
    /// depend on, is left alone.
    ///
    /// If a gradient is not finite, the device skips the whole step. So it does if one depends on an index out of
    /// range, and then reading the loss gives the error.
    ///
    /// # Errors
    /// If one has no gradient because it is neither frozen nor recording, as in a new layer or one
    /// in eval mode. If none has a gradient, one has another shape, dtype or device than at its first
    /// step, or the schedule gives a rate that is negative or not finite. Then nothing has changed. If
    /// the device fails, some parameters may have been updated, each together with its state.
    ///
    /// Also, after this step has been taken, once ten earlier ones have had a bad index that no call has reported,
    /// or ten in a row have had gradients that were not finite. The host learns that a few steps late.
    #[track_caller]
    pub fn step(&mut self, gradients: &Gradients) -> Result<()> {
        let _call = Site::enter(STEP);
        let rates = self.learning_rates();
        rates.iter().try_for_each(|&rate| check_size("scheduled learning rate", rate))?;
        let used = self.checked(gradients)?;
        let finite = no_grad(|| finiteness_checks(&used))?;
        let guard = match Guard::over(&Vec::from_iter(used.into_iter().chain(&finite))) {
            Err(error) if is_not_finite(&error) => {
                self.steps = self.steps.saturating_add(1);
                return self.skips.note_not_finite();
            }
            guard => guard?,
        };
        let mut queue = UpdateQueue::new(guard.as_ref());
        for (Group { rule, members, .. }, rate) in self.groups.iter_mut().zip(rates) {
            let mut step = GroupStep::new(rule, rate, guard.as_ref());
            for (param, state) in members {
                let Some(gradient) = gradients.precise(param) else { continue };
                let state = match state {
                    Some(state) => state,
                    None => state.insert(ParamState::new(param, rule)?),
                };
                no_grad(|| queue.push(param, gradient, state, &mut step))?;
            }
        }
        queue.flush()?;
        self.steps = self.steps.saturating_add(1);
        self.skips.note(guard.as_ref().map(|guard| &guard.checks))
    }

    /// The gradients that a step would use.
    fn checked<'a>(&self, gradients: &'a Gradients) -> Result<Vec<&'a Tensor>> {
        let (mut used, mut idle) = (Vec::new(), Vec::new());
        for (param, state) in self.groups.iter().flat_map(|group| &group.members) {
            ensure!(
                !gradients.are_stale_for(param),
                Argument,
                "{param:?} has been loaded, converted or moved since its gradient was found"
            );
            let Some(gradient) = gradients.precise(param) else {
                let is_idle = !(param.is_trainable() || param.is_frozen());
                idle.extend((is_idle && param.dtype().is_float()).then_some(param));
                continue;
            };
            gradient.raw().status()?;
            let (shape, device) = (gradient.shape(), gradient.device());
            ensure!(
                shape == param.shape() && *device == param.device(),
                Shape,
                "{param:?} has a gradient of {shape:?} on {device}"
            );
            ensure!(
                state.as_ref().is_none_or(|state| state.fits(param)),
                Argument,
                "{param:?} has had another shape, dtype or device since its first step: make a new \
                 optimiser"
            );
            used.push(gradient);
        }
        if let Some(param) = idle.iter().find(|param| param.quantized().is_some()) {
            bail!(
                Argument,
                "{param:?} is quantized, and cannot be trained: freeze it with `set_trainable(false)`, \
                 or `replace` it with the tensor that `get` gives"
            );
        }
        if let [first, others @ ..] = &idle[..] {
            let others = match others.len() {
                0 => " is".into(),
                count => format!(" and {count} more are"),
            };
            bail!(
                Argument,
                "{first:?}{others} neither frozen nor recording, and so would not be trained: call \
                 `train()` on the module before the forward pass, or freeze it with \
                 `set_trainable(false)`. In eval mode, `set_trainable(true)` has it record"
            );
        }
        ensure!(
            !used.is_empty(),
            Argument,
            "no parameter has a gradient: call `train` before the forward pass"
        );
        Ok(used)
    }
}
