//! Picks columns out of batches, the ones that the data decides included.

use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_json::{Key, Kind, Node, PathSet, Segment};

use super::protocol::Source;
use super::{Array, Batch, Builder, Raw, same_name};
use crate::document::with_scanner;
use crate::{Type, Value};

pub struct Projection {
    sources: Vec<Source>,
    names: PathSet,
    /// The sources that must look inside the hidden object.
    searches: Vec<Search>,
    any_rows: AtomicBool,
}

struct Search {
    source: usize,
    slot: usize,
    seen: AtomicBool,
}

/// The one member whose name differs from `name` only by case or outer spaces.
fn alike<'a>(object: Node<'a>, name: &str) -> Option<Node<'a>> {
    let mut found =
        object.children().filter(|member| member.name().is_some_and(|other| same_name(&other, name)));
    found.next().filter(|_| found.next().is_none())
}

impl Projection {
    pub fn new(sources: impl IntoIterator<Item = Source>) -> Projection {
        let sources: Vec<_> = sources.into_iter().collect();
        let mut names = PathSet::default();
        let searches = sources.iter().enumerate().filter_map(|(index, source)| {
            let slot = match source {
                Source::Member(name) => names.add(&[Segment::name(name)])?,
                Source::Members { .. } if *source != Source::all_members() => 0,
                _ => return None,
            };
            Some(Search { source: index, slot, seen: AtomicBool::new(slot == 0) })
        });
        let searches = searches.collect();
        Projection { sources, names, searches, any_rows: AtomicBool::new(false) }
    }

    pub fn apply(&self, batch: &Batch) -> Batch {
        let mut searched = self.search(batch).into_iter();
        let columns = self.sources.iter().filter_map(|source| match source {
            Source::Column(index) => batch.columns.get(*index).cloned(),
            _ if *source == Source::all_members() => batch.columns.last().cloned(),
            _ => searched.next(),
        });
        Batch { origins: batch.origins.clone(), columns: columns.collect() }
    }

    fn search(&self, batch: &Batch) -> Vec<Array> {
        let Some(hidden) = batch.columns.last().filter(|_| !self.searches.is_empty()) else {
            return Vec::new();
        };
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
                        Source::Members { except, replaced } => {
                            write_without(&mut kept, object, except, replaced);
                            builder.push_text(&kept, &[]);
                            continue;
                        }
                        Source::Member(name) => resolved.get(search.slot).or_else(|| alike(object, name)),
                        Source::Column(_) => None,
                    };
                    if found.is_some() && !search.seen.load(Ordering::Relaxed) {
                        search.seen.store(true, Ordering::Relaxed);
                    }
                    match found.filter(|member| member.kind() != Kind::Null) {
                        Some(member) => builder.push_text(member.source(), hidden.texts()),
                        None => builder.push(Value::Null),
                    };
                }
            }
        });
        builders.iter_mut().map(|builder| builder.finish_with(hidden.texts())).collect()
    }

    /// A warning for each named column that rows came without, every one of them.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let unseen = self.searches.iter().filter(|search| !search.seen.load(Ordering::Relaxed));
        let unseen = unseen.filter(|_| self.any_rows.load(Ordering::Relaxed));
        let names = unseen.filter_map(|search| self.sources[search.source].clone().into_member());
        names.map(|name| format!("no row had a column `{name}`"))
    }
}

fn write_without(out: &mut String, object: Node<'_>, except: &[String], replaced: &[String]) {
    let named = except.iter().filter_map(|name| object.get(name).or_else(|| alike(object, name)));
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
