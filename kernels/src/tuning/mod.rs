//! What a tuner needs to know: the classes that ops fall into, the variants that it may choose among, and an op of
//! each class to try those on.

mod class;
mod specimen;
mod variant;

pub use self::class::Class;
pub use self::specimen::Specimen;
pub use self::variant::Variant;

/// An op that may have [`Variant`]s. One that has none keeps the defaults.
pub trait Tunable {
    /// The ops that are likely to be quickest with the same variant as this one.
    fn class(&self) -> Option<Class> {
        None
    }

    /// What stands for it in trials.
    fn specimen(&self) -> Option<Specimen> {
        None
    }
}
