//! A window on a file's text: UTF-8 with plain line feeds, and no character that XML forbids.

use std::cell::Cell;
use std::io::{self, BufRead, Chain, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use jsonmill_sdk::{Error, Result};
use quick_xml::events::Event;

const CHUNK_BYTES: usize = 64 << 10;
/// Far more than any XML declaration needs.
const HEAD_BYTES: u64 = 1024;

pub struct XmlText<R> {
    file: Chain<Cursor<Vec<u8>>, R>,
    decoder: Decoder,
    /// The bytes that were last decoded, on their way into the window.
    chunk: Vec<u8>,
    window: String,
    /// The bytes that have left the window.
    earlier_bytes: u64,
    /// The line at `window[counted]`. Lines are only counted when one is asked for.
    line: Cell<u64>,
    counted: Cell<usize>,
    /// What is wrong right after the window. It is raised when the reader gets there, so that it has its line.
    fault: Option<String>,
    has_ended: bool,
    ends_in_return: bool,
}

impl<R: BufRead> XmlText<R> {
    /// A byte order mark decides the encoding; without one `given` does, and then the XML declaration.
    pub fn new(mut file: R, given: Option<&'static Encoding>) -> Result<XmlText<R>> {
        let mut head = Vec::new();
        file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let encoding = match given {
            Some(encoding) => encoding,
            None => declared_encoding(&head)?,
        };
        Ok(XmlText {
            file: Cursor::new(head).chain(file),
            decoder: encoding.new_decoder(),
            chunk: Vec::new(),
            window: String::new(),
            earlier_bytes: 0,
            line: Cell::new(1),
            counted: Cell::new(0),
            fault: None,
            has_ended: false,
            ends_in_return: false,
        })
    }

    pub fn window(&self) -> &str {
        &self.window
    }

    /// The line at this place in the window, which must not lie before one that was asked for earlier.
    pub fn line_at(&self, offset: usize) -> u64 {
        let passed = &self.window.as_bytes()[self.counted.replace(offset)..offset];
        self.line.set(self.line.get() + memchr::memchr_iter(b'\n', passed).count() as u64);
        self.line.get()
    }

    /// The length of the file's text up to this place in the window.
    pub fn bytes_before(&self, offset: usize) -> u64 {
        self.earlier_bytes + offset as u64
    }

    /// Drops the window's first `done` bytes, reads on, and says whether there was more. After an error, the window
    /// ends where the fault is.
    pub fn move_on(&mut self, done: usize) -> Result<bool> {
        self.line_at(done);
        self.counted.set(0);
        self.earlier_bytes += done as u64;
        self.window.drain(..done);

        // What is kept is the start of a token, which is searched anew each time. Doubling keeps that work linear.
        let kept = self.window.len();
        while self.window.len() <= 2 * kept && self.fault.is_none() && !self.has_ended {
            self.decode()?;
            self.normalize_line_ends();
            self.stop_at_control_character();
            self.window.push_str(simdutf8::basic::from_utf8(&self.chunk).map_err(Error::fail)?);
        }
        let has_grown = self.window.len() > kept;
        match &self.fault {
            Some(fault) if !has_grown => Err(Error::fail(fault)),
            _ => Ok(has_grown),
        }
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

    /// These are how damage shows, such as a stretch of zeros in place of some records.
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
