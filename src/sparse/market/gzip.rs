//! Files that are compressed with gzip. Time and memory stay in proportion to the file's own size,
//! though deflate could make a thousand times as much text of it.

use std::fs::File;
use std::io::{self, BufReader, Read, Take};

use flate2::bufread::MultiGzDecoder;

pub(super) const SIGNATURE: &[u8] = b"\x1F\x8B";

/// So many bytes of text are taken from any file,
const FREE_BYTES: u64 = 32 << 20;
/// and so many more for each byte of it that has been read.
const GREATEST_RATIO: u64 = 100;

/// The text of a compressed file.
pub(super) struct Inflater {
    /// `Take` serves to count the bytes that are read.
    decoder: MultiGzDecoder<Take<BufReader<File>>>,
    inflated: u64,
}

impl Inflater {
    pub fn new(file: BufReader<File>) -> Self {
        Self { decoder: MultiGzDecoder::new(file.take(u64::MAX)), inflated: 0 }
    }
}

impl Read for Inflater {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        let length = self.decoder.read(text).map_err(|cause| {
            io::Error::new(cause.kind(), format!("its gzip data is truncated or damaged: {cause}"))
        })?;
        self.inflated += length as u64;
        let consumed = u64::MAX - self.decoder.get_ref().limit();
        if self.inflated > FREE_BYTES + GREATEST_RATIO * consumed {
            return Err(io::Error::other(format!(
                "it inflates to over {GREATEST_RATIO} times its size: if that is right, unpack it first"
            )));
        }
        Ok(length)
    }
}
