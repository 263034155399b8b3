//! [`Param`]: the one kind of tensor memory that is shared.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::mem::take;
use std::sync::{Arc, Mutex};

use twinsor_core::raw::Replacement;
use twinsor_core::{Site, bail, ensure, lock};

use super::gradients::check_alike;
use super::{Node, Update, is_replaying, taped};
use crate::deep_copy::clone_cell;
use crate::stable_sort::StableSort;
use crate::{DType, Device, QuantizedMatrix, Result, Tensor};

/// A cell that holds a tensor: a weight, or a running statistic.
///
/// A clone is the same cell, so that is how weights are tied, and equality is identity. A new one
/// records no gradients until it is [set to train](Self::set_trainable), or its module is.
///
/// No index out of range ever reaches a cell. A value that depends on indices that the device has
/// yet to check is waited for, and refused if one is bad. Optimisers and batch norm do not wait.
///
/// ```
/// # use twinsor::{Device, Param, Tensor};
/// let weight = Param::new(Tensor::new([3.0f32], &Device::cpu())?)?;
/// weight.set_trainable(true);
/// let gradients = weight.get().square().backward()?;
/// weight.set(&(weight.get() - gradients.get(&weight).unwrap() * 0.25))?;
/// assert_eq!(weight.get().to_scalar::<f32>()?, 1.5);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "Parameter")]
pub struct Param {
    cell: Arc<Mutex<State>>,
    /// What the module that listed this handle calls the cell.
    name: Option<Arc<str>>,
}

#[derive(Clone)]
struct State {
    /// Not tracked. Beside quantized weights it only has their shape, dtype and device, and no memory.
    value: Tensor,
    quantized: Option<QuantizedMatrix>,
    leaf: Arc<Node>,
    status: Status,
    version: u64,
}

impl State {
    /// Every write but that of an [`Update`] goes through here, so that the version tells of it.
    fn store(&mut self, value: &Tensor) {
        (self.value, self.quantized) = (value.detach(), None);
        self.version += 1;
    }

    /// Quantized weights cannot record. Thawed, they are idle, and an optimiser says so.
    fn recording(&self) -> Status {
        if self.quantized.is_some() { Status::Idle } else { Status::Recording }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    /// New, or in a module in eval mode.
    Idle,
    Recording,
    /// Left alone by a module's `train` and `eval`.
    Frozen,
}

impl Param {
    /// A cell with `value`. A pending one is not computed before the first [`get`](Self::get), so
    /// initial weights that a checkpoint replaces cost nothing.
    ///
    /// # Errors
    /// If `value` has failed.
    #[track_caller]
    pub fn new(value: Tensor) -> Result<Self> {
        let _call = value.enter("Param::new")?;
        value.raw().verify()?;
        let leaf = Node::leaf(&value, None);
        let state = State {
            value: value.detach(),
            quantized: None,
            leaf,
            status: Status::Idle,
            version: 0,
        };
        Ok(Self { cell: Arc::new(Mutex::new(state)), name: None })
    }

    /// The value, which later writes to the cell do not change. It is tracked if the cell is set to
    /// train, and it fails if it cannot be computed. Quantized weights are dequantized anew each time.
    #[track_caller]
    pub fn get(&self) -> Tensor {
        let _call = Site::enter("Param::get");
        taped(self.address(), || self.value())
    }

    fn value(&self) -> Tensor {
        let state = lock(&self.cell);
        state.value.elementwise("Param::get", || {
            if let Some(weights) = &state.quantized {
                return weights.dequantize(state.value.dtype());
            }
            let value = Tensor::from_raw(state.value.raw().realized()?);
            let is_tracked = state.status == Status::Recording && value.dtype().is_float();
            Ok(if is_tracked { value.at(state.leaf.clone()) } else { value })
        })
    }

    /// Computes `value` and stores it. No gradient flows through that.
    ///
    /// # Errors
    /// If `value` has another shape, dtype or device, or cannot be computed. Then nothing has changed.
    #[track_caller]
    pub fn set(&self, value: &Tensor) -> Result<()> {
        let _call = Site::enter("Param::set");
        Self::set_all(&[(self, value)])
    }

