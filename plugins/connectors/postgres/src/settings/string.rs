//! The two forms of a connection string: `host=db user='a b'`, and `postgresql://user@db/shop?sslmode=require`.

use jsonmill_sdk::{Error, Result, did_you_mean};
use percent_encoding::percent_decode_str;

use super::{KEYWORDS, invalid, is_keyword};

/// Keywords and their values, in the order in which they stand.
type Pairs = Vec<(String, String)>;

pub fn parse(text: &str) -> Result<Pairs> {
    let pairs = match text.strip_prefix("postgresql://").or(text.strip_prefix("postgres://")) {
        Some(rest) => parse_url(rest)?,
        None => parse_keywords(text)?,
    };
    let mut follows_password = false;
    for (keyword, value) in &pairs {
        if !is_keyword(keyword) {
            return Err(unknown(keyword, follows_password));
        } else if value.contains('\0') {
            return Err(malformed("a value has a zero byte"));
        }
        follows_password = keyword.ends_with("password");
    }
    Ok(pairs)
}

fn malformed(problem: &str) -> Error {
    invalid(format_args!(
        "`url` is not as in `postgresql://user:password@host:5432/database` or `host=db user=me`: {problem}"
    ))
}

fn unknown(word: &str, follows_password: bool) -> Error {
    // It may be the rest of a password that wasn't quoted or encoded.
    if follows_password || !word.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') {
        return malformed("it has a setting that libpq doesn't know");
    }
    let hint = did_you_mean(word, KEYWORDS.iter().map(|(keyword, ..)| keyword));
    invalid(format_args!("`url` has the unknown setting `{word}`{hint}"))
}

fn parse_keywords(text: &str) -> Result<Pairs> {
    let mut pairs = Pairs::new();
    let mut rest = text.trim_ascii_start();
    while !rest.is_empty() {
        let end =
            rest.find(|letter: char| letter == '=' || letter.is_ascii_whitespace()).unwrap_or(rest.len());
        let (keyword, after) = rest.split_at(end);
        let Some(after) = after.trim_ascii_start().strip_prefix('=') else {
            return Err(malformed("a word has no `=` after it; put a value with spaces in single quotes"));
        };
        let (value, after) = take_value(after.trim_ascii_start())?;
        pairs.push((keyword.to_owned(), value));
        rest = after.trim_ascii_start();
    }
    Ok(pairs)
}

/// The value at the start of the text, without its quotes and backslashes, and the text after it.
fn take_value(text: &str) -> Result<(String, &str)> {
    let is_quoted = text.starts_with('\'');
    let mut letters = text[usize::from(is_quoted)..].chars();
    let mut value = String::new();
    loop {
        match letters.next() {
            Some('\\') => value.extend(letters.next()),
            Some('\'') if is_quoted => break,
            Some(letter) if !is_quoted && letter.is_ascii_whitespace() => break,
            Some(letter) => value.push(letter),
            None if is_quoted => return Err(malformed("a quote is never closed")),
            None => break,
        }
    }
    Ok((value, letters.as_str()))
}

fn decode(text: &str) -> Result<String> {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !text.split('%').skip(1).all(is_escape) {
        return Err(malformed("a `%` lacks its two hex digits; write the sign itself as %25"));
    }
    let decoded = percent_decode_str(text).decode_utf8().map_err(|_| malformed("an escape is not UTF-8"))?;
    Ok(decoded.into_owned())
}

/// Takes what follows the scheme: `[user[:password]@][host[:port][,..]][/dbname][?keyword=value[&..]]`.
fn parse_url(text: &str) -> Result<Pairs> {
    let (login, rest) = match text.find(['@', '/']) {
        Some(at) if text[at..].starts_with('@') => (&text[..at], &text[at + 1..]),
        _ => ("", text),
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    // libpq would take a part of the password for the host or database, which messages show.
    if place.contains('@') {
        return Err(malformed("write an `@` in a name or password as %40, and a `/` as %2F"));
    }
    let (addresses, database) = place.split_once('/').unwrap_or((place, ""));
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for address in addresses.split(',') {
        let (host, port) = split_address(address)?;
        hosts.push(host);
        ports.push(port);
    }

    let mut pairs = Pairs::new();
    for (keyword, value) in [
        ("password", password),
        ("user", user),
        ("host", &hosts.join(",")),
        ("port", &ports.join(",")),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            pairs.push((keyword.to_owned(), decode(value)?));
        }
    }
    for parameter in query.split_terminator('&') {
        let Some((keyword, value)) = parameter.split_once('=') else {
            return Err(malformed("a parameter has no `=`"));
        };
        if parameter == "ssl=true" {
            // The spelling of JDBC.
            pairs.push(("sslmode".to_owned(), "require".to_owned()));
        } else {
            pairs.push((decode(keyword)?, decode(value)?));
        }
    }
    Ok(pairs)
}

/// The host and the port, of which either may be empty.
fn split_address(address: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Ok(address.split_once(':').unwrap_or((address, "")));
    };
    match bracketed.split_once(']') {
        Some((host, "")) => Ok((host, "")),
        Some((host, port)) if port.starts_with(':') => Ok((host, &port[1..])),
        _ => Err(malformed("an IPv6 address goes in brackets, before any port")),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn shown(text: &str) -> String {
        let pairs = parse(text).unwrap();
        Vec::from_iter(pairs.iter().map(|(keyword, value)| format!("{keyword}={value}"))).join("|")
    }

    #[test]
    fn keywords_take_spaces_quotes_and_backslashes() {
        assert_eq!(shown(" sslmode = require\thost=a"), "sslmode=require|host=a");
        assert_eq!(shown(r"password='a \'b\\'user=c\ d dbname=''"), r"password=a 'b\|user=c d|dbname=");
        assert_eq!(shown("password=a%20://b"), "password=a%20://b");
    }

    #[test]
    fn a_url_gives_only_the_parts_that_it_has() {
        assert_eq!(shown("postgres://"), "");
        assert_eq!(shown("postgresql://a%40b:c?%2F@d/e%20f"), "password=c?/|user=a@b|host=d|dbname=e f");
        assert_eq!(shown("postgresql://[::1]:7,b/?ssl=true"), "host=::1,b|port=7,|sslmode=require");
        assert_eq!(shown("postgresql:///d?host=%2Ftmp&options=a+b"), "dbname=d|host=/tmp|options=a+b");
    }

    #[test]
    fn a_mistake_shows_no_part_of_a_password() {
        for text in [
            "password=top hush",
            "password=top hush=1",
            "password='hush",
            "postgresql://me:top@hush@db",
            "postgresql://me:1/hush@db",
            "postgresql://me:hush%@db",
            "postgresql://db/?password=top&hush=1",
            "postgresql://me:hush%00@[::1",
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains("is not as in") && !message.contains("hush"), "{message}");
        }
        assert!(parse("sslmod=require").unwrap_err().to_string().contains("did you mean `sslmode`?"));
    }
}
