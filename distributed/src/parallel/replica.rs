//! One rank's copy of a model, and what keeps it equal to the others.

use std::collections::{HashMap, HashSet};

use twinsor::interop::{Cell, cells};
use twinsor::nn::{Module, Shared};
use twinsor::{DType, Device, Generator, Param, Tensor};

use super::buckets::{Layout, Packer};
use crate::call::Call;
use crate::collectives::broadcast;
use crate::description::{Description, form};
use crate::error::{Error, Result};

/// Of the weights and buffers that are broadcast together.
const BUCKET_BYTES: usize = 16 << 20;

/// A model's cells. One that is tied stands once, under its first name.
#[derive(Debug, Default)]
pub struct Replica {
    pub parameters: Vec<(String, Param)>,
    /// Each with its version when the ranks last had the same value.
    buffers: Vec<(String, Param, u64)>,
    generators: Vec<Shared<Generator>>,
}

/// What a step has done to a replica beside its gradients, as numbers of which the ranks take the greatest.
pub struct Changes {
    /// For each buffer, 1 if it was written.
    pub written: Vec<i64>,
    /// Each generator's offset. That of a rank which had no samples lags.
    pub offsets: Vec<i64>,
}

impl Replica {
    /// This rank's replica, once the ranks have found their models alike, and all have rank 0's values.
    pub fn new(call: &Call<'_>, model: &(impl Module + ?Sized)) -> Result<Self> {
        let cells = cells(model);
        call.agree(describe(&cells), 0)?;
        let (mut replica, mut seen) = (Self::default(), HashSet::new());
        for (name, cell) in cells {
            match cell {
                Cell::Parameter(param) if seen.insert(param.clone()) => {
                    replica.parameters.push((name, param))
                }
                Cell::Buffer(param) if seen.insert(param.clone()) => {
                    replica.buffers.push((name, param, 0))
                }
                Cell::Generator(generator) => replica.generators.push(generator),
                _ => {}
            }
        }
        call.ready(replica.device(call))?;
        let plain = replica.cells().map(|(_, cell)| cell).filter(|cell| cell.quantized().is_none());
        share(call, &Vec::from_iter(plain), 0)?;
        replica.note_versions();

        let place = |it: &Shared<Generator>| it.with(|it| [it.seed(), it.offset()]);
        let mut places = Vec::from_iter(replica.generators.iter().map(place));
        call.broadcast(places.as_flattened_mut(), 0);
        for (generator, [seed, offset]) in replica.generators.iter().zip(places) {
            generator.with(|it| *it = Generator::resume(seed, offset));
        }
        Ok(replica)
    }

    /// The one device that the model is on.
    pub fn device(&self, call: &Call<'_>) -> Result<Device> {
        let refuse = |message: String| Err(Error::Argument(call.site.says(message)));
        let Some((first, device)) = self.parameters.first().map(|(name, it)| (name, it.device()))
        else {
            return refuse("the model has no parameters".into());
        };
        match self.cells().find(|(_, cell)| cell.device() != device) {
            Some((name, cell)) => refuse(format!(
                "a replica has one device, but `{first}` is on {device} and `{name}` on {}",
                cell.device()
            )),
            None => Ok(device),
        }
    }

    /// What must be the same on all ranks for a step. Parameters may have been frozen or converted since the last.
    pub fn describe_step(&self) -> Description {
        self.cells().fold(Description::default(), |all, (name, cell)| {
            let role = if is_trained(cell) { "trained" } else { "untrained" };
            all.with(
                format_args!("`{name}`"),
                format_args!("{role} {}", form(cell.dtype(), &cell.shape())),
            )
        })
    }

    pub fn changes(&self) -> Changes {
        Changes {
            written: self
                .buffers
                .iter()
                .map(|(_, buffer, version)| i64::from(buffer.version() != *version))
                .collect(),
            offsets: self.generators.iter().map(|it| it.with(|it| it.offset() as i64)).collect(),
        }
    }

