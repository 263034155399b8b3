//! Running a plan: first all that can fail without losing work is prepared, and then it is enqueued.

use std::hash::Hash;
use std::sync::Arc;

use twinsor_core::backend::{Call, Outcome};
use twinsor_core::device::Storage;
use twinsor_core::gate::{self, Gated};
use twinsor_core::{Error, Result};
use twinsor_shaders::{Place, Plan, Target};
use wgpu::BindGroup;

use crate::Device;
use crate::pipelines::Pipeline;

/// A plan, with the pipeline of each launch. An op that is declined has no launch.
pub struct Compiled {
    plan: Plan,
    pipelines: Gated<Vec<Arc<Pipeline>>>,
}

/// A plan with its buffers bound.
struct Prepared {
    compiled: Arc<Compiled>,
    groups: Gated<Vec<BindGroup>>,
    /// It stays out of the pool until the last launch is enqueued.
    _scratch: Vec<Arc<Storage>>,
}

impl Device {
    /// Enqueues what `plan` makes of `op`, whose outputs are new memory or which is one launch.
    pub(crate) fn run<T: Hash + 'static>(
        &self,
        plan: fn(&T, &Target) -> Result<Plan>,
        op: &T,
        call: &Call<'_>,
    ) -> Result<()> {
        self.run_compiled(self.compiled(op, || plan(op, &self.target), call)?, call)
    }

    /// The same for an op that `plan` may decline.
    pub(crate) fn run_if_planned<T: Hash + 'static>(
        &self,
        plan: fn(&T, &Target) -> Result<Option<Plan>>,
        op: &T,
        call: &Call<'_>,
    ) -> Result<Outcome> {
        let compiled =
            self.compiled(op, || Ok(plan(op, &self.target)?.unwrap_or_default()), call)?;
        if compiled.plan.launches.is_empty() {
            return Ok(Outcome::Declined);
        }
        self.run_compiled(compiled, call).map(|()| Outcome::Enqueued)
    }

    /// The same for an op that may update a tensor in place. Once that has begun, it can neither
    /// start again nor stop half done, so only the launch that failed gets the second try.
    pub(crate) fn run_in_place<T: Hash + 'static>(
        &self,
        plan: fn(&T, &Target) -> Result<Plan>,
        op: &T,
        call: &Call<'_>,
    ) -> Result<()> {
        let compiled = self.compiled(op, || plan(op, &self.target), call)?;
        self.enqueue(&self.prepare(compiled, call)?, call, |error, launch| {
            let retried = match error {
                Error::OutOfMemory(_) => call.make_room().and_then(|()| launch()),
                error => Err(error),
            };
            retried.or_else(|cause| gate::enter().and_then(|_inside| Err(self.queue.fail(&cause))))
        })
    }

    fn run_compiled(&self, compiled: Arc<Compiled>, call: &Call<'_>) -> Result<()> {
        self.enqueue(&self.prepare(compiled, call)?, call, |error, _| Err(error))
    }

    /// The `plan` of `op`, which may be known from an earlier call.
    fn compiled(
        &self,
        op: &(impl Hash + 'static),
        plan: impl FnOnce() -> Result<Plan>,
        call: &Call<'_>,
    ) -> Result<Arc<Compiled>> {
        self.plans.get(op, (), || {
            let (plan, _inside) = (plan()?, gate::enter()?);
            let shaders = plan.launches.iter().map(|launch| &launch.shader);
            let pipelines = shaders.map(|shader| self.gpu.pipeline(shader, call.counters()));
            let pipelines = pipelines.collect::<Result<Vec<_>>>()?;
            let launches = pipelines.len();
            Ok((Compiled { plan, pipelines: pipelines.into() }, launches))
        })
    }

    /// This touches no queue.
    fn prepare(&self, compiled: Arc<Compiled>, call: &Call<'_>) -> Result<Prepared> {
        let Compiled { plan, pipelines } = &*compiled;
        // The pool is locked only outside the gate.
        let scratch = plan.scratch.iter().map(|&bytes| call.scratch(bytes));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;
        let buffer = |place| match place {
            Place::Slot(slot) => call.buffer(slot).handle(),
            Place::Scratch(number) => scratch[number].buffer().handle(),
        };
        let _inside = gate::enter()?;
        let mut groups = Vec::with_capacity(pipelines.len());
        for (launch, pipeline) in plan.launches.iter().zip(pipelines.iter()) {
            let bound = launch.bindings.iter().map(|at| Ok((buffer(at.place)?, at.offset)));
            let bound = bound.collect::<Result<Vec<_>>>()?;
            groups.push(self.groups.get(&self.gpu, pipeline, &bound)?);
        }
        Ok(Prepared { compiled, groups: groups.into(), _scratch: scratch })
    }

    /// If a launch after the first one fails, `recover` gets its error and a way to repeat it.
    fn enqueue(
        &self,
        prepared: &Prepared,
        call: &Call<'_>,
        recover: impl Fn(Error, &dyn Fn() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let Compiled { plan, pipelines } = &*prepared.compiled;
        for (number, group) in prepared.groups.iter().enumerate() {
            let (launch, pipeline) = (&plan.launches[number], &pipelines[number]);
            let dispatch = || {
                let _inside = gate::enter()?;
                self.queue.dispatch(launch, pipeline, group, call.probe())
            };
            match dispatch() {
                Err(error) if number > 0 => recover(error, &dispatch)?,
                outcome => outcome?,
            }
            call.counters().launched();
        }
        Ok(())
    }
}
