//! The codecs of Avro's specification.

use std::io::{BufReader, Cursor, Read};

use jsonmill_sdk::{Error, Result, Settings};

/// xz's highest preset needs 65 MiB to unpack, and a block's header could ask for 4 GiB.
const MOST_XZ_KIBIBYTES: u32 = 128 << 10;
/// Snappy's longest copy gives 64 bytes for 3.
const MOST_SNAPPY_RATIO: usize = 22;

pub type ByteStream = Box<dyn Read + Send>;

#[derive(Clone, Copy)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
    Xz,
}

impl Codec {
    pub fn named(name: &str) -> Result<Codec> {
        Ok(match name {
            "null" => Codec::Null,
            "deflate" => Codec::Deflate,
            "snappy" => Codec::Snappy,
            "zstandard" => Codec::Zstandard,
            "bzip2" => Codec::Bzip2,
            "xz" => Codec::Xz,
            _ => {
                let known = "null, deflate, snappy, zstandard, bzip2 and xz";
                return Err(Error::fail(format!(
                    "the codec {} is none of Avro's: {known}",
                    Error::excerpt(name)
                )));
            }
        })
    }

    /// A checksum is verified when the stream is read to its end.
    pub fn unpack(self, packed: ByteStream, settings: &Settings) -> Result<ByteStream> {
        Ok(match self {
            Codec::Null => packed,
            Codec::Deflate => Box::new(flate2::read::DeflateDecoder::new(packed)),
            Codec::Snappy => Box::new(Cursor::new(unpack_snappy(packed, settings)?)),
            Codec::Zstandard => Box::new(zstd::Decoder::new(packed)?),
            Codec::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
            Codec::Xz => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(BufReader::new(packed), true, MOST_XZ_KIBIBYTES))
            }
        })
    }
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::fail(format!("the compressed data is damaged ({cause})"))
}

/// Snappy can't be streamed. Its data is followed by the CRC-32 of what it unpacks to.
fn unpack_snappy(stream: ByteStream, settings: &Settings) -> Result<Vec<u8>> {
    let mut block = Vec::new();
    stream.take(settings.record_bytes as u64 + 1).read_to_end(&mut block)?;
    settings.check_size(block.len() as u64)?;
    let (packed, checksum) = block.split_last_chunk().ok_or_else(|| damaged("it has no checksum"))?;

    let length = snap::raw::decompress_len(packed).map_err(damaged)?;
    if length / MOST_SNAPPY_RATIO > packed.len() {
        return Err(damaged("it is too short for the length that it declares"));
    }
    settings.check_size(length as u64)?;
    let unpacked = snap::raw::Decoder::new().decompress_vec(packed).map_err(damaged)?;

    let mut crc = flate2::Crc::new();
    crc.update(&unpacked);
    if crc.sum() != u32::from_be_bytes(*checksum) {
        return Err(damaged("its checksum is wrong"));
    }
    Ok(unpacked)
}
