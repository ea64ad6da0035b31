//! Where bytes go: a stream, or a hidden file beside its destination that replaces it in one step.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::Crc;
use flate2::write::DeflateEncoder;

use crate::job::file::Compression;
use crate::parallel::lock;
use crate::{Error, Result};

/// Compressors always get blocks of this size, so that their output doesn't depend on the batches.
const BLOCK_BYTES: usize = 128 << 10;

/// All staged files of the process, for a stop that can't wait for their owners.
static STAGED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Held while files are being published, which a stop must not cut in half.
pub static PUBLISHING: Mutex<()> = Mutex::new(());

/// Removes all staged files and calls `exit`, unless publishing has begun.
pub fn abandon_staged_files(exit: impl FnOnce()) {
    if let Ok(_held) = PUBLISHING.try_lock() {
        let staged = lock(&STAGED);
        staged.iter().for_each(|path| _ = fs::remove_file(path));
        exit();
    }
}

/// A file that waits to be published. Dropped, it is removed, and so are the folders made for it.
pub struct Staged {
    name: String,
    pub temporary: PathBuf,
    pub destination: PathBuf,
    created_folders: usize,
}

impl Staged {
    pub fn create(name: &str, path: &Path) -> Result<(Staged, File)> {
        let destination = super::identity(path);
        let folder = destination.parent().unwrap_or(Path::new("/"));
        let created_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
        let create = || {
            if destination.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            fs::create_dir_all(folder)?;
            // Made as any other file is, so that it gets the usual permissions rather than private ones.
            let made = tempfile::Builder::new()
                .prefix(".jsonmill-")
                .suffix(".tmp")
                .make_in(folder, |path| File::create_new(path))?;
            if let Ok(old) = destination.metadata() {
                made.as_file().set_permissions(old.permissions())?;
            }
            made.keep().map_err(|error| error.error)
        };
        let (file, temporary) = create().map_err(|error: io::Error| Error::writing(name, error))?;
        lock(&STAGED).insert(temporary.clone());
        Ok((Staged { name: name.to_owned(), temporary, destination, created_folders }, file))
    }

    pub fn publish(mut self) -> Result<()> {
        self.created_folders = 0;
        fs::rename(&self.temporary, &self.destination).map_err(|error| Error::writing(&self.name, error))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
        lock(&STAGED).remove(&self.temporary);
        let _ = self.temporary.ancestors().skip(1).take(self.created_folders).try_for_each(fs::remove_dir);
    }
}

type Stream = Box<dyn Write + Send>;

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
        let stream = path.map_or(Ok(Box::new(io::stdout()) as Stream), |path| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            Ok(Box::new(File::create(path)?))
        });
        stream.and_then(|stream| Sink::new(stream, None, None)).map_err(|error| Error::writing(name, error))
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
            None => (Box::new(io::stdout()), None),
            Some(path) if path.metadata().is_ok_and(|found| !found.is_file()) => {
                (Box::new(File::create(path).map_err(|error| Error::writing(name, error))?), None)
            }
            Some(path) => {
                Staged::create(name, path).map(|(staged, file)| (Box::new(file) as Stream, Some(staged)))?
            }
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
