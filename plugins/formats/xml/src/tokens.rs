//! Cuts XML text into tags, texts and references, where it lies.
//!
//! quick-xml's reader does the same, but copies and validates each token, which takes longer than all else in this
//! format together. It still reads what is intricate: attributes, character references and the extent of a DOCTYPE.

use jsonmill_sdk::{Error, Result};
use quick_xml::errors::SyntaxError;
use quick_xml::events::Event;

pub enum Token<'a> {
    /// `attributes` is all that follows the name.
    Start {
        name: &'a str,
        attributes: &'a str,
        is_empty: bool,
    },
    End {
        name: &'a str,
    },
    /// A piece of text, which the next token may continue.
    Text(&'a str),
    /// What stands between `&` and `;`.
    Reference(&'a str),
    Declaration,
    /// What follows `<!DOCTYPE`.
    Doctype(&'a str),
    /// A comment or a processing instruction.
    Remark,
}

/// The parser's own text only names the class of an error.
pub fn explain(error: quick_xml::Error) -> Error {
    Error::fail(std::error::Error::source(&error).unwrap_or(&error))
}

/// Takes the first token off `xml`. It gives `None`, and takes nothing, if the text ends before that does.
#[inline]
pub fn take_token<'a>(xml: &mut &'a str) -> Result<Option<Token<'a>>> {
    match xml.as_bytes() {
        [] | [b'<'] => Ok(None),
        [b'<', b'/', ..] => Ok(take_end_tag(xml)),
        [b'<', b'!' | b'?', ..] => take_special(xml),
        [b'<', ..] => Ok(take_start_tag(xml)),
        [b'&', ..] => take_reference(xml),
        bytes => {
            let (text, rest) = xml.split_at(memchr::memchr2(b'<', b'&', bytes).unwrap_or(bytes.len()));
            *xml = rest;
            Ok(Some(Token::Text(text)))
        }
    }
}

#[inline]
fn take_start_tag<'a>(xml: &mut &'a str) -> Option<Token<'a>> {
    let bytes = xml.as_bytes();
    // Names are too short for a vector search to pay.
    let name_end = bytes.iter().position(|&byte| matches!(byte, b'>' | b'/' | b' ' | b'\n' | b'\t'))?;
    let mut end = name_end;
    loop {
        match *bytes.get(end)? {
            b'>' => break,
            // A value may hold a `>`.
            quote @ (b'"' | b'\'') => end += memchr::memchr(quote, &bytes[end + 1..])? + 2,
            _ => end += 1,
        }
    }
    let is_empty = bytes[end - 1] == b'/';
    let name = &xml[1..name_end];
    let attributes = &xml[name_end..end - usize::from(is_empty)];
    *xml = &xml[end + 1..];
    Some(Token::Start { name, attributes, is_empty })
}

#[inline]
fn take_end_tag<'a>(xml: &mut &'a str) -> Option<Token<'a>> {
    let end = xml.bytes().position(|byte| byte == b'>')?;
    let name = xml[2..end].trim_ascii_end();
    *xml = &xml[end + 1..];
    Some(Token::End { name })
}

fn take_reference<'a>(xml: &mut &'a str) -> Result<Option<Token<'a>>> {
    let body = &xml[1..];
    let Some(end) = body.bytes().position(|byte| matches!(byte, b';' | b'&' | b'<' | b' ' | b'\n')) else {
        return Ok(None);
    };
    let Some(rest) = body[end..].strip_prefix(';') else {
        return Err(Error::fail("a plain `&` must be written `&amp;`"));
    };
    *xml = rest;
    Ok(Some(Token::Reference(&body[..end])))
}

/// Takes a token that runs from `opening` to `closing`, and gives what stands between them.
fn take_enclosed<'a>(xml: &mut &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    let (content, rest) = xml[opening.len()..].split_once(closing)?;
    *xml = rest;
    Some(content)
}

/// One that begins with `<!` or `<?`.
fn take_special<'a>(xml: &mut &'a str) -> Result<Option<Token<'a>>> {
    const CDATA: &str = "<![CDATA[";
    const DOCTYPE: &str = "<!DOCTYPE";
    if xml.starts_with(CDATA) {
        Ok(take_enclosed(xml, CDATA, "]]>").map(Token::Text))
    } else if xml.starts_with("<!--") {
        Ok(take_enclosed(xml, "<!--", "-->").map(|_| Token::Remark))
    } else if xml.starts_with("<?") {
        let classify = |content: &str| match content.split_ascii_whitespace().next() {
            Some("xml") => Token::Declaration,
            _ => Token::Remark,
        };
        Ok(take_enclosed(xml, "<?", "?>").map(classify))
    } else if xml.len() < DOCTYPE.len() {
        // It may yet become any of these.
        Ok(None)
    } else {
        let mut parser = quick_xml::Reader::from_str(xml);
        match parser.read_event() {
            Ok(Event::DocType(_)) => {
                let (doctype, rest) = xml.split_at(parser.buffer_position() as usize);
                *xml = rest;
                Ok(Some(Token::Doctype(&doctype[DOCTYPE.len()..])))
            }
            Err(quick_xml::Error::Syntax(SyntaxError::UnclosedDoctype)) => Ok(None),
            _ => Err(Error::fail(format!("{} is no markup that XML has", Error::excerpt(xml)))),
        }
    }
}
