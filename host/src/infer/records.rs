//! Which values of a document are the records, and of what kind each is.

use indexmap::IndexMap;
use jsonmill_json::{Ending, Kind, Node, Path, Segment};
use jsonmill_sdk::{JsonText, Value};

use super::definitions::segments;
use super::shape::{Lens, Shape};
use crate::{Error, Result};

const MOST_KINDS: usize = 1000;

pub struct Records {
    /// As a driver.
    text: String,
    pub segments: Vec<Segment>,
    /// It starts with a `[*]` that takes a document which is no array as an array of one.
    pub is_lenient: bool,
    /// The path to a record's kind, without its `@`.
    split_by: Option<(String, Vec<Segment>)>,
}

/// The records of one table.
#[derive(Default)]
pub struct Group {
    /// The value that they share, as JSON. `None` is for those without one, or for all.
    pub kind: Option<String>,
    pub shape: Shape,
}

/// By kind, in the order of first appearance.
#[derive(Default)]
pub struct Census {
    pub groups: IndexMap<Vec<u8>, Group>,
    pub has_arrays: bool,
}

fn parse(flag: &str, text: &str) -> Result<(String, Path)> {
    let path =
        Path::parse(text).map_err(|error| Error::job(format!("{flag}: invalid path `{text}`: {error}")))?;
    if path.ending() != Ending::Value {
        return Err(Error::job(format!("{flag} can't end in `~` or `.length()`")));
    }
    let text = text.trim();
    let rest = [text.strip_prefix(['$', '@']).unwrap_or(text).to_owned(), format!(".{text}")];
    let rest = rest
        .into_iter()
        .find(|rest| Path::parse(&format!("${rest}")).is_ok_and(|own| own.segments() == path.segments()));
    Ok((rest.unwrap_or_default(), path))
}

impl Records {
    pub fn new(each: Option<&str>, split_by: Option<&str>) -> Result<Records> {
        let (mut rest, path) = parse("--each", each.unwrap_or("$"))?;
        let is_lenient = path.is_singular() && (each.is_none() || split_by.is_some());
        if is_lenient {
            rest.insert_str(0, "[*]");
        }
        let split_by = split_by.map(|text| parse("--split-by", text)).transpose()?;
        let (text, all) = (format!("${rest}"), segments(&format!("${rest}")));
        if split_by.as_ref().is_some_and(|(_, path)| !path.is_singular()) {
            return Err(Error::job("--split-by needs a path to one value, such as `@.type`"));
        } else if split_by.is_some()
            && all.iter().rfind(|segment| !segment.is_singular()).is_some_and(|last| !last.is_wildcard())
        {
            return Err(Error::job(
                "with --split-by, the last part of --each that has several matches must be `[*]`",
            ));
        }
        Ok(Records {
            text,
            segments: all,
            is_lenient,
            split_by: split_by.map(|(text, path)| (text, path.segments().to_vec())),
        })
    }

    pub fn is_split(&self) -> bool {
        self.split_by.is_some()
    }

    /// The path to the records of one kind.
    pub fn driver(&self, kind: Option<&str>) -> String {
        let (Some((by, _)), Some(last)) =
            (&self.split_by, self.segments.iter().rposition(|segment| !segment.is_singular()))
        else {
            return self.text.clone();
        };
        let (before, tail) = (start_of(&self.text, last), &self.text[start_of(&self.text, last + 1).len()..]);
        let value = format!("@{tail}{by}");
        let test = match kind {
            Some(kind) => format!("{value} == {kind}"),
            None => format!(
                "!({value} >= '' || {value} >= 0 || {value} < 0 || {value} == true || {value} == false)"
            ),
        };
        format!("{before}[?{test}]{tail}")
    }

    pub fn observe(&self, record: Node<'_>, census: &mut Census, lens: Lens) -> jsonmill_sdk::Result<()> {
        let kind = self
            .split_by
            .as_ref()
            .and_then(|(_, by)| jsonmill_sdk::Document::from(record).follow(by).ok()??.in_memory());
        let (kind, mut key) =
            (kind.filter(|kind| !kind.kind().is_container() && kind.kind() != Kind::Null), Vec::new());
        kind.inspect(|kind| Value::Json(JsonText::trusted(kind.source())).write_key(&mut key));
        let group = census
            .groups
            .entry(key)
            .or_insert_with(|| Group { kind: kind.map(|kind| kind.source().to_owned()), ..Group::default() });
        group.shape.observe(record, 0, lens);
        census.check().map_err(jsonmill_sdk::Error::fail)
    }
}

/// The start of a path's text that spells this many of its segments.
pub fn start_of(path: &str, count: usize) -> &str {
    let all = segments(path);
    let spells = |start: &&str| {
        Path::parse(start).is_ok_and(|own| own.ending() == Ending::Value && own.segments() == &all[..count])
    };
    (1..=path.len()).filter_map(|end| path.get(..end)).find(spells).unwrap_or(path)
}

impl Census {
    pub fn of(shape: Shape) -> Census {
        Census { groups: [(Vec::new(), Group { kind: None, shape })].into(), has_arrays: false }
    }

    fn check(&self) -> Result<()> {
        match self.groups.len() {
            ..=MOST_KINDS => Ok(()),
            _ => Err(Error::run(format!(
                "--split-by has met more than {MOST_KINDS} values, and each would be a table"
            ))),
        }
    }

    pub fn absorb(&mut self, later: Census) -> Result<()> {
        self.has_arrays |= later.has_arrays;
        for (key, Group { kind, shape }) in later.groups {
            self.groups.entry(key).or_insert(Group { kind, ..Group::default() }).shape.absorb(shape);
        }
        self.check()
    }
}
