//! Recording work in batches, and submitting them.
//!
//! A submission costs as much as many launches, so launches share a compute pass until their number
//! or their work is enough to keep the device busy. Only so many batches are in flight: a program
//! that never reads waits for the oldest, unless the host runs ahead.
//!
//! Invariant: once a batch is lost, the queue fails for good, since tensors count on its results.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use twinsor_core::device::Probe;
use twinsor_core::gate::{self, Gated};
use twinsor_core::{Error, Result, error, lock, wait};
use twinsor_shaders::Launch;
use wgpu::{BindGroup, BufferUsages, CommandEncoder, ComputePass, SubmissionIndex};

use crate::bindings::bind;
use crate::gpu::{Gpu, ensure_can_wait};
use crate::memory::create_buffer;
use crate::pipelines::{Pipeline, argument_layout};
use crate::timing::Page;

const BATCH_COMMANDS: usize = 64;
/// A batch is full once it has this share of the work that one launch may do. A GPU idles for about
/// 10 µs between submissions, so a batch has to take much longer than that.
const BATCH_SHARE: usize = 32;
const BATCHES_IN_FLIGHT: usize = 8;
/// The room for the bytes that a batch carries along: small uploads, and arguments.
const INLINE_BYTES: usize = 1 << 20;
/// The most bytes that a launch's arguments take, and what any device can align them to.
const ARGUMENT_BYTES: usize = 2048;
const ARGUMENT_ALIGNMENT: usize = 256;

pub struct Queue {
    pub gpu: Arc<Gpu>,
    state: Mutex<State>,
    /// Takes each batch's inline data just before the batch runs.
    inline_buffer: wgpu::Buffer,
    /// Shows part of `inline_buffer` as the arguments of a launch.
    arguments: BindGroup,
    runs_ahead: bool,
}

#[derive(Default)]
struct State {
    batch: Option<Batch>,
    inline_data: Vec<u8>,
    in_flight: VecDeque<SubmissionIndex>,
    failure: Option<Error>,
    /// Buffers to destroy once the open batch, which may use them, has been submitted.
    retired: Vec<wgpu::Buffer>,
    /// Where the next timed launch puts its timestamps.
    page: Option<Arc<Page>>,
}

struct Batch {
    // A pass ends when it is dropped, which has to come first.
    pass: Option<ComputePass<'static>>,
    encoder: CommandEncoder,
    commands: usize,
    work: usize,
}

impl Queue {
    /// The largest upload that [`write_small`](Self::write_small) takes.
    pub const SMALL_WRITE: usize = INLINE_BYTES / 4;

    pub fn new(gpu: Arc<Gpu>, runs_ahead: bool) -> Result<Self> {
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let inline_buffer =
            create_buffer(&gpu, INLINE_BYTES + Self::SMALL_WRITE + 2 * ARGUMENT_BYTES, usage)?;
        let layout = gpu.guarded("opening a queue", || argument_layout(&gpu.device))?;
        let arguments =
            bind(&gpu, &layout, [(&inline_buffer, 0..ARGUMENT_BYTES as u64)].into_iter())?;
        Ok(Self { gpu, state: Mutex::default(), inline_buffer, arguments, runs_ahead })
    }

    pub fn dispatch(
        self: &Arc<Self>,
        launch: &Launch,
        pipeline: &Pipeline,
        buffers: &BindGroup,
        probe: Option<&Probe>,
    ) -> Result<()> {
        let probe = probe.map(|probe| (probe, launch.shader.label()));
        self.compute(launch.work, &pipeline.has_run, probe, |pass, inline_data| {
            pass.set_pipeline(&pipeline.pipeline);
            pass.set_bind_group(0, buffers, &[]);
            let arguments = bytemuck::cast_slice(&launch.arguments);
            if pipeline.takes_immediates {
                pass.set_immediates(0, arguments);
            } else {
                pass.set_bind_group(
                    1,
                    &self.arguments,
                    &[append_inline(inline_data, arguments) as u32],
                );
            }
            pass.dispatch_workgroups(launch.grid[0], launch.grid[1], 1);
        })
    }

