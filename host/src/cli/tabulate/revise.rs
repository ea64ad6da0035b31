//! Compares a person's definitions with the stored ones: what is renamed, and what is taken out.

use std::collections::BTreeMap;

use jsonmill_json::{Ending, Path, Segment};
use jsonmill_sdk::{Conversion, Type};
use serde_json::Value as Json;

use crate::hen_file::{
    Definitions, TYPE, TableDefinition, is_true, name_of, paths_of, segments, start_of, type_of,
};
use crate::job::revision::Correction;
use crate::{Error, Result};

const INFERRED: &str = "inferred";

pub struct Revised {
    /// Those to store.
    pub definitions: Definitions,
    pub corrections: BTreeMap<String, Correction>,
    pub notes: Vec<String>,
}

/// A path from the record on, so that it is the same however two files find the records.
#[derive(Clone)]
struct Route {
    segments: Vec<Segment>,
    ending: Ending,
    /// What follows the records' driver in its text, or all of a text that is no plain path.
    text: String,
    is_plain: bool,
}

impl PartialEq for Route {
    fn eq(&self, other: &Route) -> bool {
        if self.is_plain && other.is_plain {
            self.segments == other.segments && self.ending == other.ending
        } else {
            self.text == other.text
        }
    }
}

impl Route {
    fn of(path: &str, table: &TableDefinition, all: &Definitions) -> Route {
        let whole = match path.trim().strip_prefix('@') {
            Some(rest) => format!("{}{rest}", table.driver.trim()),
            None => path.trim().to_owned(),
        };
        let root = segments(&all.root_of(table).driver);
        let parsed = Path::parse(&whole)
            .ok()
            .filter(|parsed| whole.starts_with('$') && parsed.segments().starts_with(&root));
        match parsed {
            Some(parsed) => Route {
                segments: parsed.segments()[root.len()..].to_vec(),
                ending: parsed.ending(),
                text: whole[start_of(&whole, root.len()).len()..].to_owned(),
                is_plain: true,
            },
            None => Route { segments: Vec::new(), ending: Ending::Value, text: whole, is_plain: false },
        }
    }

    fn of_driver(table: &TableDefinition, all: &Definitions) -> Route {
        Route::of("@", table, all)
    }
}

/// By field.
fn routes(table: &TableDefinition, all: &Definitions) -> Vec<Vec<Route>> {
    let of_field = |field| paths_of(field).into_iter().map(|path| Route::of(path, table, all)).collect();
    table.fields.iter().map(of_field).collect()
}

/// The stored table that a given one stands for: that of its name, or a child with its driver that has lost its name.
fn predecessor<'s>(
    table: &TableDefinition,
    given: &Definitions,
    stored: &'s Definitions,
) -> Option<&'s TableDefinition> {
    let is_renamed = |old: &&TableDefinition| {
        old.parent.is_some()
            && given.named(&old.name).is_none()
            && stored.root_of(old).name == given.root_of(table).name
            && Route::of_driver(old, stored) == Route::of_driver(table, given)
    };
    stored.named(&table.name).or_else(|| stored.tables.iter().find(is_renamed))
}

/// For each given field, the place of the stored one that it stands for.
fn match_fields(
    table: &TableDefinition,
    new: &[Vec<Route>],
    old_table: &TableDefinition,
    old: &[Vec<Route>],
) -> Vec<Option<usize>> {
    let mut matches = vec![None; new.len()];
    let mut is_taken = vec![false; old.len()];
    // First those that are as they were, then those with a new name, then those with a new path.
    for (needs_name, needs_path) in [(true, true), (false, true), (true, false)] {
        for (own, field) in table.fields.iter().enumerate() {
            let fits = |&at: &usize| {
                !is_taken[at]
                    && (!needs_name || name_of(&old_table.fields[at]) == name_of(field))
                    && (!needs_path || (!new[own].is_empty() && old[at] == new[own]))
            };
            if matches[own].is_none()
                && let Some(at) = (0..old.len()).find(fits)
            {
                matches[own] = Some(at);
                is_taken[at] = true;
            }
        }
    }
    matches
}

/// How a field reads text as a time, if it does.
fn time_conversion(field: &Json) -> Result<Option<Conversion>> {
    let Some(to) = type_of(field).filter(|to| matches!(to.column_type, Type::Date | Type::Timestamp)) else {
        return Ok(None);
    };
    let conversion =
        Conversion::declared(Some(to), field["fieldFormat"].as_str(), Some(is_true(&field["truncate"])));
    conversion
        .and_then(|conversion| conversion.in_zone(field["fieldZone"].as_str()))
        .map(Some)
        .map_err(Error::job)
}

/// For a field of stored definitions.
fn is_inferred(field: &Json) -> bool {
    field.get(TYPE).is_some() && field.get(INFERRED).is_none_or(is_true)
}

pub fn has_inferred_field(stored: &Definitions) -> bool {
    stored.tables.iter().flat_map(|table| &table.fields).any(is_inferred)
}

