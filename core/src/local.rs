//! Thread-locals that hold a value for the length of a closure.

use std::cell::Cell;
use std::thread::LocalKey;

/// Runs `work` with `value` in `local`, which then gets its old value back, after a panic too.
pub fn with_local<T, R>(
    local: &'static LocalKey<Cell<T>>,
    value: T,
    work: impl FnOnce() -> R,
) -> R {
    struct Restore<T: 'static>(&'static LocalKey<Cell<T>>, Cell<T>);

    impl<T> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.with(|local| local.swap(&self.1));
        }
    }

    let _outer = Restore(local, local.replace(value).into());
    work()
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    #[test]
    fn a_value_nests_and_does_not_outlive_a_panic() {
        thread_local!(static LOCAL: Cell<u8> = const { Cell::new(0) });
        let seen = with_local(&LOCAL, 1, || [with_local(&LOCAL, 2, || LOCAL.get()), LOCAL.get()]);
        assert_eq!(seen, [2, 1]);
        assert!(catch_unwind(|| with_local(&LOCAL, 3, || panic!("on purpose"))).is_err());
        assert_eq!(LOCAL.get(), 0);
    }
}
