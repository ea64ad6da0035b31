//! A file or pipe as plain UTF-8 bytes: decompressed, decoded, and never blocking past a cancel.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::repair::{Repaired, Repairer};
use crate::store::compressed::{self, BLOCK_BYTES, Bytes, read_head};
use crate::store::{Content, RangeReader, Ranges};
use crate::{Control, Error};

const MARKS: [&[u8]; 3] = [b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"];

pub enum Stream {
    /// The bytes of a file from `offset` to `end`, which can be read again later.
    Plain { file: Arc<dyn Ranges>, offset: u64, end: u64 },
    /// Another thread reads, so that a silent pipe holds up no one, and inflating runs beside the rest.
    Pumped { blocks: Receiver<io::Result<Vec<u8>>>, current: Cursor<Vec<u8>>, is_pipe: bool },
}

impl Stream {
    pub fn open(
        content: Content,
        is_named_compressed: bool,
        encoding: Option<&'static Encoding>,
        repairer: Option<Repairer>,
        control: &Arc<Control>,
    ) -> io::Result<Stream> {
        let (raw, is_pipe): (Bytes, _) = match content {
            Content::Pipe(pipe) => (pipe, true),
            Content::Packed(stream) => (stream, false),
            Content::Ranges(file) => {
                let start = RangeReader { ranges: file.clone(), offset: 0 };
                let mut head = Vec::with_capacity(4);
                start.clone().take(4).read_to_end(&mut head)?;
                let is_marked = is_named_compressed
                    || compressed::is_compressed(&head)
                    || head.starts_with(MARKS[1])
                    || head.starts_with(MARKS[2]);
                if !is_marked && repairer.is_none() && encoding.is_none_or(|encoding| encoding == UTF_8) {
                    let offset = if head.starts_with(MARKS[0]) { 3 } else { 0 };
                    return Ok(Stream::Plain { file, offset, end: u64::MAX });
                }
                (Box::new(start), false)
            }
        };
        let (sender, blocks) = sync_channel(8);
        let failures = sender.clone();
        let raw = Counted(raw, control.clone());
        let control = control.clone();
        let pump = move || {
            let bytes = compressed::decompress(Box::new(raw), is_named_compressed)?;
            let mut text = decode(bytes, encoding)?;
            let mut block = vec![0; BLOCK_BYTES];
            if let Some(repairer) = repairer {
                text = Box::new(Repaired::new(text, repairer));
            }
            loop {
                match text.read(&mut block) {
                    Ok(read) if read == 0 || sender.send(Ok(block[..read].to_vec())).is_err() => {
                        return Ok(());
                    }
                    Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                    _ if is_pipe && control.is_draining() => return Ok(()),
                    _ => {}
                }
            }
        };
        std::thread::Builder::new().spawn(move || {
            // A thread that just went away would look like the end of the file.
            if let Err(error) =
                Error::catch(|| Ok(pump())).unwrap_or_else(|panic| Err(io::Error::other(panic)))
            {
                let _ = failures.send(Err(error));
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