/// Later runs convert a field as a job would if a person has chosen its type, and as an inferred one otherwise.
fn mark_declared(field: &mut Json, old: Option<&Json>) {
    let stays_inferred = old.is_some_and(|old| old[TYPE] == field[TYPE] && is_inferred(old));
    if !stays_inferred && field.get(TYPE).is_some() && field.get(INFERRED).is_none() {
        field[INFERRED] = false.into();
    }
}

/// `stored` is what the tables have been filled by, if they stay. Its data sets that the file doesn't have are kept.
pub fn revise(given: &Definitions, stored: Option<&Definitions>) -> Result<Revised> {
    let nothing = Definitions::new("");
    let stored = stored.unwrap_or(&nothing);
    let mut revised = Revised { definitions: given.clone(), corrections: BTreeMap::new(), notes: Vec::new() };
    let mut survivors = Vec::new();
    let mut taken_out = Vec::new();
    for (table, kept) in given.tables.iter().zip(&mut revised.definitions.tables) {
        let mut correction = Correction::default();
        for field in &table.fields {
            correction
                .conversions
                .extend(time_conversion(field)?.map(|conversion| (name_of(field).to_owned(), conversion)));
        }
        let Some(old) = predecessor(table, given, stored) else {
            kept.fields.iter_mut().for_each(|field| mark_declared(field, None));
            revised.corrections.insert(table.name.clone(), correction);
            continue;
        };
        survivors.push(&old.name);
        correction.old_name = Some(old.name.clone()).filter(|name| *name != table.name);

        let old_routes = routes(old, stored);
        let matches = match_fields(table, &routes(table, given), old, &old_routes);
        for (field, at) in kept.fields.iter_mut().zip(&matches) {
            let old_field = at.map(|at| &old.fields[at]);
            mark_declared(field, old_field);
            if let Some(old_field) = old_field.filter(|old_field| name_of(old_field) != name_of(field)) {
                correction.renamed.push((name_of(old_field).to_owned(), name_of(field).to_owned()));
            }
        }
        for (at, field) in old.fields.iter().enumerate().filter(|(at, _)| !matches.contains(&Some(*at))) {
            let note = format!(
                "`{}` is no longer filled; the column stays in `{}` until you drop it",
                name_of(field),
                table.name
            );
            revised.notes.push(note);
            taken_out.extend(old_routes[at].iter().map(|route| (given.root_of(table), route.clone())));
        }
        check_same_key(table, old, &correction)?;
        revised.corrections.insert(table.name.clone(), correction);
    }

    for old in stored.tables.iter().filter(|old| !survivors.contains(&&old.name)) {
        let Some(root) = given.named(&stored.root_of(old).name) else {
            revised.definitions.tables.push(old.clone());
            continue;
        };
        revised.notes.push(format!("`{}` is no longer filled; the table stays until you drop it", old.name));
        let mut route = Route::of_driver(old, stored);
        // The array itself, so that nothing else is inferred in its place.
        if let Some(container) = route.text.strip_suffix("[*]") {
            route.text = container.to_owned();
            route.segments.pop();
        }
        taken_out.push((root, route));
    }
    revised.definitions.left_out = Some(left_out(given, stored, taken_out));
    Ok(revised)
}

fn check_same_key(table: &TableDefinition, old: &TableDefinition, correction: &Correction) -> Result<()> {
    let new_name = |name: &String| {
        correction.renamed.iter().find(|(old, _)| old == name).map_or(name, |(_, new)| new).clone()
    };
    if Vec::from_iter(old.key.iter().map(new_name)) == table.key {
        return Ok(());
    }
    Err(Error::run(format!(
        "the key of `{}` is ({}), and can't change\n  to start afresh with another, run once with --replace in place of --merge",
        old.name,
        old.key.join(", ")
    )))
}

/// The paths that inference is to leave alone from now on. `taken_out` has the new ones, each with its records' table.
fn left_out<'g>(
    given: &'g Definitions,
    stored: &Definitions,
    mut taken_out: Vec<(&'g TableDefinition, Route)>,
) -> Vec<String> {
    let mut paths = given.left_out.clone().unwrap_or_default();
    // A file that lists none may be older than the stored list. One that lists some has the last word.
    for path in stored.left_out.iter().flatten() {
        let has_path = |table: &&TableDefinition| {
            table.parent.is_none() && segments(path).starts_with(&segments(&table.driver))
        };
        let old_root = stored.tables.iter().find(has_path);
        match old_root.and_then(|old| Some((old, given.named(&old.name)?))) {
            Some(_) if given.left_out.is_some() => {}
            Some((old, root)) => taken_out.push((root, Route::of(path, old, stored))),
            None => paths.push(path.clone()),
        }
    }
    for (root, route) in taken_out {
        let mut members = given.tables.iter().filter(|table| given.root_of(table).name == root.name);
        let is_back = members.any(|table| {
            let driver = Route::of_driver(table, given);
            let takes_elements =
                driver.segments.split_last().is_some_and(|(_, container)| container == route.segments);
            takes_elements || routes(table, given).concat().contains(&route)
        });
        let path = format!("{}{}", root.driver.trim(), route.text);
        if route.is_plain && route.ending == Ending::Value && !is_back && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}
