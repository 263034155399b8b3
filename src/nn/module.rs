//! The traits of a network.

use std::collections::{BTreeMap, HashSet};
#[cfg(feature = "io")]
use std::path::Path;

use twinsor_core::{Site, bail, ensure};

use super::parts::{Part, Submodule, Visitor, parts_of, within};
use super::state::{self, LoadOptions, Unmatched};
use super::summary::{Summary, can_learn};
use super::{Init, Linear, LoraOptions, lora};
use crate::deep_copy::deep_copy;
#[cfg(feature = "io")]
use crate::io::{TensorFile, save_safetensors};
use crate::{DType, Device, Gradients, Param, Result, Tensor};

/// Something with named parameters. [`module!`](super::module!) implements it for a struct.
///
/// A [`Param`] is a module, and so is an `Option`, a `Vec`, an array or a tuple of modules. Items are
/// named by their position, as in PyTorch's `ModuleList` and `Sequential`; `()` holds the place of a
/// layer without parameters. A parameter that stands twice is *tied*: it has both names, and is
/// listed, converted and updated once.
///
/// A new module is in eval mode, and records no gradients until [`train`](Self::train) is called.
pub trait Module {
    /// Shows `visitor` each field that holds parameters, buffers or a mode.
    /// [`module!`](super::module!) writes this for a struct, and an enum does so by hand:
    ///
    /// ```
    /// # use twinsor::nn::{LayerNorm, Module, RmsNorm, Visitor};
    /// enum Norm {
    ///     Layer(LayerNorm),
    ///     Rms(RmsNorm),
    /// }
    ///
    /// impl Module for Norm {
    ///     fn visit(&self, visitor: &mut Visitor) {
    ///         match self {
    ///             Self::Layer(norm) => visitor.part("layer", norm),
    ///             Self::Rms(norm) => visitor.part("rms", norm),
    ///         };
    ///     }
    /// }
    /// ```
    fn visit(&self, visitor: &mut Visitor);

    /// Each parameter once, under its first name, in the order of the fields. Buffers are left out.
    fn named_parameters(&self) -> Vec<(String, Param)> {
        let mut seen = HashSet::new();
        let parameters = parts_of(self).into_iter().filter_map(|(name, part)| match part {
            Part::Parameter(param) if seen.insert(param.clone()) => {
                let param = param.named(&name);
                Some((name, param))
            }
            _ => None,
        });
        parameters.collect()
    }

    /// [`named_parameters`](Self::named_parameters) without the names: what an optimiser takes.
    fn parameters(&self) -> Vec<Param> {
        self.named_parameters().into_iter().map(|(_, param)| param).collect()
    }

    /// The [`parameters`](Self::parameters) that are not frozen, whatever the mode.
    fn trainable_parameters(&self) -> Vec<Param> {
        self.parameters().into_iter().filter(can_learn).collect()
    }

    /// How many parameters there are and how many are trainable, and a table of them to print.
    #[doc(alias = "num_parameters", alias = "print_trainable_parameters")]
    fn summary(&self) -> Summary {
        Summary::of(self.named_parameters())
    }

    /// The part with this dotted name, as a module to freeze, train, load or save by itself.
    ///
    /// # Errors
    /// If nothing has that name.
    ///
    /// ```
    /// # use twinsor::nn::{Init, Linear, Module};
    /// # use twinsor::{DType, Device};
    /// let init = Init::new(DType::F32, &Device::cpu(), 0);
    /// let net = vec![Linear::new(4, 8, &init)?, Linear::new(8, 2, &init)?];
    /// net.submodule("0")?.set_trainable(false);
    /// assert_eq!(net.summary().trainable, 18);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "get_submodule")]
    #[track_caller]
    fn submodule(&self, name: &str) -> Result<Submodule> {
        let _call = Site::enter("Module::submodule");
        let own = |(path, part): (String, Part)| Some((within(&path, name)?.into(), part));
        let parts: Vec<_> = parts_of(self).into_iter().filter_map(own).collect();
        ensure!(!parts.is_empty(), Argument, "no part is named `{name}`: `summary` lists them");
        Ok(Submodule(parts))
    }

    /// Each [`Linear`] in the module, with its name. It shares the parameters and the adapter.
    fn named_linears(&self) -> Vec<(String, Linear)> {
        let linear =
            |(name, part)| if let Part::Linear(it) = part { Some((name, it)) } else { None };
        parts_of(self).into_iter().filter_map(linear).collect()
    }

