//! The `Link` header of RFC 8288: `<target>; name=value; name="value", <target>; ..`.
//!
//! It is read as bytes, since a header has no encoding and servers put any into their titles.

use jsonmill_sdk::{Error, Result};
use url::Url;

/// An address in a header. Bytes past ASCII go back to the server as they came, percent-encoded.
pub fn resolve(base: &Url, reference: &[u8]) -> Option<Url> {
    let ascii = percent_encoding::percent_encode(reference, percent_encoding::CONTROLS).to_string();
    base.join(&ascii).ok()
}

/// The target of the link from `page` whose relation is `next`. A header that can't be read may hold one, and fails.
pub fn next_page(header: &[u8], page: &Url) -> Result<Option<Url>> {
    let unreadable = || Error::fail("the answer's `Link` header doesn't follow RFC 8288");
    let mut reader = Reader(header);
    loop {
        reader.take_while(|byte| byte == b',' || byte.is_ascii_whitespace());
        if reader.0.is_empty() {
            return Ok(None);
        }
        let link = reader.link().ok_or_else(unreadable)?;
        if link.is_next_of(page) {
            let next =
                resolve(page, link.target).ok_or_else(|| Error::fail("the next page has no valid address"));
            return next.map(Some);
        }
    }
}

struct Link<'a> {
    target: &'a [u8],
    parameters: Vec<(&'a [u8], Vec<u8>)>,
}

impl Link<'_> {
    /// Of several with one name, the first counts.
    fn parameter(&self, name: &[u8]) -> Option<&[u8]> {
        self.parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| &value[..])
    }

    fn is_next_of(&self, page: &Url) -> bool {
        // With an anchor, the link may start from something else than this page.
        let starts_here =
            self.parameter(b"anchor").is_none_or(|anchor| resolve(page, anchor).as_ref() == Some(page));
        let mut relations = self.parameter(b"rel").unwrap_or_default().split(u8::is_ascii_whitespace);
        starts_here
            && !self.target.is_empty()
            && relations.any(|relation| relation.eq_ignore_ascii_case(b"next"))
    }
}

/// What is left of a header.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take_while(|&&byte| is_wanted(byte)).count();
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    /// Takes this mark if it comes next, after any spaces.
    fn eat(&mut self, mark: u8) -> bool {
        self.0 = self.0.trim_ascii_start();
        let Some(rest) = self.0.strip_prefix(&[mark]) else { return false };
        self.0 = rest;
        true
    }

    fn link(&mut self) -> Option<Link<'a>> {
        if !self.eat(b'<') {
            return None;
        }
        let target = self.take_while(|byte| byte != b'>').trim_ascii();
        if !self.eat(b'>') {
            return None;
        }
        let mut parameters = Vec::new();
        while self.eat(b';') {
            let name = self.take_while(|byte| !b"=;,".contains(&byte)).trim_ascii();
            let value = if self.eat(b'=') { self.value()? } else { Vec::new() };
            parameters.push((name, value));
        }
        Some(Link { target, parameters })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        if !self.eat(b'"') {
            return Some(self.take_while(|byte| !b";,".contains(&byte)).trim_ascii().to_vec());
        }
        let mut value = Vec::new();
        loop {
            match *self.0.split_off_first()? {
                b'"' => return Some(value),
                b'\\' => value.push(*self.0.split_off_first()?),
                byte => value.push(byte),
            }
        }
    }
}

#[test]
fn the_next_page_is_found_among_other_links() {
    let page = Url::parse("http://localhost/1").unwrap();
    let cases: [(&[u8], _); 10] = [
        (b"</2>; rel=\"next\"; title=\"n\xe4chste\"", Some("/2")),
        (b"</caf\xc3\xa9>; rel=next", Some("/caf%C3%A9")),
        (b"</2>; title=\"a < b\"; rel=\"next\"", Some("/2")),
        (b"</0>; title=\"a\\\", </0>; rel=next\"; rel=\"prev\", </2>; rel=\"last next\"", Some("/2")),
        (b", </a,b;c> ; crossorigin ; REL = Next", Some("/a,b;c")),
        (b"</0>; rel=prev; rel=next", None),
        (b"</0>; rel=next; anchor=\"/other\"", None),
        (b"</0>; rel=\"next-archive\"", None),
        (b"<>; rel=next", None),
        (b"", None),
    ];
    for (header, wanted) in cases {
        let next = next_page(header, &page).unwrap();
        assert_eq!(next.as_ref().map(Url::path), wanted, "{}", header.escape_ascii());
    }
    for broken in ["/2; rel=next", "</2; rel=next", "</2>; title=\"a; rel=next", "</2> rel=next"] {
        assert!(next_page(broken.as_bytes(), &page).is_err(), "{broken}");
    }
}
