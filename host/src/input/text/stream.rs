//! A file or pipe as plain UTF-8 bytes: decompressed, decoded, and never blocking past a cancel.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::repair::{Repaired, Repairer};
use crate::store::compressed::{self, BLOCK_BYTES, Bytes, read_head};
use crate::store::{Content, RangeReader, Ranges};
use crate::{Control, Error};

/// The byte order marks of UTF-8 and UTF-16.
const MARKS: [&[u8]; 3] = [b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"];

/// Enough for such a mark, and for the signature of gzip or zstd.
const HEAD_BYTES: u64 = 4;
/// How far the thread that inflates may run ahead of the reader.
const BLOCKS_AHEAD: usize = 8;

pub enum Stream {
    /// The bytes of a file from `offset` to `end`, which can be read again later.
    Plain { file: Arc<dyn Ranges>, offset: u64, end: u64 },
    /// Another thread reads, so that a silent pipe holds up no one, and inflating runs beside the rest.
    Pumped { blocks: Receiver<io::Result<Vec<u8>>>, current: Cursor<Vec<u8>>, is_pipe: bool },
}

/// What a format wants of a file's bytes, once they are decompressed.
pub enum Decoding {
    /// UTF-8, without a byte order mark. Such a mark overrules the `encoding`.
    Text { encoding: Option<&'static Encoding>, repairer: Option<Repairer> },
    /// The bytes as they are, from first to last.
    Bytes,
    /// The bytes as they are, to be read in any order.
    BytesInAnyOrder,
}

impl Decoding {
    /// The offset from which a file with this start can be used as it lies, if it can.
    fn plain_start(&self, head: &[u8]) -> Option<u64> {
        let Decoding::Text { encoding, repairer } = self else { return Some(0) };
        let marked = Encoding::for_bom(head);
        let is_utf8 = |encoding: Option<&Encoding>| encoding.is_none_or(|encoding| encoding == UTF_8);
        if repairer.is_some() || !is_utf8(*encoding) || !is_utf8(marked.map(|(encoding, _)| encoding)) {
            return None;
        }
        Some(marked.map_or(0, |(_, length)| length as u64))
    }

    fn apply(self, bytes: Bytes) -> io::Result<Bytes> {
        let Decoding::Text { encoding, repairer } = self else { return Ok(bytes) };
        let text = decode(bytes, encoding)?;
        match repairer {
            Some(repairer) => Ok(Box::new(Repaired::new(text, repairer))),
            None => Ok(text),
        }
    }
}

impl Stream {
    pub fn open(
        content: Content,
        is_named_compressed: bool,
        decoding: Decoding,
        control: &Arc<Control>,
    ) -> io::Result<Stream> {
        let is_pipe = matches!(content, Content::Pipe(_));
        let wants_ranges = matches!(decoding, Decoding::BytesInAnyOrder) && !is_named_compressed;
        let raw: Bytes = match content {
            Content::Pipe(stream) | Content::Packed(stream) => stream,
            Content::Remote(file) if wants_ranges => {
                return Stream::open(Content::Ranges(file.into_ranges()?), false, decoding, control);
            }
            Content::Remote(file) => file.into_stream(),
            Content::Ranges(file) => {
                let start = RangeReader { ranges: file.clone(), offset: 0 };
                let mut head = Vec::new();
                start.clone().take(HEAD_BYTES).read_to_end(&mut head)?;
                let is_compressed = is_named_compressed || compressed::is_compressed(&head);
                if !is_compressed && let Some(offset) = decoding.plain_start(&head) {
                    return Ok(Stream::Plain { file, offset, end: u64::MAX });
                }
                Box::new(start)
            }
        };
        let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
        let raw = Counted(raw, control.clone());
        let control = control.clone();
        std::thread::Builder::new().spawn(move || {
            let work = || {
                let bytes = compressed::decompress(Box::new(raw), is_named_compressed)?;
                pump(decoding.apply(bytes)?, &sender, || is_pipe && control.is_draining())
            };
            // A thread that just went away would look like the end of the file.
            let outcome = Error::catch(|| Ok(work())).unwrap_or_else(|panic| Err(io::Error::other(panic)));
            if let Err(error) = outcome {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Stream::Pumped { blocks, current: Cursor::default(), is_pipe })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Stream {
        Stream::Pumped { blocks: sync_channel(0).1, current: Cursor::new(bytes), is_pipe: false }
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self, Stream::Pumped { is_pipe: true, .. })
    }

    /// As `Read::read`, but `None` if nothing came in time.
    pub fn read(&mut self, buffer: &mut [u8], patience: Duration) -> io::Result<Option<usize>> {
        match self {
            Stream::Plain { file, offset, end } => {
                let length = (*end - *offset).min(buffer.len() as u64) as usize;
                let read = if length == 0 { 0 } else { file.read_at(*offset, &mut buffer[..length])? };
                *offset += read as u64;
                Ok(Some(read))
            }
            Stream::Pumped { blocks, current, .. } => {
                if current.fill_buf()?.is_empty() {
                    match blocks.recv_timeout(patience) {
                        Ok(block) => *current = Cursor::new(block?),
                        Err(RecvTimeoutError::Timeout) => return Ok(None),
                        Err(RecvTimeoutError::Disconnected) => {}
                    }
                }
                current.read(buffer).map(Some)
            }
        }
    }
}

/// Sends all bytes on, unless the reader has gone or `should_stop` says so.
fn pump(
    mut bytes: Bytes,
    sender: &SyncSender<io::Result<Vec<u8>>>,
    should_stop: impl Fn() -> bool,
) -> io::Result<()> {
    let mut block = vec![0; BLOCK_BYTES];
    loop {
        match bytes.read(&mut block) {
            Ok(0) => return Ok(()),
            Ok(read) => {
                let is_received = sender.send(Ok(block[..read].to_vec())).is_ok();
                if !is_received {
                    return Ok(());
                }
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        if should_stop() {
            return Ok(());
        }
    }
}

/// Counts what is read as the run's progress.
struct Counted(Bytes, Arc<Control>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.count_bytes(read))
    }
}

fn decode(mut bytes: Bytes, named: Option<&'static Encoding>) -> io::Result<Bytes> {
    let mut head = read_head(&mut bytes, &MARKS)?;
    let marked = Encoding::for_bom(&head).inspect(|_| head.clear()).map(|mark| mark.0);
    let whole = Cursor::new(head).chain(bytes);
    Ok(match marked.or(named).filter(|&encoding| encoding != UTF_8) {
        Some(encoding) => {
            let decoder = Some(encoding.new_decoder_without_bom_handling());
            Box::new(Strict { from: BufReader::with_capacity(BLOCK_BYTES, Box::new(whole)), decoder })
        }
        None => Box::new(whole),
    })
}

/// Decodes to UTF-8, but writes the byte 0xFF for a malformed sequence where encoding_rs_io would
/// write U+FFFD. That one record then fails the UTF-8 check like any other.
struct Strict {
    from: BufReader<Bytes>,
    decoder: Option<Decoder>,
}

impl Read for Strict {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let source = self.from.fill_buf()?;
            let last = source.is_empty();
            let room = buffer.len() - 1;
            let (result, read, mut written) =
                decoder.decode_to_utf8_without_replacement(source, &mut buffer[..room], last);
            self.from.consume(read);
            if let DecoderResult::Malformed(..) = result {
                buffer[written] = 0xFF;
                written += 1;
            } else if last {
                self.decoder = None;
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
