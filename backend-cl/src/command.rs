//! A launch as the driver takes it.
//!
//! A launch command is made on one thread and may end on another. It holds its buffers inline,
//! because memory that changes threads makes the allocator take a lock on both.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use twinsor_core::Result;
use twinsor_core::op::Slot;

use crate::handle::{Handle, Status};
use crate::planner::Step;
use crate::program;
use crate::queue::Grid;

/// A launch with all that it needs, which it keeps alive.
#[derive(Clone)]
pub struct LaunchCommand {
    pub step: Arc<Step>,
    /// The work-items, by their global numbers.
    pub items: Range<usize>,
    buffers: SmallVec<[Handle; 10]>,
}

impl LaunchCommand {
    /// The first piece of `step`, with the `buffer` that is in each slot.
    pub fn new(step: Arc<Step>, buffer: impl Fn(Slot) -> Result<Handle>) -> Result<Self> {
        let buffers = step.buffers.iter().map(|&slot| buffer(slot)).collect::<Result<_>>()?;
        Ok(Self { items: step.pieces[0].clone(), step, buffers })
    }

    pub fn name(&self) -> &'static str {
        self.step.name
    }

    /// Calls `launch` with the grid of its work-items.
    pub fn with_grid<T>(&self, launch: impl FnOnce(Grid<'_>) -> T) -> T {
        let group = [self.step.group];
        let [first, items] = [[self.items.start], [self.items.len()]];
        let first = (self.items.start > 0).then_some(&first[..]);
        launch(Grid { first, items: &items, group: Some(&group) })
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Handle> {
        self.buffers.iter()
    }

    /// Gives `kernel`, which is the program's and is locked, the launch's arguments.
    pub fn set_arguments(&self, kernel: &Handle) -> Result<()> {
        let name = self.name();
        program::set_value(kernel, 0, &self.step.args)
            .or_failed_to(format_args!("set argument 0 of `{name}`"))?;
        (1..).zip(&self.buffers).try_for_each(|(position, buffer)| {
            program::set_buffer(kernel, position, buffer)
                .or_failed_to(format_args!("set argument {position} of `{name}`"))
        })
    }
}
