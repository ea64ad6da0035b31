//! An address with `{column}` in it. A row's values fill in names, and never choose where a request goes.

use jsonmill_sdk::{Code, Column, Error, Result, Row, TemplatePart, parse_template};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::request::parse_url;

/// All but the unreserved characters of RFC 3986, which mean nothing special in any part of an address.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The client can't send much more, and hardly a server takes as much.
const MOST_URL_BYTES: usize = 60_000;
/// In a web address, a backslash parts segments as a slash does.
const SLASHES: [char; 2] = ['/', '\\'];
const PATH_ENDS: [char; 2] = ['?', '#'];

#[derive(Clone)]
pub struct UrlTemplate {
    /// The address without any values. All that are filled in have its origin.
    pub bare: Url,
    pieces: Vec<Piece>,
}

#[derive(Clone)]
enum Piece {
    Text(String),
    Column { name: String, column: Column, is_in_path: bool },
}

impl UrlTemplate {
    pub fn plan(spelled: &str, mut find_column: impl FnMut(&str) -> Result<Column>) -> Result<UrlTemplate> {
        let mut bare = String::new();
        let mut pieces = Vec::new();
        for part in parse_template(spelled).map_err(|error| Error::option("url", error))? {
            match part {
                TemplatePart::Text(text) => {
                    bare += text;
                    pieces.push(Piece::Text(text.to_owned()));
                }
                TemplatePart::Name(name) if !is_past_origin(&bare) => {
                    let problem =
                        format!("`{{{name}}}` must come after the `/` that ends the host and the port");
                    return Err(Error::option("url", problem));
                }
                TemplatePart::Name(name) => {
                    let column = find_column(name).map_err(|error| Error::option("url", error))?;
                    let is_in_path = !bare.contains(PATH_ENDS);
                    pieces.push(Piece::Column { name: name.to_owned(), column, is_in_path });
                }
            }
        }
        Ok(UrlTemplate { bare: parse_url("url", &bare)?, pieces })
    }

    pub fn has_columns(&self) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::Column { .. }))
    }

    /// The error rejects the row.
    pub fn fill(&self, row: &Row) -> Result<Url> {
        let mut address = String::new();
        let mut values_in_path = Vec::new();
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => address += text,
                Piece::Column { name, column, is_in_path } => {
                    let missing = |what| {
                        Error::reject(Code::MISSING_VALUE, format!("`{name}` is {what}, and `url` needs it"))
                    };
                    let value = row.get(*column).text().ok_or_else(|| missing("null"))?;
                    if *is_in_path {
                        // `/users/{id}` would become the address of all users.
                        if value.is_empty() {
                            return Err(missing("empty"));
                        }
                        values_in_path.push((name, address.len()));
                    }
                    address.extend(utf8_percent_encode(&value, ENCODED));
                }
            }
        }
        if address.len() > MOST_URL_BYTES {
            return Err(Error::reject(
                Code::LIMIT,
                format!("the address would have more than {MOST_URL_BYTES} bytes"),
            ));
        }
        for (name, offset) in values_in_path {
            if leaves_its_place(segment_at(&address, offset)) {
                return Err(Error::reject(
                    Code::BAD_VALUE,
                    format!("`{name}` would lead to another path than `url` names"),
                ));
            }
        }
        Url::parse(&address)
            .map_err(|cause| Error::reject(Code::BAD_VALUE, format!("no valid address: {cause}")))
    }
}

/// Whether nothing that follows this start of an address can change its origin.
fn is_past_origin(start: &str) -> bool {
    let has_ended = start.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
    has_ended && parse_url("url", start).is_ok()
}

/// The whole segment of the path, since two values or a value and the text beside it can make `..` together.
fn segment_at(address: &str, offset: usize) -> &str {
    let start = address[..offset].rfind(SLASHES).map_or(0, |slash| slash + 1);
    let is_end = |character| SLASHES.contains(&character) || PATH_ENDS.contains(&character);
    address[start..].split(is_end).next().unwrap_or_default()
}

/// Some servers decode `%2F` before they resolve the dots, so a segment is judged as they would see it.
fn leaves_its_place(segment: &str) -> bool {
    let decoded = percent_decode_str(segment).decode_utf8_lossy();
    let climbs = decoded.split(SLASHES).any(|part| part == "..");
    let names_nothing = decoded.split(SLASHES).all(|part| part.is_empty() || part == ".");
    climbs || names_nothing
}
