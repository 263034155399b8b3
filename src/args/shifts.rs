//! Signed distances, one or several.

use super::Axis;

/// How far to move along some axes: one `i32`, `isize` or `usize`, or a list such as `[1, -2]`.
pub trait Shifts: HasShifts {}

impl<T: HasShifts> Shifts for T {}

#[diagnostic::on_unimplemented(note = "shifts are written `1` or `[1, -2]`")]
pub trait HasShifts {
    fn shifts(&self) -> Vec<isize>;
}

impl<A: Axis> HasShifts for A {
    fn shifts(&self) -> Vec<isize> {
        vec![self.signed()]
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<A: Axis, $($generics)*> HasShifts for $list {
            fn shifts(&self) -> Vec<isize> {
                self.iter().map(|shift| shift.signed()).collect()
            }
        }
    )*};
}

lists!([const N: usize] [A; N], [const N: usize] &[A; N], [] &[A], [] Vec<A>, [] &Vec<A>);
