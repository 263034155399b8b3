//! A launch as the driver takes it.
//!
//! A launch command is made on one thread and may end on another. It holds its arguments inline,
//! because memory that changes threads makes the allocator take a lock on both.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use twinsor_core::Result;
use twinsor_core::op::Slot;
use twinsor_kernels::Launch;

use crate::handle::{Handle, Status};
use crate::program::{self, Program};
use crate::queue::Grid;

/// A launch with all that it needs, which it keeps alive.
#[derive(Clone)]
pub struct LaunchCommand {
    pub name: &'static str,
    pub program: Arc<Program>,
    /// The work-items, by their global numbers.
    pub items: Range<usize>,
    /// The work-items in a group.
    pub group: usize,
    /// For [`Queue::pace`](crate::queue::Queue::pace).
    pub weight: usize,
    args: SmallVec<[u8; 512]>,
    buffers: SmallVec<[Handle; 10]>,
}

impl LaunchCommand {
    /// `launch` of `program`, with the `buffer` that is in each slot.
    pub fn new(
        launch: &Launch,
        program: Arc<Program>,
        weight: usize,
        buffer: impl Fn(Slot) -> Result<Handle>,
    ) -> Result<Self> {
        let buffers = launch.buffers.iter().map(|&slot| buffer(slot)).collect::<Result<_>>()?;
        let args = SmallVec::from_slice(&launch.args);
        let (name, group) = (launch.kernel.name(), launch.kernel.group());
        let items = 0..launch.groups * group;
        Ok(Self { name, program, items, group, weight, args, buffers })
    }

    /// Calls `launch` with the grid of its work-items.
    pub fn with_grid<T>(&self, launch: impl FnOnce(Grid<'_>) -> T) -> T {
        let [first, items, group] = [[self.items.start], [self.items.len()], [self.group]];
        let first = (self.items.start > 0).then_some(&first[..]);
        launch(Grid { first, items: &items, group: Some(&group) })
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Handle> {
        self.buffers.iter()
    }

    /// Gives `kernel`, which is the program's and is locked, the launch's arguments.
    pub fn set_arguments(&self, kernel: &Handle) -> Result<()> {
        let name = self.name;
        program::set_value(kernel, 0, &self.args)
            .or_failed_to(format_args!("set argument 0 of `{name}`"))?;
        (1..).zip(&self.buffers).try_for_each(|(position, buffer)| {
            program::set_buffer(kernel, position, buffer)
                .or_failed_to(format_args!("set argument {position} of `{name}`"))
        })
    }
}
