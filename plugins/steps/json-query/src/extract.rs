//! `mode = "extract"`: a column for each query.

use std::ops::ControlFlow;

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extracted, Extractor, ShortOr, Slot};

use crate::options::{Options, TypedQuery};
use crate::query::{self, Matched, Property, Term};

#[derive(Clone)]
pub struct Extract {
    extractor: Extractor,
    queries: Vec<Query>,
    port: Port,
    /// Buffers, for a query of several parts and for a list of properties.
    joined: String,
    scratch: String,
}

#[derive(Clone)]
struct Query {
    label: String,
    parts: Vec<QueryPart>,
    /// Whether the column's type takes one match rather than an array of them.
    wants_scalar: bool,
    matched: Matched,
}

#[derive(Clone)]
enum QueryPart {
    Value(Slot),
    Property(Slot, Property),
    /// A property of each match of a path that is not singular.
    Properties(Path, Property),
    Literal(String),
}

/// `.size` of something that is no array.
struct Unsized;

impl Extract {
    pub fn plan(options: Options, mut columns: Columns, plan: &mut Plan) -> Result<Extract> {
        let given = options.queries.filter(|queries| !queries.is_empty());
        let mut extractor = Extractor::new(plan);
        let mut queries = Vec::new();
        for (name, query) in given.ok_or_else(|| Error::option("mode", "extract needs `queries`"))? {
            let TypedQuery { query, r#type, format, zone, truncate } = match query {
                ShortOr::Short(query) => {
                    TypedQuery { query, r#type: None, format: None, zone: None, truncate: None }
                }
                ShortOr::Full(typed) => typed,
            };
            let parts = query::parse(&query)?.into_iter().map(|term| match term {
                Term::Structure(path) => QueryPart::Value(extractor.add(path)),
                Term::Property(path, of) if path.is_singular() => {
                    QueryPart::Property(extractor.add(path), of)
                }
                Term::Property(path, of) => QueryPart::Properties(path, of),
                Term::Literal(text) => QueryPart::Literal(text),
            });
            let parts: Vec<_> = parts.collect();
            // The column's type if the job asks for none. A value from the document stays JSON.
            let natural = match parts[..] {
                [QueryPart::Value(_) | QueryPart::Properties(..)] => None,
                [QueryPart::Property(_, Property::Size)] => Some(Type::Integer),
                _ => Some(Type::String),
            };
            columns = columns.with(
                &name,
                Conversion::declared(r#type.or(natural.map(Into::into)), format.as_deref(), truncate)?
                    .in_zone(zone.as_deref())?,
            );
            let wants_scalar = parts.len() == 1 && r#type.is_some_and(|to| to.column_type != Type::Json);
            queries.push(Query {
                label: format!("`{name}` (`{query}`)"),
                parts,
                wants_scalar,
                matched: Matched::default(),
            });
        }
        Ok(Extract {
            extractor,
            queries,
            port: plan.port("evaluated", columns)?,
            joined: String::new(),
            scratch: String::new(),
        })
    }

    pub fn row(&mut self, document: Document, out: &mut Output) -> Result<()> {
        let mut found = Extracted::default();
        self.extractor.extract_into(&mut found, document, document)?;
        // The queries that met `.size` of something that is no array.
        let mut failed = Vec::new();
        let mut row = out.row(self.port);
        let mut result = Ok(());
        for query in &self.queries {
            // The usual case: one path that has found a value in memory.
            if let [QueryPart::Value(slot)] = &query.parts[..]
                && result.is_ok()
                && let Some(node) = found.node(*slot)
            {
                query.matched.note(|| true);
                result = row.push(node);
                continue;
            }
            // The later queries still run after an error, or they would look unmatched.
            let cell = match &query.parts[..] {
                [part] => part.evaluate(&found, document, query.wants_scalar, &mut self.scratch)?,
                parts => join(parts, &found, document, &mut self.joined, &mut self.scratch)?,
            };
            query.matched.note(|| cell.as_ref().map_or(true, |cell| cell.is_match()));
            let cell = cell.unwrap_or_else(|Unsized| {
                failed.push(&query.label);
                Value::Null.into()
            });
            result = result.and_then(|()| row.push(cell));
        }
        result.and_then(|()| row.end())?;
        for label in failed {
            out.warn(&format!("{label} gave null: only an array has a `.size`"));
        }
        Ok(())
    }

    pub fn warn_of_unmatched(&self, out: &mut Output) {
        for query in self.queries.iter().filter(|query| !query.matched.ever()) {
            out.warn(&format!("the query for {} matched nothing", query.label));
        }
    }
}

/// The text of all parts, one after another. The errors are those of `QueryPart::evaluate`.
fn join<'a>(
    parts: &[QueryPart],
    found: &Extracted,
    document: Document,
    joined: &'a mut String,
    scratch: &mut String,
) -> Result<Result<Cell<'a>, Unsized>> {
    joined.clear();
    for part in parts {
        let Ok(cell) = part.evaluate(found, document, false, scratch)? else { return Ok(Err(Unsized)) };
        Conversion::untyped().apply(cell, &mut String::new())?.write_text(joined);
    }
    Ok(Ok(joined.as_str().into()))
}

impl Property {
    fn of(self, value: Document) -> Result<Value<'static>, Unsized> {
        match (self, value.kind()) {
            (Property::Type, kind) => Ok(Value::String(kind.name())),
            (Property::Size, Kind::Array) => Ok(Value::Integer(value.length().unwrap_or(0) as i64)),
            (Property::Size, Kind::Null) => Ok(Value::Null),
            (Property::Size, _) => Err(Unsized),
        }
    }
}

impl QueryPart {
    /// The outer error rejects the row; the inner one makes the query null.
    fn evaluate<'a>(
        &'a self,
        found: &'a Extracted,
        document: Document,
        wants_scalar: bool,
        list: &'a mut String,
    ) -> Result<Result<Cell<'a>, Unsized>> {
        let (path, property) = match self {
            QueryPart::Value(slot) => return Ok(Ok(found.get(*slot))),
            QueryPart::Literal(text) => return Ok(Ok(text.into())),
            QueryPart::Property(slot, property) => {
                return Ok(found
                    .get(*slot)
                    .document()
                    .map(|value| property.of(value))
                    .transpose()
                    .map(Cell::from));
            }
            QueryPart::Properties(path, property) => (path, property),
        };
        let mut count = 0;
        let mut last = None;
        *list = "[".to_owned();
        let flow = document.visit(path.segments(), document, &mut |value| {
            let Ok(value) = property.of(value) else { return Ok(ControlFlow::Break(())) };
            list.push_str(if count > 0 { "," } else { "" });
            value.write_json(list);
            count += 1;
            last = Some(value);
            Ok(ControlFlow::Continue(()))
        })?;
        list.push(']');
        if flow.is_break() {
            return Ok(Err(Unsized));
        }
        if !wants_scalar {
            return Ok(Ok(JsonText::trusted(list).into()));
        }
        if count > 1 {
            return Err(Error::reject(
                Code::BAD_VALUE,
                format!("{count} values match, and the type takes one"),
            ));
        }
        Ok(Ok(last.into()))
    }
}
