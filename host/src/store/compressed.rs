//! Tells gzip and zstd by their first bytes, and unpacks them.
//!
//! Only the end of a member vouches for its bytes: a cut, or a tail of zeros, can decode to rows that were
//! never written. So whatever keeps a member from ending is an error, and never the end of the file.

use std::fmt;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::bufread::GzDecoder;

const GZIP: &[u8] = b"\x1F\x8B";
const ZSTD: &[u8] = b"\x28\xB5\x2F\xFD";
/// pzstd starts its files with a frame to skip.
const ZSTD_SKIPPABLE: &[u8] = b"\x50\x2A\x4D\x18";
const MAGICS: [&[u8]; 3] = [GZIP, ZSTD, ZSTD_SKIPPABLE];

/// The most that one block of zstd holds.
pub const BLOCK_BYTES: usize = 128 << 10;

pub type Bytes = Box<dyn Read + Send>;

pub fn is_compressed(head: &[u8]) -> bool {
    MAGICS.iter().any(|magic| head.starts_with(magic))
}

/// Reads only as far as it takes to tell, since a pipe's first line may be one byte long.
pub fn read_head(from: &mut impl Read, magics: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while magics.iter().any(|magic| magic.len() > head.len() && magic.starts_with(&head)) {
        if from.take(1).read_to_end(&mut head)? == 0 {
            break;
        }
    }
    Ok(head)
}

/// `is_expected` if the file's name says that it is compressed. Plain text passes even then, since a download
/// may have unpacked it, but a file that ends or turns to zeros within its first bytes doesn't.
pub fn decompress(mut raw: Bytes, is_expected: bool) -> io::Result<Bytes> {
    let head = read_head(&mut raw, &MAGICS)?;
    let start = Cursor::new(head.clone());
    let codec = match &head[..] {
        GZIP => Codec::Gzip,
        ZSTD | ZSTD_SKIPPABLE => Codec::Zstd,
        other => {
            let before_zero = other.strip_suffix(b"\0").unwrap_or(other);
            if is_expected && MAGICS.iter().any(|magic| magic.starts_with(before_zero)) {
                let problem = "the compressed data is truncated: not even its first bytes are there";
                return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
            }
            return Ok(Box::new(BufReader::with_capacity(BLOCK_BYTES, start.chain(raw))));
        }
    };
    let packed = BufReader::with_capacity(BLOCK_BYTES, Underlying(Box::new(start.chain(raw))));
    Ok(Box::new(Members { codec, current: Some(codec.begin(packed)?) }))
}

/// Marks the errors of what lies under a decoder, which are no damage to the data.
struct Underlying(Bytes);

#[derive(Debug)]
struct UnderlyingError(io::Error);

impl fmt::Display for UnderlyingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for UnderlyingError {}

impl Read for Underlying {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(error.kind(), UnderlyingError(error)))
    }
}

type Packed = BufReader<Underlying>;

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
}

/// Of one member: a stretch that is compressed by itself, and ends in its own checksum.
enum Decoder {
    Gzip(Box<GzDecoder<Packed>>),
    Zstd(zstd::Decoder<'static, Packed>),
}

impl Codec {
    fn begin(self, packed: Packed) -> io::Result<Decoder> {
        Ok(match self {
            Codec::Gzip => Decoder::Gzip(Box::new(GzDecoder::new(packed))),
            Codec::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?.single_frame();
                // The most that `zstd --long` writes. Only a file that asks for such a window gets one.
                decoder.window_log_max(31)?;
                Decoder::Zstd(decoder)
            }
        })
    }

    fn explain(self, error: io::Error) -> io::Error {
        let error = match error.downcast::<UnderlyingError>() {
            Ok(UnderlyingError(cause)) => return cause,
            Err(own) => own,
        };
        let state = match error.kind() {
            io::ErrorKind::UnexpectedEof => "truncated".to_owned(),
            _ => format!("damaged ({error})"),
        };
        let program = match self {
            Codec::Gzip => "gzip",
            Codec::Zstd => "zstd",
        };
        let problem = format!(
            "the compressed data is {state}, so nothing vouches for its rows\n  \
             to read what decodes all the same, pipe it in: `{program} -dc FILE | jsonmill run JOB -`"
        );
        io::Error::new(io::ErrorKind::InvalidData, problem)
    }
}

/// All members of a file. Unlike the libraries' own readers, it takes zeros after one for padding.
struct Members {
    codec: Codec,
    /// `None` after the last.
    current: Option<Decoder>,
}

impl Members {
    fn read_on(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = match &mut self.current {
                Some(Decoder::Gzip(decoder)) => decoder.read(buffer)?,
                Some(Decoder::Zstd(decoder)) => decoder.read(buffer)?,
                None => return Ok(0),
            };
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let mut rest = match self.current.take() {
                Some(Decoder::Gzip(decoder)) => decoder.into_inner(),
                Some(Decoder::Zstd(decoder)) => decoder.finish(),
                None => return Ok(0),
            };
            if skip_zeros(&mut rest)?.has_more {
                self.current = Some(self.codec.begin(rest)?);
            }
        }
    }
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_on(buffer).map_err(|error| self.codec.explain(error))
    }
}

pub struct Zeros {
    pub count: u64,
    /// Another byte follows them.
    pub has_more: bool,
}

pub fn skip_zeros(from: &mut impl BufRead) -> io::Result<Zeros> {
    let mut count = 0;
    loop {
        let bytes = match from.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            other => other?,
        };
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(Zeros { count, has_more: !bytes.is_empty() });
        }
        from.consume(zeros);
        count += zeros as u64;
    }
}
