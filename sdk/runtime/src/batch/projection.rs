//! Picks columns out of batches, the ones that the data decides included.

use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_json::{Key, Kind, Node, PathSet, Segment};

use super::{Array, Batch, Builder, ColumnSource, Raw, same_name};
use crate::document::with_scanner;
use crate::{Type, Value};

/// The columns that a step or an output takes from a port.
pub struct Projection {
    sources: Vec<ColumnSource>,
    names: PathSet,
    /// The sources that must look inside the hidden object.
    searches: Vec<Search>,
    any_rows: AtomicBool,
}

struct Search {
    source: usize,
    slot: usize,
    /// One for each name that the job gave.
    sightings: Vec<Sighting>,
}

/// Whether any row has had an open column of this name, and in which spellings.
struct Sighting {
    name: String,
    exact: AtomicBool,
    alike: AtomicBool,
}

impl Sighting {
    fn new(name: &str) -> Sighting {
        Sighting { name: name.to_owned(), exact: AtomicBool::new(false), alike: AtomicBool::new(false) }
    }

    /// The member that the name means, given the one of exactly that name.
    fn find<'a>(&self, object: Node<'a>, exact: Option<Node<'a>>) -> Option<Node<'a>> {
        let found = exact.or_else(|| alike(object, &self.name))?;
        let seen = if exact.is_some() { &self.exact } else { &self.alike };
        // Threads would fight over the flag if each row wrote it.
        if !seen.load(Ordering::Relaxed) {
            seen.store(true, Ordering::Relaxed);
        }
        Some(found)
    }

    fn warning(&self) -> Option<String> {
        match [&self.exact, &self.alike].map(|seen| seen.load(Ordering::Relaxed)) {
            [false, false] => Some(format!("no row had a column `{}`", self.name)),
            [true, true] => Some(format!(
                "some rows spell `{}` in another case, and that was taken for the same column",
                self.name
            )),
            _ => None,
        }
    }
}

/// The one member whose name differs from `name` only by case or outer spaces.
fn alike<'a>(object: Node<'a>, name: &str) -> Option<Node<'a>> {
    let mut found =
        object.children().filter(|member| member.name().is_some_and(|other| same_name(&other, name)));
    let first = found.next()?;
    if found.next().is_some() { None } else { Some(first) }
}

impl Projection {
    pub fn new(sources: impl IntoIterator<Item = ColumnSource>) -> Projection {
        let sources: Vec<_> = sources.into_iter().collect();
        let mut names = PathSet::default();
        let searches = sources.iter().enumerate().filter_map(|(index, source)| {
            let (slot, named) = match source {
                ColumnSource::Member(name) => {
                    (names.add(&[Segment::name(name)])?, std::slice::from_ref(name))
                }
                ColumnSource::Members { except, .. } if *source != ColumnSource::all_members() => {
                    (0, &except[..])
                }
                _ => return None,
            };
            Some(Search {
                source: index,
                slot,
                sightings: named.iter().map(|name| Sighting::new(name)).collect(),
            })
        });
        let searches = searches.collect();
        Projection { sources, names, searches, any_rows: AtomicBool::new(false) }
    }

    pub fn apply(&self, batch: &Batch) -> Batch {
        let mut searched = self.search(batch).into_iter();
        let columns = self.sources.iter().filter_map(|source| match source {
            ColumnSource::Column(index) => batch.columns.get(*index).cloned(),
            _ if *source == ColumnSource::all_members() => batch.columns.last().cloned(),
            _ => searched.next(),
        });
        Batch { origins: batch.origins.clone(), columns: columns.collect() }
    }

    fn search(&self, batch: &Batch) -> Vec<Array> {
        if self.searches.is_empty() {
            return Vec::new();
        }
        let Some(hidden) = batch.columns.last() else { return Vec::new() };
        self.any_rows.store(true, Ordering::Relaxed);
        let mut builders: Vec<_> = self.searches.iter().map(|_| Builder::new(Type::Json)).collect();
        let mut kept = String::new();
        with_scanner(usize::MAX, |scanner| {
            for row in 0..batch.rows() {
                let object = scanner.scan(if let Raw::Text(text) = hidden.raw(row) { text } else { "{}" });
                let Ok(object) = object else {
                    builders.iter_mut().for_each(|builder| _ = builder.push(Value::Null));
                    continue;
                };
                let resolved = self.names.resolve(object);
                for (search, builder) in self.searches.iter().zip(&mut builders) {
                    let found = match &self.sources[search.source] {
                        ColumnSource::Members { replaced, .. } => {
                            write_without(&mut kept, object, &search.sightings, replaced);
                            builder.push_text(&kept, &[]);
                            continue;
                        }
                        ColumnSource::Member(_) => {
                            search.sightings[0].find(object, resolved.get(search.slot))
                        }
                        ColumnSource::Column(_) => None,
                    };
                    match found.filter(|member| member.kind() != Kind::Null) {
                        Some(member) => builder.push_text(member.source(), hidden.texts()),
                        None => builder.push(Value::Null),
                    };
                }
            }
        });
        builders.iter_mut().map(|builder| builder.finish_with(hidden.texts())).collect()
    }

    /// A warning for each named column that no row had, or that rows spelled in several ways.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        // Without any row, no column was missed.
        let searches = if self.any_rows.load(Ordering::Relaxed) { &self.searches[..] } else { &[] };
        searches.iter().flat_map(|search| &search.sightings).filter_map(Sighting::warning)
    }
}

fn write_without(out: &mut String, object: Node<'_>, except: &[Sighting], replaced: &[String]) {
    let named = except.iter().filter_map(|named| named.find(object, object.get(&named.name)));
    let left_out: Vec<_> =
        named.chain(replaced.iter().filter_map(|name| object.get(name))).map(Node::span).collect();
    out.clear();
    out.push('{');
    for member in object.children().filter(|member| !left_out.contains(&member.span())) {
        if let Some(Key::Name(key)) = member.key() {
            out.extend([if out.len() > 1 { "," } else { "" }, key, ":", member.source()]);
        }
    }
    out.push('}');
}
