//! Which values of a document are the records, and of what kind each is.

use std::ops::ControlFlow;

use indexmap::IndexMap;
use jsonmill_json::{Ending, Kind, Node, Path, Segment};
use jsonmill_sdk::{Document, JsonText, Value};

use super::changes::SourceTables;
use super::shape::{Lens, Shape};
use crate::hen_file::{segments, start_of};
use crate::{Error, Result};

const MOST_KINDS: usize = 1000;

pub struct Records {
    /// As a driver.
    text: String,
    pub segments: Vec<Segment>,
    /// It starts with a `[*]` that takes a document which is no array as an array of one.
    pub is_lenient: bool,
    /// Each of its `[*]` takes a lone value for an array of one.
    pub takes_lone_elements: bool,
    /// Without `--each`, a document that is no array is itself the record.
    has_each: bool,
    split_by: Option<SplitBy>,
}

/// The path to a record's kind.
struct SplitBy {
    /// As it was given, and without its `$` or `@`.
    given: String,
    rest: String,
    segments: Vec<Segment>,
    /// It starts with `$`, so at the document and not at the record.
    starts_at_document: bool,
}

impl SplitBy {
    fn parse(given: &str) -> Result<SplitBy> {
        let (rest, path) = parse("--split-by", given)?;
        if !path.is_singular() {
            return Err(Error::job("--split-by needs a path to one value, such as `@.type`"));
        }
        let given = given.trim().to_owned();
        Ok(SplitBy {
            starts_at_document: given.starts_with('$'),
            given,
            rest,
            segments: path.segments().to_vec(),
        })
    }

    /// A value that can be a kind.
    fn find<'a>(&self, start: Document<'a>) -> Option<Node<'a>> {
        let found = start.follow(&self.segments).ok()??.in_memory()?;
        Some(found).filter(|found| !found.kind().is_container() && found.kind() != Kind::Null)
    }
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
    /// If the documents are change events.
    pub source_tables: SourceTables,
    /// Those that lack even the member in which the records would be, as an API's error does.
    pub documents_without_records: u64,
    /// A document repeats the key of such a member, so that all but its last value is passed over.
    pub has_repeated_way: bool,
    /// A record had no kind, but would have had one with `@` in place of `$`, or the other way round.
    has_kind_the_other_way: bool,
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
    pub fn new(each: Option<&str>, split_by: Option<&str>, has_lone_elements: bool) -> Result<Records> {
        let (mut rest, path) = parse("--each", each.unwrap_or("$"))?;
        let is_lenient = path.is_singular() && (each.is_none() || split_by.is_some());
        if is_lenient {
            rest.insert_str(0, "[*]");
        }
        let split_by = split_by.map(SplitBy::parse).transpose()?;
        let text = format!("${rest}");
        let all = segments(&format!("${rest}"));
        if split_by.is_some()
            && all.iter().rfind(|segment| !segment.is_singular()).is_some_and(|last| !last.is_wildcard())
        {
            return Err(Error::job(
                "with --split-by, the last part of --each that has several matches must be `[*]`",
            ));
        }
        // Whoever writes `.*` means the members of an object, whatever their names.
        let is_plain = path.segments().iter().all(|segment| segment.is_singular() || segment.is_wildcard());
        let takes_lone_elements =
            has_lone_elements && is_plain && !path.is_singular() && !text.contains(".*");
        Ok(Records {
            text,
            segments: all,
            is_lenient,
            takes_lone_elements,
            has_each: each.is_some(),
            split_by,
        })
    }

    pub fn is_split(&self) -> bool {
        self.split_by.is_some()
    }

    /// The path to the records of one kind.
    pub fn driver(&self, kind: Option<&str>, census: &Census) -> String {
        let (Some(by), Some(last)) =
            (&self.split_by, self.segments.iter().rposition(|segment| !segment.is_singular()))
        else {
            return self.text.clone();
        };
        let before = start_of(&self.text, last);
        let tail = &self.text[start_of(&self.text, last + 1).len()..];
        // Where both mean the same there is one spelling, so that either finds the tables that the other has made.
        let value = if by.starts_at_document && (self.has_each || census.has_arrays) {
            format!("${}", by.rest)
        } else {
            format!("@{tail}{}", by.rest)
        };
        let test = match kind {
            Some(kind) => format!("{value} == {kind}"),
            None => format!(
                "!({value} >= '' || {value} >= 0 || {value} < 0 || {value} == true || {value} == false)"
            ),
        };
        format!("{before}[?{test}]{tail}")
    }

    /// What may have gone wrong, though every path is valid.
    pub fn warnings(&self, census: &Census) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.lack_of_kinds(census));
        match census.documents_without_records {
            0 => {}
            1 => warnings.push("1 document has nothing where --each looks, and gives no row".to_owned()),
            count => {
                warnings.push(format!("{count} documents have nothing where --each looks, and give no row"))
            }
        }
        if census.has_repeated_way {
            warnings.push(
                "a key of the path in --each repeats within an object, and only its last value is read"
                    .to_owned(),
            );
        }
        warnings
    }

    /// If no record has a kind, all go into one table, where those of one kind could overwrite those of another.
    fn lack_of_kinds(&self, census: &Census) -> Option<String> {
        let by = self.split_by.as_ref()?;
        if census.groups.is_empty() || census.groups.values().any(|group| group.kind.is_some()) {
            return None;
        }
        let mut warning =
            format!("no record has a value at --split-by `{}`, so all go into one table", by.given);
        if census.has_kind_the_other_way {
            let other = if by.starts_at_document { '@' } else { '$' };
            warning +=
                &format!("; `$` is the document and `@` the record, so did you mean `{other}{}`?", by.rest);
        }
        Some(warning)
    }

    pub fn observe(
        &self,
        record: Node<'_>,
        document: Document,
        census: &mut Census,
        lens: Lens,
    ) -> jsonmill_sdk::Result<()> {
        let mut kind = None;
        if let Some(by) = &self.split_by {
            let in_record = || by.find(record.into());
            let in_document = || by.find(document);
            kind = if by.starts_at_document { in_document() } else { in_record() };
            if kind.is_none() && !census.has_kind_the_other_way {
                census.has_kind_the_other_way = in_record().is_some() || in_document().is_some();
            }
        }
        let mut key = Vec::new();
        kind.inspect(|kind| Value::Json(JsonText::trusted(kind.source())).write_key(&mut key));
        let group = census
            .groups
            .entry(key)
            .or_insert_with(|| Group { kind: kind.map(|kind| kind.source().to_owned()), ..Group::default() });
        group.shape.observe(record, 0, &lens);
        census.check().map_err(jsonmill_sdk::Error::fail)
    }
}

