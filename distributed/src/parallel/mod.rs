//! Data-parallel training: each rank has a replica of the model and a part of each batch.
//!
//! Invariant: between steps, all replicas have the same parameters, buffers and generators. They start so, each step
//! gives all of them the same gradients, and what else a step changes is exchanged at its end.

mod buckets;
mod pass;
mod pipeline;
mod replica;
mod step;

use twinsor::nn::Module;
use twinsor::{DType, Gradients, Param, Tensor};

use self::buckets::{Layout, Packer};
use self::pass::Pass;
use self::replica::{Replica, is_trained};
pub use self::step::Step;
use self::step::Unreported;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::{ReduceOp, World};

const DEFAULT_BUCKET_BYTES: usize = 16 << 20;
/// MPI counts in an i32.
const MOST_BUCKET_BYTES: usize = 1 << 30;

/// What a forward pass gives: the mean loss of its samples, or any error.
pub type Loss = std::result::Result<Tensor, Box<dyn std::error::Error>>;

/// Trains a model on all ranks as one process would on their batches joined.
///
/// ```
/// # use twinsor::nn::{Init, Layer, Linear, Module};
/// # use twinsor::optim::{Optimizer, Sgd};
/// # use twinsor::{DType, Tensor};
/// # use twinsor_distributed::{DataParallel, World};
/// let world = World::init()?;
/// let model = Linear::new(4, 1, &Init::new(DType::F32, world.device(), 0))?;
/// let mut parallel = DataParallel::new(&world, &model)?;
/// let mut optimizer = Optimizer::new(model.parameters(), Sgd::new(0.1))?;
/// model.train();
///
/// let x = Tensor::ones([world.shard().range(10).len(), 4], DType::F32, world.device())?;
/// let step = parallel.backward(x.size(0)?, || Ok(model.forward(&x)?.square().mean(..)?))?;
/// optimizer.step(&step.gradients)?;
/// assert!(model.forward(&x)?.square().mean(..)?.to_scalar::<f32>()? < step.loss()?);
/// # Ok::<(), twinsor_distributed::Error>(())
/// ```
#[doc(alias = "DistributedDataParallel", alias = "DDP")]
#[derive(Debug)]
#[must_use]
pub struct DataParallel<'a> {
    world: &'a World,
    replica: Replica,
    bucket_bytes: usize,
    overlaps: bool,
    ignores_other_leaves: bool,
    unreported: Unreported,
}

impl<'a> DataParallel<'a> {
    /// Gives `model` the parameters, buffers and dropout seeds that it has on rank 0. Several models go in as a tuple.
    /// This is collective.
    ///
    /// # Errors
    /// If the ranks' models differ in a name, a shape, a dtype, a tie or quantized weights: the error names the
    /// parameter. Also if the model has no parameters, or is on several devices.
    #[track_caller]
    pub fn new(world: &'a World, model: &(impl Module + ?Sized)) -> Result<Self> {
        Ok(Self {
            world,
            replica: Replica::new(&world.enter("DataParallel::new")?, model)?,
            bucket_bytes: DEFAULT_BUCKET_BYTES,
            overlaps: true,
            ignores_other_leaves: false,
            unreported: Unreported::default(),
        })
    }

    /// Sets how many bytes of gradients are sent together: from 1 to 2³⁰, and 16 MiB by default.
    #[doc(alias = "bucket_cap_mb")]
    pub fn bucket_bytes(self, bucket_bytes: usize) -> Self {
        Self { bucket_bytes, ..self }
    }

    /// Whether buckets leave while the backward pass goes on, as they do by default. It changes no result.
    pub fn overlap(self, overlaps: bool) -> Self {
        Self { overlaps, ..self }
    }

    /// Whether the loss may depend on leaves outside the model, such as a critic's parameters, whose gradients are then
    /// dropped. By default that is an error.
    pub fn ignore_other_leaves(self, ignores_other_leaves: bool) -> Self {
        Self { ignores_other_leaves, ..self }
    }

    /// The gradients of the mean loss over all ranks' samples. This is collective.
    ///
    /// `forward` gives the mean loss of this rank's `samples`: rows, tokens, or whatever that mean is over. With none,
    /// it is not called. Within it, every generator draws numbers of this rank's own.
    ///
    /// A parameter that no rank's loss depends on has no gradient. A buffer that the pass writes, such as batch norm's
    /// running mean, gets the value that it has on the first rank with samples.
    ///
    /// # Errors
    /// If `forward` or the backward pass fails on any rank, no rank has samples, or they differ in what they train.
    /// Also after ten bad batches whose [loss](Step::loss) no rank has read.
    #[track_caller]
    pub fn backward(&mut self, samples: usize, mut forward: impl FnMut() -> Loss) -> Result<Step> {
        self.step(&self.world.enter("DataParallel::backward")?, &[samples], &mut |_| forward())
    }

    /// [`backward`](Self::backward) for a share that is run in micro-batches, of so many `samples` each. `forward`
    /// is given the number of one. Only the sum of their gradients is sent, and ranks may differ in how many they have.
    ///
    /// # Errors
    /// As for [`backward`](Self::backward).
    #[doc(alias = "no_sync", alias = "accumulate")]
    #[track_caller]
    pub fn backward_in_parts(
        &mut self,
        samples: &[usize],
        mut forward: impl FnMut(usize) -> Loss,
    ) -> Result<Step> {
        self.step(&self.world.enter("DataParallel::backward_in_parts")?, samples, &mut forward)
    }

