//! JSON Pointer (RFC 6901), for finding a value and for splicing one in.

use crate::{Key, Kind, Node, text};

/// A parsed JSON Pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    tokens: Vec<String>,
}

/// A document's text, split around the spot where a value goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Place<'a> {
    /// All text before the value, with any missing levels opened.
    pub before: String,
    /// The value that stands there now.
    pub existing: Option<Node<'a>>,
    /// All text after the value, with those levels closed.
    pub after: String,
}

impl Pointer {
    /// Reads a pointer, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Pointer, String> {
        if !text.is_empty() && !text.starts_with('/') {
            return Err(format!(
                "a JSON Pointer starts with `/`, as in `/{}`",
                text.trim_start_matches(['$', '.'])
            ));
        }
        if text.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err("in a JSON Pointer, `~` is written `~0` and `/` is written `~1`".to_owned());
        }
        let tokens = text.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~"));
        Ok(Pointer { tokens: tokens.collect() })
    }

    /// Whether this is the empty pointer, which stands for the whole document.
    pub fn is_root(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Its tokens, with their escapes resolved.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    /// If a key on the pointer's way is repeated: the text of `root`, which must be compact, with the
    /// outermost such key once, in its first place and with its last value.
    pub fn without_repeat(&self, root: Node<'_>) -> Option<String> {
        let mut node = root;
        for token in &self.tokens {
            let is_named = |member: &Node<'_>| member.name().is_some_and(|name| name == *token);
            let meant = child(node, token)?;
            if node.children().filter(is_named).count() < 2 {
                node = meant;
                continue;
            }
            let mut members = Vec::new();
            let mut value = Some(meant);
            for member in node.children() {
                let kept = if is_named(&member) { value.take() } else { Some(member) };
                if let Some(kept) = kept
                    && let Some(Key::Name(key)) = member.key()
                {
                    members.push([key, ":", kept.source()].concat());
                }
            }
            let source = root.source();
            let base = root.span().start;
            let before = &source[..node.span().start - base];
            let after = &source[node.span().end - base..];
            return Some(format!("{before}{{{}}}{after}", members.join(",")));
        }
        None
    }

    /// The value that the pointer names.
    pub fn find<'a>(&self, root: Node<'a>) -> Option<Node<'a>> {
        self.tokens.iter().try_fold(root, |node, token| child(node, token))
    }

    /// Finds the spot for a new value, or says why there is none.
    ///
    /// Missing levels become objects. A last token `-` appends to an existing array.
    pub fn place<'a>(&self, root: Node<'a>) -> Result<Place<'a>, String> {
        let source = root.source();
        let base = root.span().start;
        let appends = self.tokens.last().is_some_and(|token| token == "-");
        let mut node = root;
        for (depth, token) in self.tokens.iter().enumerate() {
            let appending = appends && depth + 1 == self.tokens.len();
            if !appending && let Some(next) = child(node, token) {
                node = next;
                continue;
            }
            let missing = match node.kind() {
                Kind::Array if appending => &[],
                Kind::Object if !appends => &self.tokens[depth..],
                Kind::Object if !appending => {
                    return Err(format!(
                        "{} has no member `{token}`, and `-` needs an existing array",
                        node.location()
                    ));
                }
                Kind::Object => {
                    return Err(format!("{} is an object, and `-` needs an array", node.location()));
                }
                Kind::Array => {
                    return Err(format!("the array at {} has no element `{token}`", node.location()));
                }
                kind => {
                    return Err(format!("{} is {}, which can hold nothing", node.location(), kind.name()));
                }
            };
            // The new value goes just before the container's closing bracket.
            let (head, tail) = source.split_at(node.span().end - 1 - base);
            let mut before = [head, if node.children().len() > 0 { "," } else { "" }].concat();
            for (level, token) in missing.iter().enumerate() {
                before.extend([if level > 0 { "{" } else { "" }, &text::quote(token), ":"]);
            }
            return Ok(Place {
                before,
                existing: None,
                after: "}".repeat(missing.len().saturating_sub(1)) + tail,
            });
        }
        let before = &source[..node.span().start - base];
        let after = &source[node.span().end - base..];
        Ok(Place { before: before.to_owned(), existing: Some(node), after: after.to_owned() })
    }
}

fn child<'a>(node: Node<'a>, token: &str) -> Option<Node<'a>> {
    match node.kind() {
        Kind::Array => {
            let index: i64 = token.parse().ok()?;
            // RFC 6901 allows no sign and no leading zero.
            let is_plain = index >= 0 && index.to_string() == token;
            if is_plain { node.at(index) } else { None }
        }
        _ => node.get(token),
    }
}
