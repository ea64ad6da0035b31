//! Where bytes go: a stream, or a hidden file beside its destination that replaces it in one step.

use std::cell::Cell;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Crc;
use flate2::write::DeflateEncoder;

use crate::job::file::Compression;
use crate::store::{Staged, descriptor};
use crate::{Error, Result, console};

/// Compressors always get blocks of this size, so that their output doesn't depend on the batches.
const BLOCK_BYTES: usize = 128 << 10;

type Stream = Box<dyn Write + Send>;

/// Only standard output may lose its reader, so any other stream's broken pipe is a plain failure.
struct MustBeRead<W>(W);

impl<W: Write> Write for MustBeRead<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => io::Error::other("its reader has gone"),
            _ => error,
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A stream that the process was started with goes on where it is.
fn open_in_place(path: Option<&Path>) -> io::Result<Stream> {
    let Some(path) = path else { return Ok(console::stdout()) };
    Ok(match descriptor(path) {
        Some(1) => console::stdout(),
        Some(2) => Box::new(MustBeRead(io::stderr())),
        Some(_) => Box::new(MustBeRead(File::options().append(true).open(path)?)),
        None => {
            crate::store::identity(path).parent().map_or(Ok(()), fs::create_dir_all)?;
            Box::new(MustBeRead(File::create(path)?))
        }
    })
}

const GZIP_HEADER: &[u8] = b"\x1F\x8B\x08\0\0\0\0\0\0\xFF";

// `GzEncoder` can't be reset, and glibc doesn't reuse the aligned state of a new one for each file.
thread_local!(static DEFLATER: Cell<Option<DeflateEncoder<Stream>>> = const { Cell::new(None) });

enum Encoder {
    Plain(BufWriter<Stream>),
    Gzip(DeflateEncoder<Stream>, Crc),
    Zstd(zstd::Encoder<'static, Stream>),
}

pub struct Sink {
    encoder: Encoder,
    block: Vec<u8>,
    staged: Option<Staged>,
}

impl Sink {
    fn new(mut stream: Stream, compression: Option<Compression>, staged: Option<Staged>) -> io::Result<Sink> {
        let encoder = match compression {
            None => Encoder::Plain(BufWriter::with_capacity(16 << 10, stream)),
            Some(Compression::Gzip) => {
                stream.write_all(GZIP_HEADER)?;
                let mut deflater = DEFLATER.take().unwrap_or_else(|| {
                    DeflateEncoder::new(Box::new(io::sink()), flate2::Compression::new(3))
                });
                deflater.reset(stream)?;
                Encoder::Gzip(deflater, Crc::new())
            }
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(stream, 0)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
        };
        Ok(Sink { encoder, block: Vec::new(), staged })
    }

    /// Writes a file in place. No path is standard output.
    pub fn live(name: &str, path: Option<&Path>) -> Result<Sink> {
        open_in_place(path)
            .and_then(|stream| Sink::new(stream, None, None))
            .map_err(|error| Error::writing(name, error))
    }

    /// Goes on with a live file.
    pub fn append(name: &str, path: &Path) -> Result<Sink> {
        let file = File::options().append(true).open(path);
        file.and_then(|file| Sink::new(Box::new(file), None, None))
            .map_err(|error| Error::writing(name, error))
    }

    /// Standard output, a pipe or a device can't be replaced, and is written directly.
    pub fn staged(name: &str, path: Option<&Path>, compression: Option<Compression>) -> Result<Sink> {
        let (stream, staged): (Stream, _) = match path {
            Some(path)
                if descriptor(path).is_none() && !path.metadata().is_ok_and(|found| !found.is_file()) =>
            {
                Staged::create(name, path).map(|(staged, file)| (Box::new(file) as Stream, Some(staged)))?
            }
            _ => (open_in_place(path).map_err(|error| Error::writing(name, error))?, None),
        };
        Sink::new(stream, compression, staged).map_err(|error| Error::writing(name, error))
    }

    fn compress_block(&mut self) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Plain(_) => {}
            Encoder::Gzip(encoder, checksum) => {
                encoder.write_all(&self.block).map(|()| checksum.update(&self.block))?
            }
            Encoder::Zstd(encoder) => encoder.write_all(&self.block)?,
        }
        self.block.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Option<Staged>> {
        self.compress_block()?;
        match self.encoder {
            Encoder::Plain(mut stream) => stream.flush()?,
            Encoder::Gzip(mut deflater, checksum) => {
                let mut stream = deflater.reset(Box::new(io::sink()))?;
                DEFLATER.set(Some(deflater));
                stream
                    .write_all([checksum.sum(), checksum.amount()].map(u32::to_le_bytes).as_flattened())
                    .and_then(|()| stream.flush())?;
            }
            Encoder::Zstd(encoder) => encoder.finish()?.flush()?,
        }
        Ok(self.staged)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Encoder::Plain(stream) = &mut self.encoder {
            return stream.write(bytes);
        } else if self.block.len() == BLOCK_BYTES {
            self.compress_block()?;
        }
        self.block.write(&bytes[..bytes.len().min(BLOCK_BYTES - self.block.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Encoder::Plain(stream) = &mut self.encoder { stream.flush() } else { Ok(()) }
    }
}
