//! A launch as the driver takes it.
//!
//! A parcel is made on one thread and may end on another. It holds its arguments inline, because
//! memory that changes threads makes the allocator take a lock on both.

use std::sync::Arc;

use smallvec::SmallVec;
use twinsor_core::Result;
use twinsor_core::op::Slot;
use twinsor_kernels::{Argument, Launch};

use crate::handle::{Handle, Status};
use crate::program::{self, Program};

/// A launch with all that it needs, which it keeps alive.
pub struct Parcel {
    pub name: &'static str,
    pub program: Arc<Program>,
    /// The work-items in all, and those of a group.
    pub items: usize,
    pub group: usize,
    /// For [`Queue::pace`](crate::queue::Queue::pace).
    pub weight: usize,
    arguments: SmallVec<[Passed; 10]>,
    values: SmallVec<[u8; 384]>,
}

enum Passed {
    Buffer(Handle),
    /// The next so many bytes of the values.
    Bytes(usize),
}

impl Parcel {
    /// `launch` of `program`, with the `buffer` that is in each slot.
    pub fn new(
        launch: &Launch,
        program: Arc<Program>,
        weight: usize,
        buffer: impl Fn(Slot) -> Result<Handle>,
    ) -> Result<Self> {
        let (mut arguments, mut values) = (SmallVec::new(), SmallVec::new());
        for argument in launch.arguments() {
            arguments.push(match argument {
                Argument::Buffer(slot) => Passed::Buffer(buffer(slot)?),
                Argument::Bytes(bytes) => {
                    values.extend_from_slice(bytes);
                    Passed::Bytes(bytes.len())
                }
            });
        }
        let (name, group) = (launch.kernel.name(), launch.kernel.group());
        Ok(Self { name, program, items: launch.groups * group, group, weight, arguments, values })
    }

    pub fn buffers(&self) -> impl Iterator<Item = &Handle> {
        self.arguments.iter().filter_map(|argument| match argument {
            Passed::Buffer(buffer) => Some(buffer),
            Passed::Bytes(_) => None,
        })
    }

    /// Gives `kernel`, which is the program's and is locked, the launch's arguments.
    pub fn set_arguments(&self, kernel: &Handle) -> Result<()> {
        let mut values = &self.values[..];
        (0..).zip(&self.arguments).try_for_each(|(position, argument)| {
            let status = match argument {
                Passed::Buffer(buffer) => program::set_buffer(kernel, position, buffer),
                Passed::Bytes(count) => {
                    let bytes;
                    (bytes, values) = values.split_at(*count);
                    program::set_value(kernel, position, bytes)
                }
            };
            status.or_failed_to(format_args!("set argument {position} of `{}`", self.name))
        })
    }
}
