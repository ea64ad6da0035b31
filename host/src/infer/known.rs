//! What older definitions know of the data, and where today's data has outgrown them.

use jsonmill_json::{Ending, Path, Segment};
use jsonmill_sdk::Type;
use serde_json::Value as Json;

use super::shape::Shape;
use crate::hen_file::{Definitions, NAME, PATH, TYPE, TableDefinition, name_of, paths_of, segments, type_of};

const EXPRESSION: &str = "fieldExpression";

impl Definitions {
    /// Marks in the shape of the matches of `root` what the tables take or leave out. With `widens`, a field gets a
    /// wider type where a value needs one.
    pub(super) fn mark(&mut self, root: &str, shape: &mut Shape, widens: bool) {
        let root = segments(root);
        let mut tables = Vec::from_iter(self.tables.iter_mut().map(|table| (segments(&table.driver), table)));
        tables.sort_by_key(|(driver, _)| driver.len());
        for (driver, table) in tables {
            let Some(below) = driver.strip_prefix(&root[..]) else { continue };
            shape.follow_known(below, table.one_or_many);
            for field in &mut table.fields {
                let paths =
                    Vec::from_iter(paths_of(field).into_iter().filter_map(|path| Path::parse(path).ok()));
                for path in paths.iter().filter(|path| path.ending() == Ending::Value) {
                    let start = if path.is_relative() { &driver[..] } else { &[] };
                    if let Some(place) = shape.cover(&[start, path.segments()].concat(), &root)
                        && widens
                    {
                        widen(field, place);
                    }
                }
            }
        }
        for path in self.left_out.iter().flatten() {
            shape.cover(&segments(path), &root);
        }
    }

    /// Has each table of an array's elements take a single value for an array of one.
    pub(super) fn allow_one_or_many(&mut self) {
        for table in &mut self.tables {
            let position = format!("{}~", table.driver);
            let is_index = |field: &Json| field[PATH] == position && field[TYPE] == Type::Integer.name();
            table.one_or_many |= table.fields.iter().any(is_index);
        }
    }
}

fn widen(field: &mut Json, place: &Shape) {
    // A format says how the values are spelled, and none of them can then need more than the type has.
    if field.get("fieldFormat").is_some() {
        return;
    }
    match type_of(field).map(|name| name.column_type) {
        Some(Type::Integer) if place.has_non_integer => field[TYPE] = Type::BigNumber.name().into(),
        Some(Type::Date) if place.has_time_of_day => field[TYPE] = Type::Timestamp.name().into(),
        _ => {}
    }
}

impl Shape {
    /// Notes that nothing more is to be inferred at a path, which starts with the `root` that has led here.
    fn cover(&mut self, path: &[Segment], root: &[Segment]) -> Option<&Shape> {
        let place = self.follow_known(path.strip_prefix(root)?, false)?;
        place.is_covered = true;
        Some(place)
    }

    /// Makes each place on the way what the segments take it for, unless an earlier way has decided that.
    fn follow_known(&mut self, segments: &[Segment], one_or_many: bool) -> Option<&mut Shape> {
        let Some((first, rest)) = segments.split_first() else { return Some(self) };
        let is_decided = self.items().is_some_and(|items| items.is_reached);
        self.is_known = true;
        if let Some(name) = first.as_name() {
            return self.members.get_mut(name)?.follow_known(rest, one_or_many);
        } else if !first.is_wildcard() {
            return None;
        } else if one_or_many && !is_decided {
            self.wrap();
        } else if !self.members.is_empty() {
            self.make_map("");
        }
        let items = self.elements.as_mut().or(self.entries.as_mut())?;
        items.is_reached = true;
        items.follow_known(rest, one_or_many)
    }
}

/// Whether an expression has this name as a whole word, in any case.
fn mentions(expression: &str, name: &str) -> bool {
    let expression = expression.to_lowercase().replace("\"\"", "\"");
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    expression.match_indices(&name.trim().to_lowercase()).any(|(start, found)| {
        !expression[..start].ends_with(is_in_word)
            && !expression[start + found.len()..].starts_with(is_in_word)
    })
}

fn is_position(field: &Json) -> bool {
    field[PATH].as_str().is_some_and(|path| path == "record()" || path.ends_with('~'))
}

impl TableDefinition {
    /// The fields by which a child's rows name this table's, with paths that hold from below.
    pub(super) fn carried(&self) -> Vec<Json> {
        let mut fields = Vec::from_iter(self.key.iter().filter_map(|name| self.field(name)).cloned());
        if self.key.is_empty() {
            let is_link = |field: &Json| self.parent_key.iter().any(|name| name == name_of(field));
            fields.extend(self.fields.iter().filter(|field| is_position(field) || is_link(field)).cloned());
        }
        for field in &mut fields {
            if self.parent.is_none() && !is_position(field) {
                field[NAME] = format!("{}_{}", self.name, name_of(field)).into();
            }
            self.anchor_paths(field);
        }
        fields
    }

    /// The fields that a child needs before the `carried` ones, if some of those are computed. They keep their names,
    /// by which the expressions know them. One that is only named like a word in an expression does no harm.
    pub(super) fn inputs_of(&self, carried: &[Json]) -> Vec<Json> {
        let mut expressions = Vec::from_iter(carried.iter().filter_map(|field| field[EXPRESSION].as_str()));
        let mut inputs = Vec::new();
        for field in self.fields.iter().rev() {
            if expressions.iter().any(|expression| mentions(expression, name_of(field))) {
                expressions.extend(field[EXPRESSION].as_str());
                let mut input = field.clone();
                self.anchor_paths(&mut input);
                inputs.push(input);
            }
        }
        inputs.reverse();
        inputs
    }

    /// Has a field's paths start at the record, so that they hold from below.
    fn anchor_paths(&self, field: &mut Json) {
        let paths = match field.get_mut(PATH) {
            Some(Json::Array(paths)) => &mut paths[..],
            Some(path) => std::slice::from_mut(path),
            None => &mut [],
        };
        for path in paths {
            if let Some(rest) = path.as_str().and_then(|path| path.trim().strip_prefix('@')) {
                *path = format!("{}{rest}", self.driver).into();
            }
        }
    }
}