    /// [`set`](Self::set) for several cells. Neighbours of one shape share a launch.
    ///
    /// # Errors
    /// As for [`set`](Self::set). Then no cell has changed.
    #[track_caller]
    pub fn set_all(values: &[(&Self, &Tensor)]) -> Result<()> {
        let _call = Site::enter("Param::set_all");
        if is_replaying() {
            return Ok(());
        }
        for (param, value) in values {
            value.raw().status()?;
            check_alike(&param.leaf(), value)?;
        }
        Tensor::realize_all(&values.iter().map(|&(_, value)| value).collect::<Vec<_>>())?;
        values.iter().try_for_each(|(_, value)| value.raw().verify())?;
        for (param, value) in values {
            lock(&param.cell).store(value);
        }
        Ok(())
    }

    /// Stores the values of `updates` without a wait: in place, unless something else still shows the old
    /// ones. Small updates share launches.
    ///
    /// # Errors
    /// If a cell stands twice, or the device fails. The updates that are [done](Update::is_done) by then stay so.
    pub(crate) fn apply(updates: &mut [Update]) -> Result<()> {
        // No thread may take a value between the finding that nothing shows it and the write. All lock the
        // cells in one order.
        let cells: Vec<_> = updates.iter().flat_map(|update| update.cells.clone()).collect();
        let mut by_address: Vec<_> = cells.iter().enumerate().collect();
        by_address.stable_sort_by_key(|(_, param)| Arc::as_ptr(&param.cell));
        if let Some(pair) = by_address.windows(2).find(|pair| pair[0].1 == pair[1].1) {
            bail!(Argument, "{:?} would get two new values at once", pair[0].1);
        }
        let mut states: Vec<_> = by_address.iter().map(|(at, it)| (*at, lock(&it.cell))).collect();
        states.stable_sort_by_key(|(position, _)| *position);

        let mut targets = states.iter_mut().map(|(_, state)| state.value.raw_mut());
        let mut replacements = Vec::with_capacity(updates.len());
        for Update { cells, values, .. } in updates.iter_mut() {
            replacements.push(Replacement::new(targets.by_ref().take(cells.len()), take(values)));
        }
        let outcome = Replacement::run_all(&mut replacements);
        for (update, replacement) in updates.iter_mut().zip(replacements) {
            update.is_done = replacement.is_done();
        }
        let changed = updates.iter().flat_map(|it| it.cells.iter().map(|_| it.is_done));
        states.iter_mut().zip(changed).for_each(|((_, state), it)| state.version += u64::from(it));
        outcome
    }

    /// Stores a value of any shape, dtype and device, as [`new`](Self::new) does. Gradients that were
    /// found before no longer belong to the cell.
    ///
    /// # Errors
    /// If `value` has failed. Then nothing has changed.
    #[track_caller]
    pub fn replace(&self, value: &Tensor) -> Result<()> {
        let _call = value.enter("Param::replace")?;
        if is_replaying() {
            return Ok(());
        }
        value.raw().verify()?;
        let mut state = lock(&self.cell);
        state.leaf = Node::leaf(value, Some(&state.leaf));
        state.store(value);
        Ok(())
    }

    /// Stores quantized `weights`, which stand for floats of `dtype`, and freezes the cell.
    ///
    /// A `Linear` or an `Embedding` uses them as they are packed, and a module moves and converts them so. All else
    /// sees the tensor that [`get`](Self::get) gives, and storing a tensor makes the cell a plain one again.
    ///
    /// # Errors
    /// If `dtype` is no float, or the device lacks it. Then nothing has changed.
    ///
    /// ```
    /// # use twinsor::nn::{Init, Layer, Linear};
    /// # use twinsor::{BlockFormat, DType, Device, QuantizedMatrix, Tensor};
    /// let device = Device::cpu();
    /// let layer = Linear::new(64, 8, &Init::new(DType::F32, &device, 0))?;
    /// let weights = QuantizedMatrix::quantize(&layer.weight.get(), BlockFormat::Q8_0, &device)?;
    /// layer.weight.replace_quantized(&weights, DType::F32)?;
    /// assert_eq!(layer.forward(&Tensor::ones([64], DType::F32, &device)?)?.shape(), [8]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn replace_quantized(&self, weights: &QuantizedMatrix, dtype: DType) -> Result<()> {
        let _call = Site::enter("Param::replace_quantized");
        ensure!(dtype.is_float(), DType, "weights stand for floats, not for {dtype}");
        weights.verify()?;
        let form = Tensor::zeros([], dtype, weights.device())?.broadcast_to(weights.shape())?;
        let mut state = lock(&self.cell);
        state.leaf = Node::leaf(&form, Some(&state.leaf));
        state.store(&form);
        (state.quantized, state.status) = (Some(weights.clone()), Status::Frozen);
        Ok(())
    }

