//! The body of an answer, read to its end: into memory, or if it is large into a temporary file.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};

use jsonmill_sdk::{Error, Result, Settings};

use super::fault::connection_failed;

/// The size from which the host, too, leaves a document on disk.
const LARGE_BYTES: u64 = 1 << 20;
/// So much is read of a failure's body.
const FAILURE_BYTES: u64 = 16 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{FEFF}".as_bytes();

#[derive(Default)]
pub struct Content {
    /// Of a failure or a large body, only the start.
    pub text: String,
    /// Bytes that are not UTF-8 have been replaced in `text`, so it is good for messages only.
    pub is_lossy: bool,
    /// All of a large body.
    pub file: Option<File>,
    /// Equal bodies have the same, within one run.
    pub hash: u64,
}

fn temporary_file_failed(cause: std::io::Error) -> Error {
    Error::fail(format!("can't keep an answer in the temporary folder (set TMPDIR to move it): {cause}"))
}

/// Undoes the `Content-Encoding`.
fn decoded(body: ureq::Body, encoding: &str) -> Result<Box<dyn Read>> {
    // Not even gzip's header is there.
    if body.content_length() == Some(0) {
        return Ok(Box::new(body.into_reader()));
    }
    match encoding.trim().to_ascii_lowercase().as_str() {
        "" | "identity" => Ok(Box::new(body.into_reader())),
        "gzip" | "x-gzip" => Ok(Box::new(flate2::read::MultiGzDecoder::new(body.into_reader()))),
        other => Err(Error::fail(format!("the answer is encoded as `{other}`, and only gzip is read"))),
    }
}

/// Adds up to `most` bytes, and says whether there were as many, so that more may follow.
fn read_up_to(reader: &mut dyn Read, most: u64, bytes: &mut Vec<u8>) -> Result<bool> {
    match reader.take(most).read_to_end(bytes) {
        Ok(count) => Ok(count as u64 == most),
        Err(cause) => Err(connection_failed(cause.into()).context("the answer is cut short or damaged")),
    }
}

impl Content {
    /// The status is the failure, and whatever can be read of the body only explains it.
    pub fn of_failure(body: ureq::Body, encoding: &str) -> Content {
        let mut bytes = Vec::new();
        if let Ok(mut reader) = decoded(body, encoding) {
            let _ = read_up_to(&mut reader, FAILURE_BYTES, &mut bytes);
        }
        Content { text: String::from_utf8_lossy(&bytes).into_owned(), ..Content::default() }
    }

    pub fn of_success(body: ureq::Body, encoding: &str, settings: &Settings) -> Result<Content> {
        let mut reader = decoded(body, encoding)?;
        let mut bytes = Vec::new();
        let is_large = read_up_to(&mut reader, LARGE_BYTES, &mut bytes)?;
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        if is_large {
            if let [b'{' | b'[', ..] = bytes.trim_ascii_start() {
                return Content::spool(bytes, &mut reader, settings);
            }
            // Only an array or object can be read in parts.
            read_up_to(&mut reader, settings.record_bytes as u64, &mut bytes)?;
            settings.check_size(bytes.len() as u64).map_err(Error::fail)?;
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        let mut content = Content { hash: hasher.finish(), ..Content::default() };
        match String::from_utf8(bytes) {
            Ok(text) => content.text = text,
            // That is no fault yet, since an output may not care what the server says to a row that it has taken.
            Err(error) => {
                content.text = String::from_utf8_lossy(error.as_bytes()).into_owned();
                content.is_lossy = true;
            }
        }
        Ok(content)
    }

    /// `block` is what has been read so far.
    fn spool(mut block: Vec<u8>, rest: &mut dyn Read, settings: &Settings) -> Result<Content> {
        let text = String::from_utf8_lossy(&block).into_owned();
        let mut file = tempfile::tempfile_in(&settings.temporary_folder).map_err(temporary_file_failed)?;
        let mut hasher = DefaultHasher::new();
        while !block.is_empty() {
            hasher.write(&block);
            file.write_all(&block).map_err(temporary_file_failed)?;
            block.clear();
            read_up_to(rest, LARGE_BYTES, &mut block)?;
        }
        Ok(Content { text, is_lossy: false, file: Some(file), hash: hasher.finish() })
    }
}
