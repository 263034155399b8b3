//! Training on several GPUs and machines, through MPI. `docs/distributed.md` is the guide.
//!
//! `mpirun -n 4 PROGRAM` starts four copies of a program, the *ranks*. Each joins the [`World`], which gives it a device
//! and the collectives. [`DataParallel`] keeps a replica of a model on each, and averages their gradients.
//!
//! ```
//! use twinsor::Tensor;
//! use twinsor_distributed::{ReduceOp, World};
//!
//! let world = World::init()?;
//! let one = Tensor::new(1, world.device())?;
//! let ranks = world.all_reduce(&one, ReduceOp::Sum)?;
//! assert_eq!(ranks.to_scalar::<i32>()?, world.size() as i32);
//! # Ok::<(), twinsor_distributed::Error>(())
//! ```
//!
//! The features `opencl` and `wgpu` are Twinsor's, and are on by default.

mod call;
mod checkpoint;
mod collectives;
mod description;
mod error;
mod host;
mod link;
mod parallel;
mod placement;
mod shard;
mod watchdog;
mod world;

pub use self::collectives::ReduceOp;
pub use self::error::{Error, Result};
pub use self::parallel::{DataParallel, Loss, Step};
pub use self::shard::Shard;
pub use self::world::World;

#[cfg(doctest)]
#[doc = include_str!("../../docs/distributed.md")]
mod manual {}
