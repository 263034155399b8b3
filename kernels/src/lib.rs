//! Twinsor's OpenCL kernels, and the choice among them. Nothing here talks to a driver.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! A [`Plan`] turns an op and a device's [`Traits`] into [`Launch`]es. Each names a [`Kernel`]: one
//! of the `.cl` files, specialised by a prelude of `#define`s and, if it has one, a printed
//! expression. Sizes, strides and scalars are arguments, and never part of a kernel.
//!
//! Every kernel but those of a [`VendorPath`] is OpenCL C 1.2 without extensions (but `cl_khr_fp64` for f64), and
//! right at any work-group size. A CPU device gets work-groups of one, and so no barriers.

mod kernel;
mod launch;
mod ops;
mod plan;
mod printer;
mod profile;
mod source;
mod traits;
mod tuning;
mod work;

pub use kernel::Kernel;
pub use launch::Launch;
pub use plan::{FIRST_SCRATCH, Plan};
pub use profile::Profile;
pub use source::sources;
pub use traits::{
    Dialect, Family, IntegerDot, Processor, Subgroups, Traits, VendorPath, VendorPaths,
};
pub use tuning::{Class, Specimen, Tunable, Variant};
pub use work::Work;