    /// Records the one launch that `dispatch` makes. With a probe, it is timed under that name.
    ///
    /// It fails either before it has recorded the launch, or because the queue or its device is lost.
    pub fn compute(
        self: &Arc<Self>,
        work: usize,
        has_run: &AtomicBool,
        probe: Option<(&Probe, String)>,
        dispatch: impl FnOnce(&mut ComputePass<'static>, &mut Vec<u8>),
    ) -> Result<()> {
        // A driver on the host compiles a shader as it first runs, on a thread of its own.
        let is_first = self.gpu.is_host && !has_run.load(Relaxed);
        let _loading = is_first.then(gate::loading).transpose()?;
        let mut state = self.state()?;
        let queries =
            probe.is_some().then(|| Page::take(&mut state.page, &self.gpu)).transpose()?;
        self.record_in(&mut state, work, |Batch { pass, encoder, .. }, inline_data| {
            let timestamp_writes =
                queries.as_ref().map(|(page, first)| wgpu::ComputePassTimestampWrites {
                    query_set: &page.queries,
                    beginning_of_pass_write_index: Some(*first),
                    end_of_pass_write_index: Some(first + 1),
                });
            // Only a whole pass can be timed.
            pass.take_if(|_| queries.is_some());
            let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
            dispatch(
                pass.get_or_insert_with(|| {
                    encoder.begin_compute_pass(&descriptor).forget_lifetime()
                }),
                inline_data,
            );
            pass.take_if(|_| queries.is_some());
        })?;
        drop(state);
        if let Some(((probe, name), (page, first))) = probe.zip(queries) {
            let (queue, page) = (Gated::from(self.clone()), Gated::from(page));
            probe.launched(&name, Box::new(move || page.times(&queue, first)));
        }
        if is_first {
            self.finish()?;
            has_run.store(true, Relaxed);
        }
        Ok(())
    }

    /// Makes later timed launches take a new page.
    pub fn close_page(&self) -> Result<()> {
        self.state()?.page = None;
        Ok(())
    }

    /// Records a command outside any pass.
    pub fn encode(&self, command: impl FnOnce(&mut CommandEncoder)) -> Result<()> {
        self.record(0, |batch, _| {
            batch.pass = None;
            command(&mut batch.encoder);
        })
    }

    /// Copies `bytes`, a multiple of 4, between buffers at the offsets beside them.
    pub fn copy(
        &self,
        from: (&wgpu::Buffer, usize),
        to: (&wgpu::Buffer, usize),
        bytes: usize,
    ) -> Result<()> {
        self.record(bytes, |batch, _| batch.copy(from, to, bytes))
    }

    /// Overwrites the start of `buffer`, without a submission of its own.
    pub fn write_small(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        self.record(bytes.len(), |batch, inline_data| {
            batch.copy(
                (&self.inline_buffer, append_inline(inline_data, bytes)),
                (buffer, 0),
                bytes.len().next_multiple_of(4),
            );
        })
    }

    /// Overwrites the start of `buffer` through wgpu's own staging, which never waits.
    pub fn write_directly(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        // The write comes before the next submission, and so would pass the open batch.
        self.submit()?;
        let (words, rest) = bytes.split_at(bytes.len() & !3);
        self.gpu.guarded("an upload", || {
            self.gpu.queue.write_buffer(buffer, 0, words);
            if !rest.is_empty() {
                let last = std::array::from_fn::<_, 4, _>(|at| *rest.get(at).unwrap_or(&0));
                self.gpu.queue.write_buffer(buffer, words.len() as u64, &last);
            }
        })
    }

    /// Frees a buffer that no later command uses. A browser would leave that to its garbage collector, which does
    /// not feel a GPU's memory run short.
    pub fn retire(&self, buffer: &wgpu::Buffer) {
        if wait::IS_BROWSER {
            let mut state = lock(&self.state);
            match state.batch {
                Some(_) => state.retired.push(buffer.clone()),
                None => buffer.destroy(),
            }
        }
    }

    /// Submits what has been recorded, and returns the latest submission.
    pub fn submit(&self) -> Result<Option<SubmissionIndex>> {
        let mut state = self.state()?;
        self.submit_batch(&mut state)?;
        Ok(state.in_flight.back().cloned())
    }

    /// Waits for all that has been recorded.
    pub fn finish(&self) -> Result<()> {
        ensure_can_wait()?;
        self.submit()?.map_or(Ok(()), |latest| self.gpu.wait(Some(latest)))
    }

    /// Makes the queue fail for good, with the error that is returned.
    pub fn fail(&self, cause: &Error) -> Error {
        lock(&self.state).fail(cause)
    }

    fn state(&self) -> Result<MutexGuard<'_, State>> {
        self.gpu.status()?;
        let state = lock(&self.state);
        state.failure.clone().map_or(Ok(state), Err)
    }

