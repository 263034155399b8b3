//! The macro that makes a module of a struct.

/// Implements [`Module`](crate::nn::Module) for a struct. It lists every field: first those that are modules, and after
/// a semicolon those that are not. A field goes by its own name, or by the one after `=`. With `""`,
/// its parts are named as if they were the struct's own.
///
/// ```
/// # use twinsor::nn::{self, Init, Initializer, Linear, Module};
/// # use twinsor::{DType, Device, Param};
/// struct Stack {
///     blocks: Vec<Linear>,
///     gain: Param,
///     heads: usize,
/// }
///
/// nn::module!(Stack { blocks = "h", gain; heads });
///
/// let init = Init::new(DType::F32, &Device::cpu(), 0);
/// let gain = init.param([8], Initializer::Constant(1.0))?;
/// let stack = Stack { blocks: vec![Linear::new(8, 8, &init)?], gain, heads: 2 };
/// assert!(stack.state_dict()?.keys().eq(["gain", "h.0.bias", "h.0.weight"]));
/// # Ok::<(), twinsor::Error>(())
/// ```
///
/// A generic struct begins as its `impl` would:
///
/// ```
/// # use twinsor::nn::{self, LayerNorm, Module};
/// struct Residual<T> {
///     norm: LayerNorm,
///     inner: T,
/// }
///
/// nn::module!(impl<T: Module> Residual<T> { norm, inner });
/// ```
///
/// A field that is left out would be neither trained nor saved, so that does not compile:
///
/// ```compile_fail,E0063
/// # use twinsor::nn::{self, Linear};
/// struct Net {
///     hidden: Linear,
///     head: Linear,
/// }
///
/// nn::module!(Net { hidden });
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __module {
    (impl<$($generic:ident $(: $bound:path)?),*> $type:ty {
        $($field:ident $(= $name:literal)?),* $(,)? $(; $($plain:ident),* $(,)?)?
    }) => {
        impl<$($generic $(: $bound)?),*> $crate::nn::Module for $type {
            fn visit(&self, _visitor: &mut $crate::nn::Visitor) {
                // The compiler names a field that this literal lacks. It is never evaluated.
                #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::empty_loop)]
                let _every_field_is_listed = || Self { $($field: loop {},)* $($($plain: loop {},)*)? };
                $(_visitor.part([$($name,)? stringify!($field)][0], &self.$field);)*
            }

            fn try_clone(&self) -> ::core::option::Option<Self> {
                #[allow(unused_imports)]
                use $crate::nn::clone_probe::{Cloned as _, NotCloned as _, Probe};
                (&Probe(self)).cloned()
            }
        }
    };
    ($type:ty { $($fields:tt)* }) => {
        $crate::nn::module!(impl<> $type { $($fields)* });
    };
}

/// Lets [`module!`](super::module!) clone a type only if that is `Clone`. Method lookup tries a receiver as it is
/// before it borrows it, and so prefers `Cloned`.
#[doc(hidden)]
pub mod clone_probe {
    pub struct Probe<'a, T>(pub &'a T);

    pub trait Cloned<T> {
        fn cloned(&self) -> Option<T>;
    }

    impl<T: Clone> Cloned<T> for Probe<'_, T> {
        fn cloned(&self) -> Option<T> {
            Some(self.0.clone())
        }
    }

    pub trait NotCloned<T> {
        fn cloned(&self) -> Option<T> {
            None
        }
    }

    impl<T> NotCloned<T> for &Probe<'_, T> {}
}
