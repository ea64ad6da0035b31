//! How pages are compressed.

use parquet::basic::{Compression, ZstdLevel};
use parquet::errors::Result;
use schemars::JsonSchema;
use serde::Deserialize;

/// zstd's own default.
const ZSTD_LEVEL: i32 = 3;

/// The values of the key `compression`.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    #[default]
    Snappy,
    Zstd,
    None,
}

impl Codec {
    /// As the library and the footer name it.
    pub fn for_library(self) -> Result<Compression> {
        Ok(match self {
            Codec::Snappy => Compression::SNAPPY,
            Codec::Zstd => Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?),
            Codec::None => Compression::UNCOMPRESSED,
        })
    }
}

/// Compresses the pages that we encode ourselves.
pub struct PageCompressor {
    encoder: Encoder,
    /// Never shortened, so that it is filled only once.
    compressed: Vec<u8>,
}

enum Encoder {
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>),
    None,
}

impl PageCompressor {
    pub fn new(codec: Codec) -> Result<PageCompressor> {
        let encoder = match codec {
            Codec::Snappy => Encoder::Snappy(Box::new(snap::raw::Encoder::new())),
            Codec::Zstd => Encoder::Zstd(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
            Codec::None => Encoder::None,
        };
        Ok(PageCompressor { encoder, compressed: Vec::new() })
    }

    pub fn compress<'a>(&'a mut self, plain: &'a [u8]) -> Result<&'a [u8]> {
        let compressed = &mut self.compressed;
        let length = match &mut self.encoder {
            Encoder::Snappy(encoder) => {
                compressed.resize(compressed.len().max(snap::raw::max_compress_len(plain.len())), 0);
                encoder.compress(plain, compressed)?
            }
            Encoder::Zstd(encoder) => {
                compressed.resize(compressed.len().max(zstd::zstd_safe::compress_bound(plain.len())), 0);
                encoder.compress_to_buffer(plain, &mut compressed[..])?
            }
            Encoder::None => return Ok(plain),
        };
        Ok(&compressed[..length])
    }
}
