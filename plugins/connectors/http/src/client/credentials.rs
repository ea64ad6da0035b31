//! Tells the host of the secrets in a request, since an answer may repeat them and a message may quote that.
//!
//! The host knows passwords and the values of `${env:..}` by itself. These are the others.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jsonmill_sdk::{Error, Result, declare_secret};
use percent_encoding::percent_decode_str;
use ureq::http::HeaderValue;
use url::Url;

const HEADER_ENDINGS: [&str; 5] = ["auth", "key", "token", "session", "signature"];
const PARAMETER_NAMES: [&str; 3] = ["auth", "key", "sig"];
const PARAMETER_ENDINGS: [&str; 2] = ["token", "signature"];
/// A shorter value is a setting, such as `auth=none`.
const LEAST_BYTES: usize = 6;

pub fn declare(url: &Url, headers: &BTreeMap<String, String>) {
    // A login in the address is sent in base64.
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        declare_secret(&STANDARD.encode(&login));
        declare_secret(&STANDARD.encode(Vec::from_iter(percent_decode_str(&login))));
    }
    for (name, value) in headers {
        if ends_in(name, &HEADER_ENDINGS) && value.len() >= LEAST_BYTES {
            declare_secret(value);
        }
    }
    for (name, value) in url.query_pairs() {
        let is_credential = PARAMETER_NAMES.contains(&&*name) || ends_in(&name, &PARAMETER_ENDINGS);
        if is_credential && value.len() >= LEAST_BYTES {
            declare_secret(&value);
        }
    }
}

/// The header of Basic authentication, by RFC 7617.
pub fn basic_authorization(user: &str, password: &str) -> Result<HeaderValue> {
    let encoded = STANDARD.encode(format!("{user}:{password}"));
    declare_secret(&encoded);
    // Without a password, the user is an API key.
    declare_secret(if password.is_empty() { user } else { password });
    format!("Basic {encoded}").parse().map_err(Error::fail)
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    endings.iter().any(|ending| name.ends_with(ending))
}
