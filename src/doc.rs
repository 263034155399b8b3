//! Help with writing the docs.

/// The doc example of an op: what `$call` on `x`, made from `$data`, prints.
macro_rules! example {
    ($data:expr, $call:expr, $printed:literal) => {
        concat!(
            "\n```\n# use twinsor::*;\nlet x = Tensor::new(",
            stringify!($data),
            ", &Device::cpu())?;\nassert_eq!(",
            $call,
            ".to_string(), ",
            stringify!($printed),
            ");\n# Ok::<(), Error>(())\n```"
        )
    };
}
