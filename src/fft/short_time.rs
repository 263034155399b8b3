//! The short-time Fourier transform, and its inverse by overlap-add.

use twinsor_core::{Site, bail, ensure};

use super::{Complex, FftOptions, fft, ifft, irfft, rfft};
use crate::{PadMode, PatchOptions, Result, Tensor};

/// The least sum of squared windows that a sample is recovered from, which is PyTorch's.
const LEAST_ENVELOPE: f64 = 1e-11;

options! {
    /// The settings of [`stft`] and [`istft`]. The defaults are PyTorch's.
    StftOptions<'a> {
        /// The samples from one frame to the next. The default is a quarter of a frame.
        hop_length(usize): Option<usize> = None;
        /// A vector that each frame is multiplied by. One that is shorter than a frame stands in its middle, between
        /// zeros. The default is ones.
        window(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// Whether the signal is padded by half a frame at both ends, so that frames are centred on their hops. The
        /// default is yes.
        center(bool): bool = true;
        /// How it is padded. The default is [`PadMode::Reflect`].
        pad_mode(PadMode): PadMode = PadMode::Reflect;
        /// Whether only the `n_fft / 2 + 1` frequencies that are not negative are kept. The default is yes.
        onesided(bool): bool = true;
    }
}

impl StftOptions<'_> {
    /// The hop, and the window at the length of a frame.
    fn framing(self, n_fft: usize, like: &Tensor) -> Result<(usize, Tensor)> {
        let hop = self.hop_length.unwrap_or(n_fft / 4);
        ensure!(
            n_fft > 0 && hop > 0,
            Argument,
            "frames of {n_fft} and hops of {hop} must not be 0"
        );
        let Some(window) = self.window else {
            return Ok((hop, Tensor::ones([n_fft], like.dtype(), like.device())?));
        };
        let shape = window.shape();
        ensure!(
            matches!(*shape, [n] if n <= n_fft),
            Shape,
            "the window {shape:?} is no vector of up to {n_fft}"
        );
        let spare = n_fft - shape[0];
        Ok((hop, window.pad([spare / 2, spare.div_ceil(2)], PadMode::Constant(0.0))?))
    }
}

/// The spectra of frames of `n_fft` samples along the last axis of a real `signal`: `[.., frequencies, frames]`.
///
/// # Errors
/// If a frame is longer than the padded signal or shorter than the window, or a frame or a hop is empty.
///
/// ```
/// # use twinsor::{Device, Tensor, fft::{StftOptions, stft}};
/// let signal = Tensor::new([1.0f32, 1.0, 1.0, -1.0], &Device::cpu())?;
/// let spectra = stft(&signal, 2, StftOptions::default().hop_length(2).center(false))?;
/// assert_eq!(spectra.real().to_string(), "[[2. 0.]\n [0. 2.]]");
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "spectrogram")]
#[track_caller]
pub fn stft(signal: &Tensor, n_fft: usize, options: StftOptions<'_>) -> Result<Complex> {
    let _call = signal.enter_with("fft::stft", options.window)?;
    let (hop, window) = options.framing(n_fft, signal)?;
    let border = if options.center { n_fft / 2 } else { 0 };
    let frames = signal.pad([border; 2], options.pad_mode)?.unfold(-1, n_fft, hop)? * window;
    let transform = if options.onesided { rfft } else { fft };
    transform(&frames, -1, FftOptions::default())?.map(Tensor::t)
}

/// The real signal whose [`stft`] with the same settings is nearest to `spectra`. It has
/// `hop * (frames - 1) + n_fft` samples, less the padding.
///
/// # Errors
/// If `spectra` is not `[.., frequencies, frames]` for these settings. If the windows leave a sample uncovered, the
/// result fails when it is read.
///
/// ```
/// # use twinsor::{Device, Tensor, fft::{StftOptions, istft, stft}};
/// let signal = Tensor::new([1.0f32, 2.0, 4.0, 8.0], &Device::cpu())?;
/// let options = StftOptions::default();
/// assert!(istft(&stft(&signal, 4, options)?, 4, options)?.allclose(&signal, Default::default())?);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn istft(spectra: &Complex, n_fft: usize, options: StftOptions<'_>) -> Result<Tensor> {
    let _call = Site::enter("fft::istft");
    let (hop, window) = options.framing(n_fft, spectra.real())?;
    let wanted = if options.onesided { n_fft / 2 + 1 } else { n_fft };
    let (batch, frames) = match spectra.shape() {
        [batch @ .., frequencies, frames @ (1..)] if *frequencies == wanted => (batch, *frames),
        shape => bail!(Shape, "the spectra {shape:?} are not [.., {wanted}, frames]"),
    };
    let pieces = match options.onesided {
        true => irfft(spectra, -2, FftOptions::default().n(n_fft))?,
        false => ifft(spectra, -2, FftOptions::default())?.real().clone(),
    };
    let length = hop.saturating_mul(frames - 1).saturating_add(n_fft);
    let border = if options.center { n_fft / 2 } else { 0 };
    let overlap_add = |pieces: Tensor, batch: &[usize]| {
        let pieces = pieces.reshaped(&[batch.iter().product(), n_fft, frames])?;
        let sums =
            pieces.col2im([1, length], [1, n_fft], PatchOptions::default().stride([1, hop]))?;
        sums.reshaped(&[batch, &[length]].concat())?.narrow(-1, border, length - 2 * border)
    };
    let window = window.unsqueeze(1)?;
    let envelope = overlap_add(window.square().broadcast_to([n_fft, frames])?, &[])?;
    let covers = envelope.gt(LEAST_ENVELOPE);
    let envelope =
        envelope.assert(&covers, "the windows leave a sample uncovered: shorten the hop")?;
    (overlap_add(pieces * window, batch)? / envelope).checked()
}
