//! Structs of settings. Their fields are private, so that one can change its type or join them.

/// A struct of settings, with their defaults and a builder method for each. A setting is written
/// `name(what the method takes): what is stored = default;`.
macro_rules! options {
    (
        $(#[$doc:meta])*
        $name:ident $(<$life:lifetime>)? {
            $($(#[$about:meta])* $field:ident($taken:ty): $stored:ty = $default:expr;)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        #[must_use]
        pub struct $name $(<$life>)? {
            $(pub(crate) $field: $stored,)*
        }

        impl $(<$life>)? Default for $name $(<$life>)? {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $(<$life>)? $name $(<$life>)? {$(
            $(#[$about])*
            pub fn $field(mut self, $field: $taken) -> Self {
                self.$field = $field.into();
                self
            }
        )*}
    };
}
