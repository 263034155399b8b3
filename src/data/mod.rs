//! Batches for training: shuffled, padded, and prepared ahead on another thread.
//!
//! ```
//! use twinsor::data::{Loader, LoaderOptions, pad};
//! use twinsor::{Device, Side};
//!
//! let texts = vec![vec![5, 6, 7], vec![8], vec![9, 4]];
//! let options = LoaderOptions::default().batch_size(2).shuffle(7).epochs(2);
//! let loader = Loader::new(texts.len(), options, move |indices| {
//!     let chosen = Vec::from_iter(indices.iter().map(|&index| &texts[index]));
//!     pad(&chosen, 0, Side::Right, &Device::cpu())
//! })?;
//! let sizes = loader.map(|batch| batch?.values.size(0));
//! assert_eq!(sizes.collect::<Result<Vec<_>, _>>()?, [2, 1, 2, 1]);
//! # Ok::<(), twinsor::Error>(())
//! ```

mod loader;
mod padding;

pub use self::loader::{Loader, LoaderOptions};
pub use self::padding::{Padded, pad};
