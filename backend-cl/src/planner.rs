//! From an op to launches that are ready to enqueue. This builds programs, and touches no queue.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use twinsor_core::device::{Counters, KernelFamily, Options};
use twinsor_core::op::Slot;
use twinsor_core::{PlanCache, Result, bail, ensure};
use twinsor_kernels::{
    Family, Launch, Plan, Traits, Tunable, Variant, VendorPath, VendorPaths, Work,
};

use crate::context::{Context, Trial};
use crate::program::Program;
use crate::queue::WEIGHT_PER_MARK;
use crate::tuning::Tuning;

/// Plans the ops of one Twinsor device.
pub struct Planner {
    pub context: Arc<Context>,
    pub traits: Traits,
    /// The most [`Work`](twinsor_kernels::Work) in one launch.
    pub launch_work: u64,
    pub tuning: Tuning,
    /// What a vendor's path must pass. A planner that serves a trial has none, and every op of its own
    /// must take the path.
    trial: Option<Trial>,
    plans: PlanCache<Prepared>,
}

/// A plan whose programs are built.
pub struct Prepared {
    /// The bytes of each scratch buffer.
    pub scratch: Vec<usize>,
    pub steps: Vec<Arc<Step>>,
}

/// What it takes to enqueue a launch. Hundreds of these are cached, so the description of the kernel, which is
/// kilobytes, is not kept.
pub struct Step {
    pub name: &'static str,
    pub program: Arc<Program>,
    /// The work-items of a work-group.
    pub group: usize,
    /// See [`Launch::pieces`].
    pub pieces: Box<[Range<usize>]>,
    pub args: Box<[u8]>,
    pub buffers: Box<[Slot]>,
    /// See [`Planner::weight`].
    pub weight: usize,
}

impl Prepared {
    fn new(plan: Plan, programs: Vec<Arc<Program>>, weight: usize) -> Self {
        let step = |(launch, program): (&Launch, _)| {
            let (name, group) = (launch.kernel.name(), launch.kernel.group());
            let (args, buffers) = (launch.args[..].into(), launch.buffers[..].into());
            let pieces = launch.pieces().collect();
            Arc::new(Step { name, program, group, pieces, args, buffers, weight })
        };
        let steps = plan.launches.iter().zip(programs).map(step).collect();
        Self { scratch: plan.scratch, steps }
    }
}

impl Planner {
    /// Fails if `options` ask for kernels that the device cannot run.
    pub fn new(context: Arc<Context>, options: &Options, trial: Trial) -> Result<Self> {
        let (traits, tuning) = (context.traits(options)?, Tuning::open(&context.info, options));
        ensure!(
            options.kernels != KernelFamily::Subgroups
                || context.passes(VendorPath::Subgroups, trial, &traits),
            Unsupported,
            "{} cannot run the kernels `subgroups`: they do not build there, or do not match the portable ones",
            context.info.name
        );
        let (launch_work, plans) = (context.launch_work(), PlanCache::default());
        Ok(Self { launch_work, context, traits, tuning, trial: Some(trial), plans })
    }

    /// One that takes `path` untried, even for ops too small to gain by it.
    pub fn on_trial(context: Arc<Context>, ordinary: &Traits, path: VendorPath) -> Self {
        let vendor_paths = VendorPaths::NONE.with(path, true);
        let family = match path {
            VendorPath::Subgroups => Family::Subgroups,
            VendorPath::IntegerDot => Family::Registers,
            VendorPath::Products
            | VendorPath::Attention
            | VendorPath::Hopper
            | VendorPath::HopperF64
            | VendorPath::AttentionBackward
            | VendorPath::HopperAttention
            | VendorPath::HopperAttentionBackward
            | VendorPath::HopperTf32 => Family::Tiles,
        };
        let traits = Traits { family, vendor_paths, tf32: true, compute_units: 1, ..*ordinary };
        Self {
            launch_work: context.launch_work(),
            context,
            traits,
            tuning: Tuning::default(),
            trial: None,
            plans: PlanCache::default(),
        }
    }

    /// Another like it, whose choices start out as its own and are never saved.
    pub fn for_trials(&self) -> Self {
        let (context, tuning) = (self.context.clone(), self.tuning.unsaved());
        Self { context, tuning, plans: PlanCache::default(), ..*self }
    }

    /// What a launch of `work` counts for in [`Queue::pace`](crate::queue::Queue::pace).
    pub fn weight(&self, work: u64) -> usize {
        let share = work.min(self.launch_work) / self.launch_work.div_ceil(WEIGHT_PER_MARK as u64);
        1 + share as usize
    }

    /// What `plan` makes of `op`, which may be known from an earlier call.
    pub fn prepared<T: Work + Tunable + Hash + 'static>(
        &self,
        plan: fn(&mut Plan, &T),
        op: &T,
        counters: &Counters,
    ) -> Result<Arc<Prepared>> {
        let variant = self.tuning.variant_for(op);
        self.plans.get(op, variant, || {
            let prepared =
                self.prepare(&|planned| plan(planned, op), op.work(), variant, counters)?;
            let launches = prepared.steps.len();
            Ok((prepared, launches))
        })
    }

    /// Plans an op of so much `work`, until its kernels build and fit their own limits. Each further
    /// round has one vendor's path fewer or smaller groups, so there are few.
    pub fn prepare(
        &self,
        plan: &dyn Fn(&mut Plan),
        work: u64,
        variant: Option<Variant>,
        counters: &Counters,
    ) -> Result<Prepared> {
        let mut traits = self.traits;
        loop {
            let mut planned = Plan::varied(traits, variant);
            plan(&mut planned);
            if self.trial.is_none() && planned.vendor_path.is_none() {
                bail!(Driver, "the device's limits rule the path out");
            }
            // Launches seldom share an op's work evenly, which the limit leaves room for.
            let work = work / planned.launches.len().max(1) as u64;
            if work > self.launch_work {
                let pieces = usize::try_from(work.div_ceil(self.launch_work)).unwrap_or(usize::MAX);
                planned.launches.iter_mut().for_each(|launch| launch.cut(pieces));
            }
            let (launches, weight) = (&planned.launches, self.weight(work));

            if let Some((path, trial)) = planned.vendor_path.zip(self.trial) {
                match self.context.vendor_programs(path, trial, &self.traits, launches, counters)? {
                    Some(programs) => return Ok(Prepared::new(planned, programs, weight)),
                    None => traits.vendor_paths = traits.vendor_paths.with(path, false),
                }
                continue;
            }
            let build = |launch: &Launch| self.context.program(&launch.kernel, counters);
            let programs = launches.iter().map(build).collect::<Result<Vec<_>>>()?;
            let mut steps = launches.iter().zip(&programs);
            let Some((launch, program)) = steps.find(|(launch, program)| !program.fits(launch))
            else {
                return Ok(Prepared::new(planned, programs, weight));
            };
            let (name, group) = (launch.kernel.name(), launch.kernel.group());
            ensure!(
                group <= traits.max_group,
                Unsupported,
                "`{name}` needs groups of {group} work-items, and {} runs it with {}",
                self.context.info.name,
                program.max_group
            );
            traits.max_group = group / 2;
        }
    }
}
