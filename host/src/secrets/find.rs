//! Picks the secret values out of a connector's options. Messages are then searched for those values.

use std::ops::Range;

use serde_json::Value as Json;

use super::TELLING_BYTES;

const PASSWORD_NAMES: [&str; 3] = ["password", "passwd", "passphrase"];
const KEY_NAMES: [&str; 8] =
    ["secret", "apikey", "secretkey", "accesstoken", "apitoken", "authtoken", "authorization", "cookie"];

/// Whether the name ends in one of these, whatever its case and punctuation.
fn ends_in(name: &str, endings: &[&str]) -> bool {
    let letters = name.to_ascii_lowercase().replace(['-', '_', '.'], "");
    endings.iter().any(|ending| letters.ends_with(ending))
}

/// Whether an option or parameter holds a credential. A variable or a path only says where one is.
fn is_credential(name: &str, value: &str) -> bool {
    let is_reference = value.contains("${") || value.starts_with("$.") || value.starts_with("@.");
    if value.trim().is_empty() || is_reference {
        return false;
    }
    ends_in(name, &PASSWORD_NAMES) || ends_in(name, &KEY_NAMES) && value.len() >= TELLING_BYTES
}

/// The credentials that the options spell out, in members of their own or within strings.
pub fn in_options(options: &Json) -> Vec<String> {
    let mut found = Vec::new();
    match options {
        Json::String(text) => {
            for place in credentials(text) {
                found.push(text[place.clone()].to_owned());
                // libpq escapes a quote with a backslash.
                if text[place.clone()].contains('\\') {
                    found.push(text[place].replace('\\', ""));
                }
            }
        }
        Json::Array(items) => found.extend(items.iter().flat_map(in_options)),
        Json::Object(members) => {
            for (name, member) in members {
                match member.as_str() {
                    Some(value) if is_credential(name, value) => {
                        found.push(value.to_owned());
                        found.extend(pieces(value));
                    }
                    _ => found.extend(in_options(member)),
                }
            }
        }
        _ => {}
    }
    found.retain(|secret| !secret.trim().is_empty());
    found
}

/// Where a text has the password of a URL, or `NAME = VALUE` as a query, libpq or TOML spell a credential.
pub fn credentials(text: &str) -> Vec<Range<usize>> {
    let logins = text.match_indices("://").filter_map(|(at, mark)| url_password(text, at + mark.len()));
    let settings = text.match_indices('=').filter_map(|(at, _)| assigned_credential(text, at));
    logins.chain(settings).collect()
}

fn url_password(text: &str, start: usize) -> Option<Range<usize>> {
    // A password with a raw `/` or `@` makes a wrong URL, which a message is all the more likely to show.
    let url = text[start..].split(|c: char| c.is_whitespace() || c == '"').next()?;
    let (login, _) = url.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    // In `host:8080/users?mail=a@b`, the `@` belongs to no login.
    let starts_with_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    let is_web = text[..start].ends_with("http://") || text[..start].ends_with("https://");
    if user.contains('/') || password.starts_with("${") || is_web && starts_with_port {
        return None;
    }
    let password_start = start + user.len() + 1;
    Some(password_start..password_start + password.len())
}

fn assigned_credential(text: &str, equals_sign: usize) -> Option<Range<usize>> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let before = text[..equals_sign].trim_end_matches([' ', '\t']).trim_end_matches(['"', '\'']);
    let ahead_of_name = before.trim_end_matches(is_in_name);
    let name = &before[ahead_of_name.len()..];
    let is_in_query = ahead_of_name.ends_with(['?', '&']);

    let rest = text[equals_sign + 1..].trim_start_matches([' ', '\t']);
    let start = text.len() - rest.len();
    let place = match rest.chars().next()? {
        quote @ ('"' | '\'') => start + 1..start + 1 + quoted_length(&rest[1..], quote),
        _ => {
            let ends_value = |c: char| c.is_whitespace() || c == '"' || is_in_query && "&'".contains(c);
            let value = rest.split(ends_value).next()?;
            // A quote at its end closes the string in which the setting stands.
            start..start + value.trim_end_matches('\'').len()
        }
    };
    let value = &text[place.clone()];
    if value != "{" && is_credential(name, value) { Some(place) } else { None }
}

/// Up to the closing quote, or else the end of the line.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if character == '\n' || character == quote && !is_escaped {
            return at;
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    text.len()
}

/// The parts of a secret that may show without the rest: the token in `Bearer TOKEN`, or in a web address.
pub fn pieces(secret: &str) -> Vec<String> {
    let mut found = Vec::new();
    if let Some((scheme, token)) = secret.split_once(' ')
        && scheme.bytes().all(|byte| byte.is_ascii_alphabetic())
    {
        found.push(token.trim());
    }
    if let Some(address) = secret.strip_prefix("http://").or(secret.strip_prefix("https://"))
        && let Some(host_end) = address.find(['/', '?'])
    {
        let target = &address[host_end..];
        found.extend(target.split('?').next());
        // Plain words such as `customers` are common in data, and give nothing away.
        let is_like_token =
            |word: &&str| word.len() >= 16 || word.len() >= 8 && word.contains(|c: char| c.is_ascii_digit());
        found.extend(target.split(['/', '?', '&', '=', '#']).filter(is_like_token));
    }
    found.into_iter().filter(|piece| piece.len() >= TELLING_BYTES).map(str::to_owned).collect()
}

#[test]
fn credentials_are_found_in_each_syntax() {
    for (text, wanted) in [
        ("postgres://me:p@ss/word@host/db", vec!["p@ss/word"]),
        ("host=h password = a&b user=u", vec!["a&b"]),
        (r"password='it\'s so' user=u", vec![r"it\'s so"]),
        ("https://h/a?api_key=abcdef&limit=5", vec!["abcdef"]),
        (r#"config = { "sasl.password" = "two words", a = "b" }"#, vec!["two words"]),
        (r#"headers = { Authorization = "Bearer ${env:TOKEN}" }"#, vec![]),
        ("http://localhost:8080/users?mail=a@b", vec![]),
        (r#"fields.password = { path = "@.password" }"#, vec![]),
    ] {
        let found = Vec::from_iter(credentials(text).into_iter().map(|place| &text[place]));
        assert_eq!(found, wanted, "{text}");
    }
}
