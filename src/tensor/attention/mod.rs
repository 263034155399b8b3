//! Attention, and the rotary embedding of its queries and keys.

mod blocks;
mod gradient;
mod rotary;
mod scaled_dot_product;

pub use self::rotary::RotaryPairs;
pub use self::scaled_dot_product::{AttentionOptions, Causal};
