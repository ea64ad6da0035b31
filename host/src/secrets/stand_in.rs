//! Secrets in what is stored and must be read back. A short hash stands in for each, as in `${env#1a2b3c4d}`.

use std::borrow::Cow;

use super::{Known, change_strings, replace, spelling};
use crate::digits::hash;

pub const OPENING: &str = "${env#";

pub fn stand_in(secret: &str) -> String {
    format!("{OPENING}{:08x}}}", hash(secret) as u32)
}

fn known_spellings() -> Vec<String> {
    Known::with(|secrets| secrets.iter().flat_map(|secret| spelling::usual_spellings(secret)).collect())
}

/// Puts a stand-in for each secret within the strings of JSON text.
pub fn seal_json(json: &str) -> Cow<'_, str> {
    let spellings = known_spellings();
    if spellings.is_empty() {
        return Cow::Borrowed(json);
    }
    change_strings(json, |text| replace(text, &spelling::find_literally(text, &spellings), stand_in))
}

/// Undoes [`seal_json`], for the secrets that are still known.
pub fn unseal_json(json: &str) -> Cow<'_, str> {
    let spellings = known_spellings();
    change_strings(json, |text| {
        if !text.contains(OPENING) {
            return Cow::Borrowed(text);
        }
        Cow::Owned(
            spellings.iter().fold(text.to_owned(), |text, secret| text.replace(&stand_in(secret), secret)),
        )
    })
}
