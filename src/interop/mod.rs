//! Sharing devices and memory with other code.
//!
//! | To | Use |
//! |---|---|
//! | run on your own OpenCL queue, wrap your `cl_mem`, or borrow a tensor's | `opencl` |
//! | do the same with an application's wgpu device | `wgpu_31`, with the feature `wgpu-31` |
//! | reuse host and device memory in a loop | [`Tensor::upload`], [`Tensor::read_into`] |
//! | read a tensor without waiting for it | [`Download`] |
//! | give a loader a file range by range | [`ByteSource`] |
//! | keep a module in step with its copies in other processes | [`cells`] |
//! | convert `ndarray`'s arrays and `image`'s buffers | [`Tensor::new`] and `try_from`, with the features `ndarray-0_17` and `image-0_25` |

mod cells;
mod download;
pub(crate) mod foreign;
mod host;
#[cfg(feature = "image-0_25")]
mod image_0_25;
#[cfg(any(all(feature = "opencl", not(target_family = "wasm")), feature = "wgpu-31"))]
mod loan;
#[cfg(feature = "ndarray-0_17")]
mod ndarray_0_17;
#[cfg(all(feature = "opencl", not(target_family = "wasm")))]
pub mod opencl;
mod source;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;

pub use self::cells::{Cell, cells};
pub use self::download::Download;
#[cfg(any(all(feature = "opencl", not(target_family = "wasm")), feature = "wgpu-31"))]
pub use self::loan::Loan;
pub use self::source::{ByteSource, read_range};
#[cfg(doc)]
use crate::Tensor;