    fn step(
        &mut self,
        call: &Call<'_>,
        samples: &[usize],
        forward: &mut dyn FnMut(usize) -> Loss,
    ) -> Result<Step> {
        let refuse = |message: &str| Error::Argument(call.site.says(message));
        let device = self.replica.device(call);
        let description = match self.bucket_bytes {
            bytes @ 1..=MOST_BUCKET_BYTES => {
                Ok(self.replica.describe_step().with("`bucket_bytes`", bytes))
            }
            bytes => {
                Err(refuse(&format!("a bucket has 1 to {MOST_BUCKET_BYTES} bytes, not {bytes}")))
            }
        };
        let own = samples.iter().fold(0, |sum, &it| it.saturating_add(sum));
        let shares = call.agree(device.clone().and(description), own)?;
        let root = shares
            .iter()
            .position(|&share| share > 0)
            .ok_or_else(|| refuse("no rank has any samples"))?;

        // A backward pass tends to reach parameters in the reverse of their order.
        let params = self.replica.parameters.iter().rev().map(|(_, param)| param);
        let params = Vec::from_iter(params.filter(|param| is_trained(param)).cloned());
        let pass = Pass {
            call,
            device: &device?,
            params: &params,
            samples,
            total: shares.iter().map(|&share| share as f64).sum(),
            ignores_other_leaves: self.ignores_other_leaves,
        };
        let mut is_used = vec![0; params.len()];
        let means = match self.means(&pass, forward, &mut is_used) {
            Err(error @ Error::BadBatch(_)) => Err(error),
            means => Ok(means?),
        };

        let mut changes = self.replica.changes();
        let mut has_reported = vec![i64::from(self.unreported.take_report())];
        take_greatest(
            call,
            [&mut is_used, &mut changes.written, &mut changes.offsets, &mut has_reported],
        );
        self.replica.catch_up(call, &changes, root)?;
        self.unreported.note(has_reported[0] != 0, means.as_ref().err())?;

        let gradients =
            call.ready(gradients(&params, means.as_deref().ok(), &is_used).map_err(Into::into))?;
        let loss = means.map(|mut means| means.swap_remove(params.len()));
        Ok(Step { gradients, loss, is_reported: self.unreported.is_reported.clone() })
    }

    /// The sum over the ranks of all that `pass` delivers.
    fn means(
        &self,
        pass: &Pass<'_>,
        forward: &mut dyn FnMut(usize) -> Loss,
        is_used: &mut [i64],
    ) -> Result<Vec<Tensor>> {
        let Pass { call, device, .. } = *pass;
        if call.link.size == 1 {
            let mut means = vec![None; pass.params.len() + 1];
            pass.run(forward, is_used, &mut |position, mean| {
                if position == pass.params.len() {
                    // This fails if an earlier part of the batch is known to be bad. It waits for nothing.
                    mean.realize()?;
                }
                means[position] = Some(mean);
                Ok(())
            })?;
            return Ok(means.into_iter().flatten().collect());
        }
        let layout = Layout::new(pass.forms(), self.bucket_bytes);
        let sums = pipeline::all_reduce(call, device, layout.bucket_forms().len(), |send| {
            let mut send_ready = |packer: &mut Packer<'_>| {
                while let Some(bucket) = packer.pack()? {
                    send(&bucket)?;
                }
                Ok(())
            };
            let mut packer = Packer::new(&layout);
            pass.run(forward, is_used, &mut |position, tensor| {
                packer.put(position, &tensor)?;
                if self.overlaps { send_ready(&mut packer) } else { Ok(()) }
            })?;
            send_ready(&mut packer).map_err(pipeline::as_bad_batch)
        })?;
        call.ready(layout.unpack(sums, device).map_err(Into::into))
    }
}

/// Replaces each number with the greatest that any rank has in its place.
fn take_greatest<const N: usize>(call: &Call<'_>, lists: [&mut Vec<i64>; N]) {
    let own = Vec::from_iter(lists.iter().flat_map(|list| list.iter().copied()));
    let mut greatest = own.clone();
    call.all_reduce(&own, &mut greatest, ReduceOp::Max);
    lists.into_iter().flatten().zip(greatest).for_each(|(number, greatest)| *number = greatest);
}

/// The `means` of the parameters that are used. A bad batch has none, and NaNs make every optimiser skip it alike.
fn gradients(
    params: &[Param],
    means: Option<&[Tensor]>,
    is_used: &[i64],
) -> twinsor::Result<Gradients> {
    let mut gradients = Gradients::default();
    for (position, param) in params.iter().enumerate() {
        let dtype = if param.dtype() == DType::F16 { DType::F32 } else { param.dtype() };
        let gradient = match means {
            Some(_) if is_used[position] == 0 => continue,
            Some(means) => means[position].to_dtype(dtype),
            None => Tensor::full(&param.shape()[..], f64::NAN, dtype, &param.device())?,
        };
        gradients.insert(param, gradient)?;
    }
    Ok(gradients)
}