    /// The weights, if they are quantized.
    pub fn quantized(&self) -> Option<QuantizedMatrix> {
        taped(self.address(), || lock(&self.cell).quantized.clone())
    }

    /// With `true`, what is computed from the value records gradients from now on, if it holds
    /// floats that are not quantized. With `false`, the cell is *frozen*: it records nothing, whatever mode its module is
    /// put in, until it is set to train again here.
    #[doc(alias = "requires_grad_", alias = "freeze")]
    pub fn set_trainable(&self, is_trainable: bool) {
        let mut state = lock(&self.cell);
        state.status = if is_trainable { state.recording() } else { Status::Frozen };
    }

    /// Whether the cell is set to train, and so records gradients now.
    pub fn is_trainable(&self) -> bool {
        lock(&self.cell).status == Status::Recording
    }

    /// Whether [`set_trainable`](Self::set_trainable) has frozen the cell.
    pub fn is_frozen(&self) -> bool {
        lock(&self.cell).status == Status::Frozen
    }

    /// Follows a module into training mode or out of it, unless the cell is frozen.
    pub(crate) fn set_mode(&self, training: bool) {
        let mut state = lock(&self.cell);
        if state.status != Status::Frozen {
            state.status = if training { state.recording() } else { Status::Idle };
        }
    }

    /// This cell, frozen or recording as `other` is.
    pub(crate) fn with_status_of(self, other: &Self) -> Self {
        let status = lock(&other.cell).status;
        lock(&self.cell).status = status;
        self
    }

    /// The same cell, which errors call `name`.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// A number that changes whenever the cell is written to, so that what was computed from its
    /// value can be kept until then.
    pub fn version(&self) -> u64 {
        lock(&self.cell).version
    }

    /// The value's shape. Unlike [`get`](Self::get), this computes nothing.
    pub fn shape(&self) -> Vec<usize> {
        self.leaf().shape.to_vec()
    }

    /// The value's dtype.
    pub fn dtype(&self) -> DType {
        self.leaf().dtype
    }

    /// The value's device.
    pub fn device(&self) -> Device {
        self.leaf().device.clone()
    }

    pub(crate) fn address(&self) -> u64 {
        Arc::as_ptr(&self.cell).addr() as u64
    }

    pub(super) fn leaf(&self) -> Arc<Node> {
        lock(&self.cell).leaf.clone()
    }
}

impl Clone for Param {
    fn clone(&self) -> Self {
        let copy = |cell: &Mutex<State>| {
            let state = lock(cell).clone();
            Mutex::new(State { leaf: Node::leaf(&state.value, None), ..state })
        };
        Self { cell: clone_cell(&self.cell, copy), name: self.name.clone() }
    }
}

impl PartialEq for Param {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cell, &other.cell)
    }
}

impl Eq for Param {}

impl Hash for Param {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.cell).hash(hasher);
    }
}

impl fmt::Debug for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Node { shape, dtype, device, .. } = &*self.leaf();
        let name = self.name.as_ref().map_or_else(String::new, |name| format!("`{name}`: "));
        let status = match lock(&self.cell).status {
            Status::Idle => "",
            Status::Recording => ", trainable",
            Status::Frozen => ", frozen",
        };
        let format = self.quantized().map_or_else(String::new, |it| format!("{} as ", it.format()));
        write!(f, "Param({name}{format}{dtype} {shape:?} on {device}{status})")
    }
}
