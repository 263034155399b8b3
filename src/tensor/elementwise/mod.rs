//! Ops on each element, which wait to be fused.

mod activation;
mod arithmetic;
pub(super) mod binary;
mod gradient;
mod limits;
mod logic;
mod operators;
mod special;
mod unary;

pub use self::logic::Tolerance;
