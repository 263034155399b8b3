//! A backend that plans each op and runs nothing.

use std::sync::mpsc::Sender;

use twinsor_core::backend::{Backend, Buffer, Call, Memory, Outcome};
use twinsor_core::device::DeviceInfo;
use twinsor_core::{DType, Result, error};
use twinsor_kernels::{Kernel, Plan, Traits, planned_ops};

pub struct Recorder {
    info: DeviceInfo,
    traits: Traits,
    kernels: Sender<Kernel>,
}

impl Recorder {
    /// It sends the kernel of each launch to `kernels`.
    pub fn new(traits: Traits, kernels: Sender<Kernel>) -> Self {
        let mut info = DeviceInfo::default();
        (info.dtypes, info.largest_buffer) = (DType::ALL.to_vec(), traits.largest_buffer as u64);
        Self { info, traits, kernels }
    }

    fn traits(&self) -> Traits {
        self.traits
    }

    fn run<T>(&self, add: fn(&mut Plan, &T), op: &T, _: &Call<'_>) -> Result<Outcome> {
        let mut plan = Plan::new(self.traits);
        add(&mut plan, op);
        let outcome = if plan.launches.is_empty() { Outcome::Declined } else { Outcome::Enqueued };
        for launch in plan.launches {
            self.kernels.send(launch.kernel).map_err(|cause| error!(Device, "{cause}"))?;
        }
        Ok(outcome)
    }
}

impl Backend for Recorder {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_operands(&self) -> usize {
        10
    }
}

impl Memory for Recorder {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::new((), bytes))
    }

    fn write(&self, _: &Buffer, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, _: &Buffer, _: usize, _: &mut [u8]) -> Result<()> {
        Err(error!(Unsupported, "a recorder has no values"))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

planned_ops!(for Recorder);
