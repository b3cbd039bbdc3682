//! Pages as they are stored and sent: one zstd frame, or themselves if that would be no shorter.

use std::borrow::Cow;
use std::sync::Mutex;

use zstd::bulk::Compressor;

use crate::parallel::lock;
use crate::{Error, Result};

pub const ZSTD_LEVEL: i32 = 2;

pub fn pack(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    /// They are dear to set up, and the threads that use them are short-lived.
    static SPARE: Mutex<Vec<Compressor<'static>>> = Mutex::new(Vec::new());
    let cannot = |cause| Error::io("pack pages", cause);
    let spare = lock(&SPARE).pop();
    let compressor = spare.map_or_else(|| Compressor::new(ZSTD_LEVEL), Ok);
    let mut compressor = compressor.map_err(cannot)?;
    let packed = compressor.compress(bytes).map_err(cannot)?;
    lock(&SPARE).push(compressor);
    Ok(match packed.len() < bytes.len() {
        true => packed.into(),
        false => bytes.into(),
    })
}

/// `None` unless it comes to `length` bytes.
pub fn unpack(packed: &[u8], length: usize) -> Option<Cow<'_, [u8]>> {
    if packed.len() == length {
        return Some(packed.into());
    }
    let bytes = zstd::bulk::decompress(packed, length).ok();
    bytes.filter(|it| it.len() == length).map(Cow::Owned)
}
