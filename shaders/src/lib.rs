//! The WGSL shaders of Twinsor, and the choice among them.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! Nothing here touches a driver. A function of [`plan`] turns an op and a [`Target`] into a
//! [`Plan`]: launches, each with its buffers, arguments and [`Shader`]. A shader is a key without
//! sizes, strides or scalars, and its source follows from that key alone.
//!
//! The source is put together from the files under `wgsl/`:
//!
//! - `kernels/` has one `run` function for each way of doing an op.
//! - `access/` has the functions that read and write an operand, copied for each operand.
//! - `library/` has arithmetic that means the same on every device, copied for each type.
//!
//! In those files a word such as `VALUE` or `NAME`, alone or between the underscores of a name, stands for the type
//! or operand that the copy is made for. Only the arguments, the addresses and the fused expression
//! are printed, and only what the entry point reaches is kept.

mod launch;
mod link;
pub mod plan;
mod print;
mod shader;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod tiling;
mod tokens;
mod view;

pub use launch::{Binding, Launch, Place, Plan};
pub use shader::Shader;
pub use target::{Dialect, Target};
