//! The texts of cells, by number: first the workbook's shared strings, then those that a sheet spells out.
//!
//! They can be most of a workbook, so they go to temporary files once they pass their share of `memory_bytes`.

use std::borrow::Cow;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};

use jsonmill_sdk::{Result, Settings};
use tempfile::{SpooledTempFile, spooled_tempfile_in};

use super::package::{Package, XmlToken, damaged};

const OFFSET_BYTES: u64 = size_of::<u64>() as u64;

pub struct TextWriter<'a> {
    bytes: BufWriter<SpooledTempFile>,
    /// Where each text begins, and the last one ends.
    offsets: BufWriter<SpooledTempFile>,
    length: u64,
    count: u64,
    null_texts: &'a [String],
    /// A bit for each shared string.
    null_bits: Vec<u64>,
    shared_count: u64,
}

impl<'a> TextWriter<'a> {
    /// `null_texts` mean null, as the empty text does.
    pub fn new(null_texts: &'a [String], settings: &Settings) -> Result<TextWriter<'a>> {
        let spool = |bytes| BufWriter::new(spooled_tempfile_in(bytes, &settings.temporary_folder));
        let mut offsets = spool(settings.memory_bytes / 8);
        offsets.write_all(&0u64.to_le_bytes())?;
        let bytes = spool(settings.memory_bytes / 2);
        Ok(TextWriter {
            bytes,
            offsets,
            length: 0,
            count: 0,
            null_texts,
            null_bits: Vec::new(),
            shared_count: 0,
        })
    }

    /// This must come before any other text is added.
    pub fn add_shared_strings(
        &mut self,
        package: &mut Package,
        part: &str,
        settings: &Settings,
    ) -> Result<()> {
        let mut string = RichText::default();
        package.read_part(part, |token| {
            let XmlToken::End("si") = token else { return string.take_in(&token, settings) };
            let text = unescape(&string.text);
            let (word, bit) = place_of_bit(self.add(&text)?);
            self.null_bits.resize(word + 1, 0);
            if self.means_null(&text) {
                self.null_bits[word] |= bit;
            }
            string.text.clear();
            Ok(())
        })?;
        self.shared_count = self.count;
        Ok(())
    }

    /// The number of a cell's shared string, unless that means null.
    pub fn shared(&self, index: &str) -> Result<Option<u64>> {
        let number = index.parse().ok().filter(|&number| number < self.shared_count);
        let number = number.ok_or_else(|| damaged("a cell refers to a string that it lacks"))?;
        let (word, bit) = place_of_bit(number);
        Ok(if self.null_bits[word] & bit == 0 { Some(number) } else { None })
    }

    pub fn means_null(&self, text: &str) -> bool {
        text.is_empty() || self.null_texts.iter().any(|null| null == text)
    }

    pub fn add(&mut self, text: &str) -> Result<u64> {
        self.bytes.write_all(text.as_bytes())?;
        self.length += text.len() as u64;
        self.offsets.write_all(&self.length.to_le_bytes())?;
        self.count += 1;
        Ok(self.count - 1)
    }

    pub fn finish(self) -> Result<Texts> {
        let bytes = self.bytes.into_inner().map_err(|error| error.into_error())?;
        let offsets = self.offsets.into_inner().map_err(|error| error.into_error())?;
        Ok(Texts { bytes, offsets })
    }
}

fn place_of_bit(number: u64) -> (usize, u64) {
    ((number / 64) as usize, 1 << (number % 64))
}

pub struct Texts {
    bytes: SpooledTempFile,
    offsets: SpooledTempFile,
}

impl Texts {
    pub fn get(&mut self, number: u64) -> Result<String> {
        let mut bounds = [[0; OFFSET_BYTES as usize]; 2];
        self.offsets.seek(SeekFrom::Start(number * OFFSET_BYTES))?;
        self.offsets.read_exact(bounds.as_flattened_mut())?;
        let [start, end] = bounds.map(u64::from_le_bytes);

        let mut text = vec![0; (end - start) as usize];
        self.bytes.seek(SeekFrom::Start(start))?;
        self.bytes.read_exact(&mut text)?;
        String::from_utf8(text).map_err(damaged)
    }
}

/// Gathers the text of a shared or inline string from its runs, without the phonetic hints of Japanese text.
#[derive(Default)]
pub struct RichText {
    pub text: String,
    is_in_text: bool,
    is_in_hint: bool,
}

impl RichText {
    pub fn take_in(&mut self, token: &XmlToken, settings: &Settings) -> Result<()> {
        match token {
            XmlToken::Start("t", _) => self.is_in_text = true,
            XmlToken::End("t") => self.is_in_text = false,
            XmlToken::Start("rPh", _) => self.is_in_hint = true,
            XmlToken::End("rPh") => self.is_in_hint = false,
            XmlToken::Text(piece) if self.is_in_text && !self.is_in_hint => {
                settings.check_size((self.text.len() + piece.len()) as u64)?;
                self.text.push_str(piece);
            }
            _ => {}
        }
        Ok(())
    }
}

/// A character that XML can't hold is written as `_x000D_`, and the underscore of such a text as `_x005F_`.
pub fn unescape(mut text: &str) -> Cow<'_, str> {
    if !text.contains("_x") {
        return text.into();
    }
    let mut plain = String::new();
    while let Some(at) = text.find("_x") {
        plain.push_str(&text[..at]);
        text = &text[at..];
        let mut units = Vec::new();
        while let Some((unit, after)) = split_escape(text) {
            units.push(unit);
            text = after;
        }
        plain.push_str(&String::from_utf16_lossy(&units));
        if units.is_empty() {
            plain.push('_');
            text = &text[1..];
        }
    }
    (plain + text).into()
}

/// The UTF-16 unit that the text begins with an escape of, and what follows.
fn split_escape(text: &str) -> Option<(u16, &str)> {
    let (digits, after) = text.strip_prefix("_x")?.split_at_checked(4)?;
    // `from_str_radix` would take a sign.
    if digits.starts_with('+') {
        return None;
    }
    Some((u16::from_str_radix(digits, 16).ok()?, after.strip_prefix('_')?))
}