    /// Adds a command to the open batch. wgpu reports what is wrong with it at the submission.
    fn record(&self, work: usize, command: impl FnOnce(&mut Batch, &mut Vec<u8>)) -> Result<()> {
        self.record_in(&mut *self.state()?, work, command)
    }

    fn record_in(
        &self,
        state: &mut State,
        work: usize,
        command: impl FnOnce(&mut Batch, &mut Vec<u8>),
    ) -> Result<()> {
        let batch = match &mut state.batch {
            Some(batch) => batch,
            none => {
                let begin = || self.gpu.device.create_command_encoder(&Default::default());
                let encoder = self.gpu.guarded("beginning a batch", begin)?;
                none.insert(Batch { pass: None, encoder, commands: 0, work: 0 })
            }
        };
        command(batch, &mut state.inline_data);
        batch.commands += 1;
        batch.work = batch.work.saturating_add(work);
        let full = batch.commands >= BATCH_COMMANDS
            || batch.work >= self.gpu.target.launch_work / BATCH_SHARE
            || state.inline_data.len() >= INLINE_BYTES;
        if full { self.submit_batch(state) } else { Ok(()) }
    }

    fn submit_batch(&self, state: &mut State) -> Result<()> {
        let Some(Batch { pass, encoder, .. }) = state.batch.take() else { return Ok(()) };
        let submitted = self.gpu.guarded("submitting work", || {
            drop(pass);
            if !state.inline_data.is_empty() {
                self.gpu.queue.write_buffer(&self.inline_buffer, 0, &state.inline_data);
            }
            self.gpu.queue.submit([encoder.finish()])
        });
        state.inline_data.clear();
        match submitted {
            Ok(submission) => state.in_flight.extend(submission),
            Err(cause) => return Err(state.fail(&cause)),
        }
        state.retired.drain(..).for_each(|buffer| buffer.destroy());
        if state.in_flight.len() > BATCHES_IN_FLIGHT {
            let oldest = state.in_flight.pop_front();
            if !self.runs_ahead && wait::may_block() {
                self.gpu.wait(oldest)?;
            }
        }
        Ok(())
    }
}

impl State {
    fn fail(&mut self, cause: &Error) -> Error {
        let lost = || error!(Driver, "queued work was lost: {}", cause.details().message());
        self.failure.get_or_insert_with(lost).clone()
    }
}

impl Batch {
    fn copy(&mut self, from: (&wgpu::Buffer, usize), to: (&wgpu::Buffer, usize), bytes: usize) {
        self.pass = None;
        self.encoder.copy_buffer_to_buffer(from.0, from.1 as u64, to.0, to.1 as u64, bytes as u64);
    }
}

/// Appends `bytes` to `inline_data`, and returns where they start.
fn append_inline(inline_data: &mut Vec<u8>, bytes: &[u8]) -> usize {
    let start = inline_data.len();
    inline_data.extend_from_slice(bytes);
    inline_data.resize(inline_data.len().next_multiple_of(ARGUMENT_ALIGNMENT), 0);
    start
}