    /// Takes the `changes` of all ranks. A buffer that any has written gets the value that it has on `root`.
    pub fn catch_up(&mut self, call: &Call<'_>, changes: &Changes, root: usize) -> Result<()> {
        for (generator, &offset) in self.generators.iter().zip(&changes.offsets) {
            generator.with(|it| *it = Generator::resume(it.seed(), offset as u64));
        }
        let written =
            self.buffers.iter().zip(&changes.written).filter(|(_, is_written)| **is_written != 0);
        share(call, &Vec::from_iter(written.map(|((_, buffer, _), _)| buffer)), root)?;
        self.note_versions();
        Ok(())
    }

    fn cells(&self) -> impl Iterator<Item = (&String, &Param)> {
        let parameters = self.parameters.iter().map(|(name, param)| (name, param));
        parameters.chain(self.buffers.iter().map(|(name, buffer, _)| (name, buffer)))
    }

    fn note_versions(&mut self) {
        self.buffers.iter_mut().for_each(|(_, buffer, version)| *version = buffer.version());
    }
}

/// Whether a backward pass can give `param` a gradient.
pub fn is_trained(param: &Param) -> bool {
    param.is_trainable() && param.dtype().is_float()
}

fn describe(cells: &[(String, Cell)]) -> Result<Description> {
    let (mut description, mut first_names) = (Description::default(), HashMap::new());
    for (name, cell) in cells {
        let (kind, param) = match cell {
            Cell::Parameter(param) => ("", param),
            Cell::Buffer(param) => ("a buffer of ", param),
            _ => {
                description =
                    description.with(format_args!("the generator of `{name}`"), "present");
                continue;
            }
        };
        let value = match (first_names.get(param), param.quantized()) {
            (Some(first), _) => format!("tied to `{first}`"),
            (None, None) => format!("{kind}{}", form(param.dtype(), &param.shape())),
            // Packed weights are not sent. They are frozen, and each rank has loaded its own.
            (None, Some(weights)) => {
                let bits = weights.dequantize(DType::F32)?.view_dtype(DType::U32)?;
                let checksum: u32 = bits.sum(..)?.to_scalar()?;
                format!(
                    "{} {:?} with the checksum {checksum:08x}",
                    weights.format(),
                    weights.shape()
                )
            }
        };
        first_names.entry(param).or_insert(name);
        description = description.with(format_args!("`{name}`"), value);
    }
    Ok(description)
}

/// Gives `cells`, which are on one device, the values that they have on `root`.
fn share(call: &Call<'_>, cells: &[&Param], root: usize) -> Result<()> {
    let Some(device) = cells.first().filter(|_| call.link.size > 1).map(|cell| cell.device())
    else {
        return Ok(());
    };
    let is_root = call.link.rank == root;
    let layout =
        Layout::new(cells.iter().map(|cell| (cell.dtype(), cell.shape())).collect(), BUCKET_BYTES);
    let (mut packer, mut buckets) = (Packer::new(&layout), Vec::new());
    // Only the root reads its cells, so the others never compute their initial weights.
    let mut own = cells.iter().enumerate().filter(|_| is_root);
    call.ready(own.try_for_each(|(at, cell)| Ok(packer.put(at, &cell.get().detach())?)))?;
    for (dtype, len) in layout.bucket_forms() {
        let own = packer
            .pack()
            .and_then(|own| own.map_or_else(|| Tensor::zeros(len, dtype, &device), Ok));
        let bucket = broadcast(call, &call.ready(own.map_err(Into::into))?, root)?;
        buckets.extend((!is_root).then_some(bucket));
    }
    if is_root {
        return call.ready(Ok(()));
    }
    let stored = layout.unpack(buckets, &device).and_then(|views| {
        // A view would keep its whole bucket alive, and could not be updated in place.
        let values = views.into_iter().map(|view| Tensor::stack(&[view], 0)?.squeeze(0));
        let values = values.collect::<twinsor::Result<Vec<_>>>()?;
        Param::set_all(&Vec::from_iter(cells.iter().copied().zip(&values)))
    });
    call.ready(stored.map_err(Into::into))
}