/// As [`Document::visit`] for a path without filters, but `[*]` takes what is neither array nor null for its one element.
pub fn visit_one_or_many(
    start: Document,
    segments: &[Segment],
    each: &mut dyn FnMut(Document) -> jsonmill_sdk::Result<ControlFlow<()>>,
) -> jsonmill_sdk::Result<ControlFlow<()>> {
    let Some((first, rest)) = segments.split_first() else { return each(start) };
    if first.is_wildcard() && !matches!(start.kind(), Kind::Array | Kind::Null) {
        return visit_one_or_many(start, rest, each);
    }
    start.visit(std::slice::from_ref(first), start, &mut |next| visit_one_or_many(next, rest, each))
}

/// Whether one of the names and indexes in `way` finds several members.
pub fn repeats_on_the_way(mut container: Document, way: &[Segment]) -> jsonmill_sdk::Result<bool> {
    let any_child = [Segment::wildcard()];
    for segment in way {
        if segment.as_name().is_some() && container.kind() == Kind::Object {
            let mut count = 0;
            let _ = container.visit(&any_child, container, &mut |member| {
                count += usize::from(member.key().and_then(|key| segment.picks(key, 0, None)) == Some(true));
                Ok(ControlFlow::Continue(()))
            })?;
            if count > 1 {
                return Ok(true);
            }
        }
        let Some(child) = container.follow(std::slice::from_ref(segment))? else { break };
        container = child;
    }
    Ok(false)
}

impl Census {
    pub fn of(shape: Shape) -> Census {
        Census { groups: [(Vec::new(), Group { kind: None, shape })].into(), ..Census::default() }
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
        self.source_tables.absorb(later.source_tables);
        self.documents_without_records += later.documents_without_records;
        self.has_repeated_way |= later.has_repeated_way;
        self.has_kind_the_other_way |= later.has_kind_the_other_way;
        for (key, Group { kind, shape }) in later.groups {
            self.groups.entry(key).or_insert(Group { kind, ..Group::default() }).shape.absorb(shape);
        }
        self.check()
    }
}
