//! Cuts an expression into words, numerals, quoted texts and symbols, and drops its comments.

use jsonmill_sdk::Result;

use super::{Span, wrong};

#[derive(Clone, Debug, PartialEq)]
pub enum TokenKind {
    /// A keyword or a bare name.
    Word,
    Numeral,
    Symbol,
    Variable,
    Text(String),
    QuotedName(String),
    End,
}

#[derive(Clone)]
pub struct Token {
    pub kind: TokenKind,
    pub span: Span,
}

/// The longer come first.
const SYMBOLS: [&str; 24] = [
    "->>", "->", "<=", ">=", "<>", "!=", "==", "||", "//", "::", "=", "<", ">", "+", "-", "*", "/", "%", "(",
    ")", "[", "]", ",", ".",
];

/// The last is always `End`.
pub fn tokens(source: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        if first.is_whitespace() {
            at += first.len_utf8();
        } else if rest.starts_with("--") {
            at += rest.find('\n').unwrap_or(rest.len());
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let opening = at..at + "/*".len();
            let length =
                comment.find("*/").ok_or_else(|| wrong(source, &opening, "this comment never ends"))?;
            at = opening.end + length + "*/".len();
        } else {
            let (kind, length) =
                read(first, rest).map_err(|problem| wrong(source, &(at..at + first.len_utf8()), problem))?;
            tokens.push(Token { kind, span: at..at + length });
            at += length;
        }
    }
    tokens.push(Token { kind: TokenKind::End, span: at..at });
    Ok(tokens)
}

/// The token at the start of `rest`, and its length.
fn read(first: char, rest: &str) -> Result<(TokenKind, usize), String> {
    match first {
        '\'' => quoted(rest, first).map(|(text, length)| (TokenKind::Text(text), length)),
        '"' => quoted(rest, first).map(|(name, length)| (TokenKind::QuotedName(name), length)),
        '$' if word_length(&rest[1..]) > 0 => Ok((TokenKind::Variable, 1 + word_length(&rest[1..]))),
        _ if matches!(rest.as_bytes(), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => {
            Ok((TokenKind::Numeral, numeral_length(rest)))
        }
        _ if word_length(rest) > 0 => Ok((TokenKind::Word, word_length(rest))),
        _ => {
            let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
            symbol.map(|symbol| (TokenKind::Symbol, symbol.len())).ok_or_else(|| {
                let hint = match first {
                    '&' => "; write `and`",
                    '|' => "; write `or`, or `||` to join text",
                    '!' => "; write `not`",
                    '^' => "; write `pow(x, y)`",
                    '`' => "; a name goes in double quotes",
                    '@' | '$' => "; a column goes by its name, and a member as in `json.name`",
                    _ => "",
                };
                format!("unexpected `{first}`{hint}")
            })
        }
    }
}

fn word_length(text: &str) -> usize {
    text.find(|character: char| !character.is_alphanumeric() && character != '_').unwrap_or(text.len())
}

fn numeral_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let digits_end =
        |start: usize| start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = digits_end(0);
    if bytes.get(end) == Some(&b'.') {
        end = digits_end(end + 1);
    }
    // An `e` without digits after it starts the next word.
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_end(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_end(end + 2),
        _ => end,
    }
}

/// A doubled quote stands for one.
fn quoted(source: &str, quote: char) -> Result<(String, usize), String> {
    let mut text = String::new();
    let mut at = 1;
    loop {
        let length = source[at..].find(quote).ok_or("this quote is never closed")?;
        text.push_str(&source[at..at + length]);
        at += length + 1;
        if !source[at..].starts_with(quote) {
            return Ok((text, at));
        }
        text.push(quote);
        at += 1;
    }
}