    /// Gives a new [`Lora`](super::Lora) to each `Linear` whose name is or ends in one of `targets`, and freezes every
    /// parameter that is not an adapter's. Then call [`train`](Self::train).
    ///
    /// # Errors
    /// If a target names no `Linear`, one has an adapter already, or as for [`Lora::new`](super::Lora::new). Then
    /// nothing has changed.
    ///
    /// ```
    /// # use twinsor::nn::{Init, Linear, LoraOptions, Module};
    /// # use twinsor::{DType, Device};
    /// let init = Init::new(DType::F32, &Device::cpu(), 0);
    /// let net = vec![Linear::new(64, 64, &init)?, Linear::new(64, 2, &init)?];
    /// net.add_lora(&["0"], LoraOptions::default().rank(2), &init)?;
    /// assert_eq!(net.summary().trainable, 2 * 64 + 64 * 2);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "get_peft_model")]
    #[track_caller]
    fn add_lora(&self, targets: &[&str], options: LoraOptions, init: &Init) -> Result<()> {
        let _call = Site::enter("Module::add_lora");
        lora::add(self, targets, options, init)
    }

    /// A module with the same values, modes, ties and frozen parameters, that shares none of them with this one. It
    /// takes no memory until one of the two changes.
    ///
    /// # Errors
    /// If a part cannot be copied: one behind an `Arc` or a reference, or one in a [`Sequential`](super::Sequential)
    /// that has no [`try_clone`](Self::try_clone).
    ///
    /// ```
    /// # use twinsor::nn::{Init, Linear, Module};
    /// # use twinsor::{DType, Device};
    /// let online = Linear::new(4, 2, &Init::new(DType::F32, &Device::cpu(), 0))?;
    /// let target = online.deep_copy()?;
    /// online.weight.set(&(online.weight.get() + 1.0))?;
    /// assert!(!target.weight.get().equal(&online.weight.get())?);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "deepcopy")]
    #[track_caller]
    fn deep_copy(&self) -> Result<Self>
    where
        Self: Clone,
    {
        let (_call, copy) = (Site::enter("Module::deep_copy"), deep_copy(self));
        let own: HashSet<_> =
            parts_of(self).iter().filter_map(|(_, part)| part.address()).collect();
        for (name, part) in parts_of(&copy) {
            if part.address().is_some_and(|address| own.contains(&address)) {
                bail!(
                    Argument,
                    "`{name}` would stay shared: it is behind an `Arc` or a reference, or in a layer \
                     of a `Sequential` that is not `Clone`"
                );
            }
        }
        Ok(copy)
    }

