//! The ops that networks and image pipelines are built from, as [`Tensor`](crate::Tensor) methods.
