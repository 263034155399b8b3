//! Optimisers, schedules, gradient clipping and checkpoints. `docs/training.md` is the guide.
//!
//! ```
//! use twinsor::nn::{Init, Layer, Linear, Module};
//! use twinsor::optim::{Optimizer, Sgd};
//! use twinsor::{DType, Device, Reduction, Tensor};
//!
//! let device = Device::cpu();
//! let x = Tensor::new([[0.0f32], [1.0], [2.0]], &device)?;
//! let line = Linear::new(1, 1, &Init::new(DType::F32, &device, 0))?;
//! let mut optimizer = Optimizer::new(line.parameters(), Sgd::new(0.1).momentum(0.5))?;
//! line.train();
//! for _ in 0..100 {
//!     let loss = line.forward(&x)?.mse_loss(&(&x * 3 + 1), Reduction::Mean)?;
//!     optimizer.step(&loss.backward()?)?;
//! }
//! assert!((line.weight.get().to_scalar::<f32>()? - 3.0).abs() < 1e-3);
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! The device itself skips a step that must not be taken, so the host runs ahead. Rates and step counts are arguments of the
//! kernels, so nothing is compiled after the first steps.

#[cfg(feature = "io")]
mod checkpoint;
mod clip;
mod optimizer;
mod rule;
mod schedule;
mod skips;
mod update;

#[cfg(feature = "io")]
pub use self::checkpoint::Checkpoint;
pub use self::clip::{clip_grad_norm, clip_grad_value};
pub use self::optimizer::Optimizer;
pub use self::rule::{Adam, AdamW, Rule, Sgd};
pub use self::schedule::Schedule;
