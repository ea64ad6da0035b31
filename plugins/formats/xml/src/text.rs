//! A file's bytes as the text that the parser reads: UTF-8 with plain line feeds, and no character that XML forbids.
//!
//! The parser counts no lines, and holds a tag or a text of any length. So both are watched here.

use std::io::{self, BufRead, Chain, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use jsonmill_sdk::{Error, Result, Settings};
use quick_xml::events::Event;

const CHUNK_BYTES: usize = 64 << 10;
/// Far more than any XML declaration needs.
const HEAD_BYTES: u64 = 1024;

pub struct XmlText<R> {
    file: Chain<Cursor<Vec<u8>>, R>,
    decoder: Decoder,
    settings: Settings,
    chunk: Vec<u8>,
    /// How much of the chunk the parser has taken.
    taken: usize,
    /// The line at `chunk[counted]`. Lines are only counted when one is asked for.
    line: u64,
    counted: usize,
    /// What is wrong right after the chunk. It is raised when the parser gets there, so that it has its line.
    fault: Option<String>,
    has_ended: bool,
    ends_in_return: bool,
    /// The whole chunks that the present token has run over.
    token_bytes: Option<u64>,
    earlier_bytes: u64,
}

impl<R: BufRead> XmlText<R> {
    /// A byte order mark decides the encoding; without one `given` does, and then the XML declaration.
    pub fn new(mut file: R, given: Option<&'static Encoding>, settings: &Settings) -> Result<XmlText<R>> {
        let mut head = Vec::new();
        file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let encoding = match given {
            Some(encoding) => encoding,
            None => declared_encoding(&head)?,
        };
        Ok(XmlText {
            file: Cursor::new(head).chain(file),
            decoder: encoding.new_decoder(),
            settings: settings.clone(),
            chunk: Vec::new(),
            taken: 0,
            line: 1,
            counted: 0,
            fault: None,
            has_ended: false,
            ends_in_return: false,
            token_bytes: None,
            earlier_bytes: 0,
        })
    }

    /// The line that the parser has reached.
    pub fn line(&mut self) -> u64 {
        self.line += memchr::memchr_iter(b'\n', &self.chunk[self.counted..self.taken]).count() as u64;
        self.counted = self.taken;
        self.line
    }

    pub fn bytes_taken(&self) -> u64 {
        self.earlier_bytes + self.taken as u64
    }

    /// Says that the parser holds nothing of what it has taken so far.
    pub fn begin_token(&mut self) {
        self.token_bytes = None;
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        // The token may have begun at the very end of its first chunk, so that one isn't counted.
        let token_bytes = self.token_bytes.map_or(0, |bytes| bytes + self.chunk.len() as u64);
        self.token_bytes = Some(token_bytes);
        self.settings.check_size(token_bytes).map_err(io::Error::other)?;

        self.line();
        self.earlier_bytes += self.chunk.len() as u64;
        self.chunk.clear();
        self.taken = 0;
        self.counted = 0;
        while self.chunk.is_empty() {
            if let Some(fault) = &self.fault {
                return Err(io::Error::other(fault.clone()));
            }
            if self.has_ended {
                break;
            }
            self.decode()?;
            self.normalize_line_ends();
            self.stop_at_control_character();
        }
        Ok(())
    }

    fn decode(&mut self) -> io::Result<()> {
        let bytes = self.file.fill_buf()?;
        let is_last = bytes.is_empty();
        self.chunk.resize(CHUNK_BYTES, 0);
        let (outcome, read, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, &mut self.chunk, is_last);
        self.file.consume(read);
        self.chunk.truncate(written);
        self.has_ended = is_last;
        if let DecoderResult::Malformed(..) = outcome {
            let name = self.decoder.encoding().name();
            self.fault = Some(format!("the text is not {name}; if it has another encoding, set `encoding`"));
        }
        Ok(())
    }

    /// XML reads both CR LF and a lone CR as LF.
    fn normalize_line_ends(&mut self) {
        if !self.ends_in_return && memchr::memchr(b'\r', &self.chunk).is_none() {
            return;
        }
        self.chunk.retain_mut(|byte| {
            let completes_pair = self.ends_in_return && *byte == b'\n';
            self.ends_in_return = *byte == b'\r';
            if self.ends_in_return {
                *byte = b'\n';
            }
            !completes_pair
        });
    }

    /// The parser lets these pass. They are how damage shows, such as a stretch of zeros in place of some records.
    fn stop_at_control_character(&mut self) {
        let is_forbidden = |byte: u8| (byte < b' ') & (byte != b'\n') & (byte != b'\t');
        // Without an early exit, this loop is vectorized.
        let has_any = self.chunk.iter().fold(false, |found, &byte| found | is_forbidden(byte));
        if has_any && let Some(at) = self.chunk.iter().position(|&byte| is_forbidden(byte)) {
            self.fault = Some(format!("XML can't hold the control character U+{:04X}", self.chunk[at]));
            self.chunk.truncate(at);
        }
    }
}

fn declared_encoding(head: &[u8]) -> Result<&'static Encoding> {
    match head {
        [b'<', 0, ..] => return Ok(UTF_16LE),
        [0, b'<', ..] => return Ok(UTF_16BE),
        _ => {}
    }
    let mut parser = quick_xml::Reader::from_reader(head.trim_ascii_start());
    let Ok(Event::Decl(declaration)) = parser.read_event() else { return Ok(UTF_8) };
    let Some(Ok(label)) = declaration.encoding() else { return Ok(UTF_8) };
    match Encoding::for_label_no_replacement(label.as_bytes()) {
        // The declaration was just read as ASCII, so one that says UTF-16 is wrong. .NET writes such files.
        Some(encoding) => Ok(encoding.output_encoding()),
        None => Err(Error::fail(format!("line 1: the encoding {} is unknown", Error::excerpt(&label)))),
    }
}

impl<R: BufRead> BufRead for XmlText<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.chunk.len() {
            self.refill()?;
        }
        Ok(&self.chunk[self.taken..])
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.taken += bytes;
    }
}

impl<R: BufRead> Read for XmlText<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}
