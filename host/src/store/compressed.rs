//! Tells gzip and zstd by their first bytes, and unpacks them.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::GzDecoder;

const GZIP: &[u8] = b"\x1F\x8B";
const ZSTD: &[u8] = b"\x28\xB5\x2F\xFD";
/// pzstd starts its files with a frame to skip.
const ZSTD_SKIPPABLE: &[u8] = b"\x50\x2A\x4D\x18";
const MAGICS: [&[u8]; 3] = [GZIP, ZSTD, ZSTD_SKIPPABLE];

pub const BLOCK_BYTES: usize = 128 << 10;

pub type Bytes = Box<dyn Read + Send>;

pub fn is_compressed(head: &[u8]) -> bool {
    MAGICS.iter().any(|magic| head.starts_with(magic))
}

/// Reads only as far as it takes to tell, since a pipe's first line may be one byte long.
pub fn read_head(from: &mut impl Read, magics: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while magics.iter().any(|magic| magic.len() > head.len() && magic.starts_with(&head))
        && from.take(1).read_to_end(&mut head)? > 0
    {}
    Ok(head)
}

/// Also gives whether there was anything to unpack.
pub fn decompress(mut raw: Bytes) -> io::Result<(Bytes, bool)> {
    let head = read_head(&mut raw, &MAGICS)?;
    let whole = BufReader::with_capacity(BLOCK_BYTES, Cursor::new(head.clone()).chain(raw));
    Ok(match &head[..] {
        GZIP => (Box::new(Gzip(Some(GzDecoder::new(whole)))), true),
        ZSTD | ZSTD_SKIPPABLE => {
            let mut decoder = zstd::Decoder::with_buffer(whole)?;
            // The most that `zstd --long` writes. Only a file that asks for such a window gets one.
            decoder.window_log_max(31)?;
            (Box::new(decoder), true)
        }
        _ => (Box::new(whole), false),
    })
}

/// All members of a gzip file. Unlike `MultiGzDecoder`, it takes zeros after one for padding.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            let read = member.read(buffer)?;
            if read > 0 {
                return Ok(read);
            }
            let rest = member.get_mut();
            let zeros = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count();
            rest.consume(zeros);
            if zeros == 0 {
                let is_last = rest.fill_buf()?.is_empty();
                self.0 = self.0.take().filter(|_| !is_last).map(|ended| GzDecoder::new(ended.into_inner()));
            }
        }
        Ok(0)
    }
}
