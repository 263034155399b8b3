//! The README and the pages under `docs/`, so that their Rust blocks run as doc tests.

macro_rules! pages {
    ($($page:ident),*) => {
        $(#[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))] mod $page {})*

        /// A page with a Rust block must be listed.
        ///
        /// ```
        #[doc = concat!("let listed = [", $("\"", stringify!($page), "\", ",)* "];")]
        /// for page in std::fs::read_dir("docs")? {
        ///     let page = page?.path();
        ///     let has_rust = std::fs::read_to_string(&page).is_ok_and(|text| text.contains("``rust"));
        ///     let is_listed = listed.iter().any(|name| page.ends_with(format!("{name}.md")));
        ///     // `twinsor-onnx` and `twinsor-distributed` test their own pages.
        ///     let is_theirs = page.ends_with("onnx.md") || page.ends_with("distributed.md");
        ///     assert!(is_listed || !has_rust || is_theirs, "list {page:?} in src/manual.rs");
        /// }
        /// # Ok::<(), std::io::Error>(())
        /// ```
        mod listing {}
    };
}

#[doc = include_str!("../README.md")]
mod readme {}

pages!(
    browser, chat, devices, fft, files, filters, finetuning, guide, kernels, linalg, ops, parity,
    sparse, training, tuning
);
