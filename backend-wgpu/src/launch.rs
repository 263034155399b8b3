//! Running a plan: first all that can fail without losing work is prepared, and then it is enqueued.

use std::sync::Arc;

use twinsor_core::backend::{Call, Outcome};
use twinsor_core::device::Storage;
use twinsor_core::gate::{self, Gated};
use twinsor_core::{Error, Result};
use twinsor_shaders::{Launch, Place, Plan};
use wgpu::BindGroup;

use crate::Device;
use crate::pipelines::Pipeline;

/// The launches of a plan, with their pipelines built and their buffers bound.
struct Prepared<'a> {
    launches: Gated<Vec<(&'a Launch, Arc<Pipeline>, BindGroup)>>,
    /// It stays out of the pool until the last launch is enqueued.
    _scratch: Vec<Arc<Storage>>,
}

impl Device {
    /// Enqueues all of `plan`, whose outputs are new memory or which is one launch.
    pub(crate) fn run(&self, plan: Plan, call: &Call<'_>) -> Result<()> {
        self.enqueue(&self.prepare(&plan, call)?, call, |error, _| Err(error))
    }

    pub(crate) fn run_if_planned(&self, plan: Option<Plan>, call: &Call<'_>) -> Result<Outcome> {
        plan.map_or(Ok(Outcome::Declined), |plan| self.run(plan, call).map(|()| Outcome::Enqueued))
    }

    /// Enqueues all of `plan`, which may update a tensor in place. Once that has begun, it can neither
    /// start again nor stop half done, so only the launch that failed gets the second try.
    pub(crate) fn run_in_place(&self, plan: Plan, call: &Call<'_>) -> Result<()> {
        self.enqueue(&self.prepare(&plan, call)?, call, |error, launch| {
            let retried = match error {
                Error::OutOfMemory(_) => call.make_room().and_then(|()| launch()),
                error => Err(error),
            };
            retried.or_else(|cause| gate::enter().and_then(|_inside| Err(self.queue.fail(&cause))))
        })
    }

    /// This touches no queue.
    fn prepare<'a>(&self, plan: &'a Plan, call: &Call<'_>) -> Result<Prepared<'a>> {
        // The pool is locked only outside the gate.
        let scratch = plan.scratch.iter().map(|&bytes| call.scratch(bytes));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;
        let buffer = |place| match place {
            Place::Slot(slot) => call.buffer(slot).handle(),
            Place::Scratch(number) => scratch[number].buffer().handle(),
        };
        let _inside = gate::enter()?;
        let mut launches = Vec::with_capacity(plan.launches.len());
        for launch in &plan.launches {
            let pipeline = self.gpu.pipeline(&launch.shader, call.counters())?;
            let bound = launch.bindings.iter().map(|at| Ok((buffer(at.place)?, at.offset)));
            let bound = bound.collect::<Result<Vec<_>>>()?;
            let group = self.groups.get(&self.gpu, &pipeline, &bound)?;
            launches.push((launch, pipeline, group));
        }
        Ok(Prepared { launches: launches.into(), _scratch: scratch })
    }

    /// If a launch after the first one fails, `recover` gets its error and a way to repeat it.
    fn enqueue(
        &self,
        prepared: &Prepared<'_>,
        call: &Call<'_>,
        recover: impl Fn(Error, &dyn Fn() -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        for (number, (launch, pipeline, group)) in prepared.launches.iter().enumerate() {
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
