//! Checking a device's answers against another's: on your own program, or on a catalogue of ops.
//!
//! # The twin
//!
//! A spec such as `opencl+wgpu` opens a device that runs every op on both, from the same inputs, and
//! goes on with the first one's result. If they differ by more than rounding explains, the op fails
//! with a [`Disagreement`], in which the built-in CPU says which is wrong. Each op waits for both
//! devices, so a twin is for checking and not for speed.
//!
//! ```
//! use twinsor::parity::Disagreement;
//! use twinsor::{Device, Tensor};
//!
//! let twin = Device::open("cpu+cpu")?; // or "opencl+wgpu"
//! let x = Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], &twin)?;
//! match x.matmul(&x)?.tanh().sum(..) {
//!     Ok(total) => println!("both say {total}"),
//!     Err(error) => match Disagreement::of(&error) {
//!         Some(found) => println!("{:?} is wrong:\n{found}", found.blame()),
//!         None => return Err(error),
//!     },
//! }
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! # The catalogue
//!
//! With the feature `parity`, a `Check` runs samples of every op on your devices.

#[cfg(feature = "io")]
mod replay;
#[cfg(feature = "parity")]
mod suite;
#[cfg(test)]
mod tests;

#[doc(inline)]
pub use twinsor_twin::{Blame, Disagreement, Summary, Tally};

#[cfg(feature = "io")]
pub use self::replay::Replay;
#[cfg(feature = "parity")]
pub use self::suite::{Check, Entry, Finding, Progress, Report, Steps, Verdict, entries};
