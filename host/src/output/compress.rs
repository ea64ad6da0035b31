//! Compresses blocks each on its own, so that any thread can, into what any reader takes for one stream.
//!
//! A gzip file is one member, whose blocks end on a byte. A zstd file is a frame for each block.

use std::cell::Cell;
use std::io;

use flate2::{Compress, Crc, FlushCompress, Status};
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use crate::job::extension::Compression;

/// All blocks but the last have this size, so that the result depends on neither batches nor threads.
pub const BLOCK_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub checksum: Crc,
}

impl Compression {
    pub(super) fn head(self) -> &'static [u8] {
        if self == Compression::Gzip { b"\x1F\x8B\x08\0\0\0\0\0\0\xFF" } else { b"" }
    }

    /// `checksum` is that of all blocks.
    pub(super) fn tail(self, checksum: &Crc) -> Vec<u8> {
        if self == Compression::Gzip {
            [checksum.sum(), checksum.amount()].map(u32::to_le_bytes).concat()
        } else {
            Vec::new()
        }
    }

    pub(super) fn compress(self, plain: &[u8], is_last: bool) -> io::Result<Block> {
        match self {
            Compression::Gzip => deflate(plain, is_last),
            Compression::Zstd => Ok(Block { bytes: frame(plain)?, ..Block::default() }),
        }
    }
}

fn deflate(plain: &[u8], is_last: bool) -> io::Result<Block> {
    // glibc doesn't reuse the aligned state of a new one for each block.
    thread_local!(static DEFLATER: Cell<Option<Compress>> = const { Cell::new(None) });
    let mut deflater = DEFLATER.take().unwrap_or_else(|| Compress::new(flate2::Compression::new(3), false));
    let mut block = Block::default();
    let flush = if is_last { FlushCompress::Finish } else { FlushCompress::Sync };
    deflater.reset();
    loop {
        block.bytes.reserve(plain.len() / 2 + 64);
        let status =
            deflater.compress_vec(&plain[deflater.total_in() as usize..], &mut block.bytes, flush)?;
        if status == Status::StreamEnd || (!is_last && block.bytes.len() < block.bytes.capacity()) {
            break;
        }
    }
    DEFLATER.set(Some(deflater));
    block.checksum.update(plain);
    Ok(block)
}

fn frame(plain: &[u8]) -> io::Result<Vec<u8>> {
    thread_local!(static COMPRESSOR: Cell<Option<Compressor<'static>>> = const { Cell::new(None) });
    let mut compressor = COMPRESSOR.take().map_or_else(|| Compressor::new(0), Ok)?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    // Some readers would take the first frame's size for that of the file, and lose the rest in silence.
    compressor.set_parameter(CParameter::ContentSizeFlag(false))?;
    let frame = compressor.compress(plain);
    COMPRESSOR.set(Some(compressor));
    frame
}