    /// A clone, if the type has them. A [`Sequential`](super::Sequential), which does not know its layers' types, needs
    /// this for a [deep copy](Self::deep_copy). [`module!`](super::module!) writes it.
    fn try_clone(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// Gets ready to train: parameters that are not [frozen](Self::set_trainable) record gradients,
    /// dropout drops, and batch norm uses and learns each batch's statistics.
    fn train(&self) {
        set_mode(self, true);
    }

    /// Undoes [`train`](Self::train). The module records nothing, so it needs no `no_grad`. That
    /// does not freeze it: an optimiser refuses a parameter that is in eval mode.
    fn eval(&self) {
        set_mode(self, false);
    }

    /// With `false`, freezes the parameters, which then stay frozen through [`train`](Self::train)
    /// and [`eval`](Self::eval). With `true`, thaws them and has them record gradients at once.
    /// Dropout and batch norm stay as they are.
    #[doc(alias = "requires_grad_", alias = "freeze")]
    fn set_trainable(&self, trainable: bool) {
        self.parameters().iter().for_each(|param| param.set_trainable(trainable));
    }

    /// Converts the parameters and buffers that hold floats.
    ///
    /// # Errors
    /// If `dtype` is no float, or the device lacks it or the memory. Then nothing has changed.
    #[track_caller]
    fn to_dtype(&self, dtype: DType) -> Result<()> {
        let _call = Site::enter("Module::to_dtype");
        ensure!(dtype.is_float(), DType, "a module computes in floats, not in {dtype}");
        state::convert(&parts_of(self), Some(dtype), None)
    }

    /// Moves the parameters and buffers.
    ///
    /// # Errors
    /// If `device` lacks a dtype or the memory. Then nothing has changed.
    #[track_caller]
    fn to_device(&self, device: &Device) -> Result<()> {
        let _call = Site::enter("Module::to_device");
        state::convert(&parts_of(self), None, Some(device))
    }

    /// The present value of each parameter and buffer, under each of its names. Nothing is copied,
    /// and later training does not change these tensors. Quantized weights are dequantized.
    ///
    /// # Errors
    /// If two parts have one name, or a value cannot be computed.
    #[track_caller]
    fn state_dict(&self) -> Result<BTreeMap<String, Tensor>> {
        let _call = Site::enter("Module::state_dict");
        state::state_dict(&state::model_parts(self))
    }

    /// Gives each parameter and buffer the value that has its name, converted to the dtype and the
    /// device that it has now. A tied parameter needs only one of its names.
    ///
    /// # Errors
    /// If a tensor is missing, misshapen or not the module's, unless `options` allow it. The error
    /// names them, and nothing has changed.
    #[track_caller]
    fn load_state_dict(
        &self,
        tensors: &BTreeMap<String, Tensor>,
        options: LoadOptions<'_>,
    ) -> Result<Unmatched> {
        let _call = Site::enter("Module::load_state_dict");
        state::load_model(self, tensors, options)
    }

    /// [`load_state_dict`](Self::load_state_dict) from a file, which is read a tensor at a time.
    ///
    /// # Errors
    /// As for `load_state_dict`, or if the device lacks the memory.
    ///
    /// ```
    /// # use twinsor::io::TensorFile;
    /// # use twinsor::nn::{Init, Linear, LoadOptions, Module};
    /// # use twinsor::{DType, Device};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("linear.safetensors");
    /// let init = Init::new(DType::F32, &Device::cpu(), 0);
    /// Linear::new(3, 2, &init)?.save(&path)?;
    /// let wider = Linear::new(4, 2, &init)?;
    /// let error = wider.load(&TensorFile::open(&path)?, LoadOptions::default()).unwrap_err();
    /// assert!(error.to_string().contains("`weight` has the shape [2, 3], not [2, 4]"));
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[cfg(feature = "io")]
    #[track_caller]
    fn load(&self, file: &TensorFile, options: LoadOptions<'_>) -> Result<Unmatched> {
        let _call = Site::enter("Module::load");
        state::load_model(self, file, options)
    }

    /// Saves the [`state_dict`](Self::state_dict) atomically, as a safetensors file that PyTorch
    /// loads. To resume training later, use a [`Checkpoint`](crate::optim::Checkpoint).
    ///
    /// # Errors
    /// As for `state_dict`, or if the file cannot be written.
    #[cfg(feature = "io")]
    #[track_caller]
    fn save(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        let _call = Site::enter("Module::save");
        // transformers refuses a file that does not say whose layouts it has.
        let metadata = BTreeMap::from([("format".into(), "pt".into())]);
        save_safetensors(path, state::for_file(self, self.state_dict()?), &metadata)
    }
}

impl Gradients {
    /// The gradient of each parameter of `module` that has one, under the names and in the order of
    /// [`Module::named_parameters`].
    ///
    /// ```
    /// # use twinsor::nn::{Init, Layer, Linear, Module};
    /// # use twinsor::{DType, Device, Tensor};
    /// let layer = Linear::new(3, 2, &Init::new(DType::F32, &Device::cpu(), 0))?;
    /// layer.train();
    /// let gradients = layer.forward(&Tensor::ones([3], DType::F32, &Device::cpu())?)?.sum(..)?.backward()?;
    /// let named = gradients.named(&layer);
    /// assert_eq!(format!("{} {}", named[1].0, named[1].1), "bias [1. 1.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    pub fn named(&self, module: &(impl Module + ?Sized)) -> Vec<(String, &Tensor)> {
        let parameters = module.named_parameters().into_iter();
        parameters.filter_map(|(name, param)| Some((name, self.get(&param)?))).collect()
    }
}

/// A module that takes one tensor and gives one.
pub trait Layer: Module {
    /// The layer's output for `x`.
    ///
    /// # Errors
    /// If `x` has a shape, a dtype or a device that the layer does not take.
    #[track_caller]
    fn forward(&self, x: &Tensor) -> Result<Tensor>;
}

fn set_mode(module: &(impl Module + ?Sized), training: bool) {
    for (_, part) in parts_of(module) {
        match part {
            Part::Parameter(param) => param.set_mode(training),
            Part::Mode(mode) => mode.set(training),
            _ => {}
        }
    }
}
