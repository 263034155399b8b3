//! Tensors on any GPU, through OpenCL and wgpu, which check each other.
//!
//! ```
//! use twinsor::{Device, Keep, Tensor};
//!
//! let device = Device::best()?;
//! let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], &device)?;
//! let scores = (x.matmul(&x.transpose(0, 1)?)? * 0.1 + 1.0).tanh(); // one launch
//! let centred = &scores - scores.mean(Keep(-1))?;
//! assert_eq!(centred.argmax(-1)?.to_vec::<i32>()?, [1, 1]);
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! Start at [`Tensor`], which has every op, and [`Device`], which says where they run. A
//! [`Kernel`] is code of your own, and [`interop`] shares memory with other libraries.
//!
//! | For | See |
//! |---|---|
//! | Training | [`Tensor::backward`], [`nn`], [`optim`], [`data`], [`autocast`] |
//! | Numerics | [`linalg`], [`fft`], [`sparse`], [`filters`] |
//! | The boxes of object detectors | [`detection`] |
//! | Checking a device | [`parity`] |
//!
//! # Features
//!
//! | Feature | Default | Gives |
//! |---|---|---|
//! | `opencl` | yes | Devices with an OpenCL driver, which is loaded at run time. A browser has none. |
//! | `wgpu` | yes | Devices with a Vulkan, Metal or DX12 driver, and in a browser WebGPU |
//! | `io` | yes | Safetensors, GGUF and Matrix Market files, checkpoints, and the traces of profiles |
//! | `numpy` | yes | `io`, and NumPy's `.npy` and `.npz` files |
//! | `parity` | yes | `parity::Check`, which runs samples of every op on a device |
//! | `wgpu-31` | no | Sharing a device and buffers with an application that uses wgpu 31 |
//! | `ndarray-0_17` | no | Conversions from and to the arrays of ndarray 0.17 |
//! | `image-0_25` | no | Conversions from and to the buffers of image 0.25 |
//!
//! With none of them there is still [`Device::cpu`], and the [twin](parity#the-twin).

#[macro_use]
mod doc;
#[macro_use]
mod args;

mod autocast;
mod autograd;
pub mod data;
mod deep_copy;
pub mod detection;
mod device;
pub mod fft;
pub mod filters;
pub mod interop;
#[cfg(feature = "io")]
pub mod io;
mod kernel;
pub mod linalg;
#[cfg(all(doctest, feature = "io"))]
mod manual;
pub mod nn;
pub mod optim;
pub mod parity;
mod profile;
mod real;
pub mod sparse;
mod stable_sort;
mod tensor;
#[cfg(all(feature = "opencl", not(target_family = "wasm")))]
mod tuner;

pub use half::{bf16, f16};
pub use twinsor_core::blocks::BlockFormat;
pub use twinsor_core::device::profile::Clock;
pub use twinsor_core::device::{DeviceInfo, DeviceKind, KernelFamily, Platform, Stats};
pub use twinsor_core::error::ErrorDetails;
pub use twinsor_core::{DType, Element, Error, Label, Result, Scalar};

pub use self::args::{Axes, Axis, IntoShape, Keep, NewAxis, Operand, Shifts, Slice, TensorData};
pub use self::autocast::autocast;
pub use self::autograd::{
    BackwardOptions, Gradients, Leaf, Param, backward_with_hook, checkpoint, detect_anomaly,
    enable_grad, no_grad,
};
pub use self::device::{Device, DeviceBuilder};
pub use self::interop::foreign::{ForeignBuffer, ForeignLayout};
pub use self::kernel::{Grid, Kernel, KernelArg};
pub use self::profile::{KernelTime, Profile, Profiler};
pub use self::tensor::{
    AttentionOptions, AvgPoolOptions, Causal, Combine, ConvOptions, ConvTransposeOptions,
    CropOptions, CrossEntropyOptions, Generator, GridPadding, GridSampleOptions,
    InterpolateOptions, Interpolation, KlDivOptions, LocalResponseOptions, LpPoolOptions,
    MaxPoolOptions, MaxUnpoolOptions, NmsOptions, Order, PadMode, Padding, PatchOptions, PerAxis,
    Quantization, QuantizedMatrix, QuantizedOptions, Reduction, Replacement, Resize,
    RoiAlignOptions, RotaryPairs, RunningStats, ScaleFactor, ScatterOptions, Side, Tensor,
    Tolerance, Unique,
};
#[cfg(all(feature = "opencl", not(target_family = "wasm")))]
pub use self::tuner::{Tuned, Tuner, TuningSteps};
