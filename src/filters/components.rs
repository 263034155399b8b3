//! Connected components, by hooking trees and jumping pointers (Shiloach and Vishkin).
//!
//! Invariant: each pixel of the foreground points to one of its component that is not after it. So a component's last
//! root is its first pixel.

use twinsor_core::op::Fold;
use twinsor_core::raw::{Indices, countable};

use super::{Border, by_last_axes};
use crate::{Result, Tensor};

/// The neighbours of a pixel or a voxel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Connectivity {
    /// The pixels that share an edge with it.
    #[default]
    Four,
    /// Those that share an edge or a corner.
    Eight,
    /// In a volume, the voxels that share a face.
    Six,
    /// Those that share a face, an edge or a corner.
    TwentySix,
}

/// The connected components of the pixels that are not 0, as i32. The background is 0, and the components of each plane
/// are numbered from 1 in the order of their first pixels. This waits for the device in each of a few rounds.
///
/// # Errors
/// If `image` has no pixels in a plane, or 2³¹ or more in all.
#[doc = example!([[7, 0, 7], [7, 0, 0]], "filters::label(&x, filters::Connectivity::Four)?", "[[1 0 2]\n [1 0 0]]")]
#[doc(alias = "connected_components")]
#[track_caller]
pub fn label(image: &Tensor, connectivity: Connectivity) -> Result<Tensor> {
    let _call = image.enter("filters::label")?;
    let (axes, has_corners) = match connectivity {
        Connectivity::Four => (2, false),
        Connectivity::Eight => (2, true),
        Connectivity::Six => (3, false),
        Connectivity::TwentySix => (3, true),
    };
    countable(image.numel())?;
    by_last_axes(image, axes, |planes| {
        let (is_set, places) =
            (planes.ne(0), Tensor::positions(&[planes.numel()], planes.device())?);
        let least_around = |roots: &Tensor| {
            let own = is_set.if_else(roots.reshaped(planes.shape())?, i32::MAX);
            let least = (1..=axes).try_fold(own.clone(), |least, axis| {
                let along = Border::Nearest
                    .windows(if has_corners { &least } else { &own }, axis, 3)?
                    .amin(-1)?;
                least.minimum(along).checked()
            })?;
            is_set.if_else(least, i32::MAX).flatten(0, -1)
        };
        let mut roots = places.clone();
        loop {
            let mut parents = roots.scattered(
                0,
                &roots,
                &least_around(&roots)?,
                Some(Fold::Min),
                Indices::Trusted,
            )?;
            if parents.equal(&roots)? {
                break;
            }
            while !parents.equal(&roots)? {
                (roots, parents) =
                    (parents.clone(), parents.selected(0, &parents, Indices::Trusted)?);
            }
        }
        let is_first = roots.eq(&places).reshaped(planes.shape())? & &is_set;
        let numbers = is_first.flatten(1, -1)?.cumsum(1)?.flatten(0, 1)?;
        Ok(is_set
            .if_else(numbers.selected(0, &roots, Indices::Trusted)?.reshaped(planes.shape())?, 0))
    })
}
