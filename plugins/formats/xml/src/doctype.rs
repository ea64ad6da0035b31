//! What a `<!DOCTYPE>` adds to its document: entities, and the default values of attributes.
//!
//! Only the declarations in the file itself count. Nothing that they name, be it a file or a URL, is ever read.

use foldhash::HashMap;
use jsonmill_sdk::{Error, Result};
use quick_xml::events::BytesRef;

enum Entity {
    Internal(String),
    External,
}

pub struct DefaultAttribute {
    pub name: String,
    /// As it would stand between the quotes.
    pub value: String,
}

#[derive(Default)]
pub struct Doctype {
    entities: HashMap<String, Entity>,
    /// By the element's name.
    defaults: HashMap<String, Vec<DefaultAttribute>>,
}

/// A part of a declaration.
#[derive(Clone, Copy)]
enum Term<'a> {
    Word(&'a str),
    Quoted(&'a str),
    /// A list in parentheses.
    Choices,
}

fn malformed() -> Error {
    Error::fail("the DOCTYPE is malformed")
}

/// Splits off the terms before the next `>` or `[`, or the end, and gives them with what follows that mark.
fn split_terms(mut rest: &str) -> Result<(Vec<Term<'_>>, &str)> {
    let mut terms = Vec::new();
    loop {
        rest = rest.trim_ascii_start();
        match rest.chars().next() {
            None => return Ok((terms, rest)),
            Some('>' | '[') => return Ok((terms, &rest[1..])),
            Some(quote @ ('"' | '\'')) => {
                let (text, after) = rest[1..].split_once(quote).ok_or_else(malformed)?;
                terms.push(Term::Quoted(text));
                rest = after;
            }
            Some('(') => {
                terms.push(Term::Choices);
                rest = rest.split_once(')').ok_or_else(malformed)?.1;
            }
            Some(_) => {
                let ends_word = |next: char| next.is_ascii_whitespace() || "\"'(>[".contains(next);
                let (word, after) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
                terms.push(Term::Word(word));
                rest = after;
            }
        }
    }
}

impl Doctype {
    /// `content` is what follows `<!DOCTYPE`.
    pub fn parse(content: &str) -> Result<Doctype> {
        let mut doctype = Doctype::default();
        let (_name_and_source, mut rest) = split_terms(content)?;
        while let Some((_, markup)) = rest.split_once('<') {
            if let Some(comment) = markup.strip_prefix("!--") {
                rest = comment.split_once("-->").ok_or_else(malformed)?.1;
            } else if let Some(instruction) = markup.strip_prefix('?') {
                rest = instruction.split_once("?>").ok_or_else(malformed)?.1;
            } else {
                let (terms, after) = split_terms(markup)?;
                doctype.declare(&terms)?;
                rest = after;
            }
        }
        Ok(doctype)
    }

    fn declare(&mut self, terms: &[Term]) -> Result<()> {
        use Term::{Quoted, Word};
        match *terms {
            // A parameter entity, which only other declarations can use.
            [Word("!ENTITY"), Word("%"), ..] => {}
            // Of two declarations of one name, the first holds.
            [Word("!ENTITY"), Word(name), Quoted(value)] => {
                let entity = Entity::Internal(replace_character_references(value)?);
                self.entities.entry(name.to_owned()).or_insert(entity);
            }
            [Word("!ENTITY"), Word(name), Word("SYSTEM" | "PUBLIC"), ..] => {
                self.entities.entry(name.to_owned()).or_insert(Entity::External);
            }
            [Word("!ATTLIST"), Word(element), ref attributes @ ..] => {
                self.declare_attributes(element, attributes)?
            }
            [Word("!ELEMENT" | "!NOTATION"), ..] => {}
            _ => return Err(malformed()),
        }
        Ok(())
    }

    /// Each attribute has a name, a type, and last its default or the word that it has none.
    fn declare_attributes(&mut self, element: &str, terms: &[Term]) -> Result<()> {
        let ends_attribute =
            |term: &Term| matches!(term, Term::Quoted(_) | Term::Word("#REQUIRED" | "#IMPLIED"));
        for attribute in terms.split_inclusive(ends_attribute) {
            match *attribute {
                [Term::Word(name), _, .., Term::Quoted(value)] => {
                    let default = DefaultAttribute { name: name.to_owned(), value: value.to_owned() };
                    self.defaults.entry(element.to_owned()).or_default().push(default);
                }
                [Term::Word(_), _, .., Term::Word(_)] => {}
                _ => return Err(malformed()),
            }
        }
        Ok(())
    }

    /// The XML that `&name;` stands for.
    pub fn entity(&self, name: &str) -> Result<&str> {
        let problem = match self.entities.get(name) {
            Some(Entity::Internal(text)) => return Ok(text),
            Some(Entity::External) => "is external, and those are never read",
            None => "is not declared in this file (a plain `&` must be written `&amp;`)",
        };
        Err(Error::fail(format!("the entity {} {problem}", Error::excerpt(&format!("&{name};")))))
    }

    #[inline]
    pub fn default_attributes(&self, element: &str) -> &[DefaultAttribute] {
        self.defaults.get(element).map_or(&[], Vec::as_slice)
    }
}

/// In an entity's value these are replaced when it is declared, and references to entities only when it is used.
fn replace_character_references(mut value: &str) -> Result<String> {
    let mut replaced = String::new();
    while let Some(at) = value.find("&#") {
        let (reference, after) = value[at + 1..].split_once(';').ok_or_else(malformed)?;
        replaced.push_str(&value[..at]);
        replaced.extend(BytesRef::new(reference).resolve_char_ref().map_err(|_| malformed())?);
        value = after;
    }
    Ok(replaced + value)
}
