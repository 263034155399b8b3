//! Runs ONNX models on any of Twinsor's devices. A model is read at run time, as it is.
//!
//! ```no_run
//! use twinsor::{DType, Device, Tensor};
//! use twinsor_onnx::Model;
//!
//! let device = Device::best()?;
//! let model = Model::open("resnet50.onnx", &device)?;
//! println!("{model}");
//! let outputs = model.run([("image", Tensor::zeros([1, 3, 224, 224], DType::F32, &device)?)])?;
//! println!("{}", outputs["logits"].argmax(-1)?);
//! # Ok::<(), twinsor_onnx::Error>(())
//! ```
//!
//! `docs/onnx.md` lists what is supported, and the limits.

// Each module stands on those above it, except that a node points at its op and control flow runs graphs.
#[macro_use]
mod error;

mod proto;
mod signature;
mod value;

mod graph;

mod call;
mod ops;
mod run;

mod load;
mod optimize;

mod model;

pub use self::error::{Error, Result};
pub use self::load::decode_tensor;
pub use self::model::Model;
pub use self::signature::{Dim, ValueInfo};

#[cfg(doctest)]
#[doc = include_str!("../../docs/onnx.md")]
mod manual {}
