//! `mode = "extract"`: a column for each query.

use std::ops::ControlFlow;

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extracted, Extractor, ShortOr, Slot};

use crate::options::{Options, TypedQuery};
use crate::query::{self, Expression, Matched, Property};

#[derive(Clone)]
pub struct Extract {
    extractor: Extractor,
    queries: Vec<Query>,
    port: Port,
    joined: String,
    scratch: String,
}

#[derive(Clone)]
struct Query {
    label: String,
    parts: Vec<Part>,
    /// Whether the column's type takes one match rather than an array of them.
    wants_scalar: bool,
    matched: Matched,
}

#[derive(Clone)]
enum Part {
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
            let parts = query::parse(&query)?.into_iter().map(|expression| match expression {
                Expression::Structure(path) => Part::Value(extractor.add(path)),
                Expression::Property(path, of) if path.is_singular() => {
                    Part::Property(extractor.add(path), of)
                }
                Expression::Property(path, of) => Part::Properties(path, of),
                Expression::Literal(text) => Part::Literal(text),
            });
            let parts: Vec<_> = parts.collect();
            let natural = match parts[..] {
                [Part::Value(_) | Part::Properties(..)] => None,
                [Part::Property(_, Property::Size)] => Some(Type::Integer),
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
        let mut failed = Vec::new();
        let mut row = out.row(self.port);
        let mut result = Ok(());
        for query in &self.queries {
            // The later queries still run after an error, or they would look unmatched.
            if let ([Part::Value(slot)], Ok(())) = (&query.parts[..], &result)
                && let Some(node) = found.node(*slot)
            {
                query.matched.note(|| true);
                result = row.push(node);
                continue;
            }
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
        failed.iter().for_each(|label| out.warn(&format!("{label} gave null: only an array has a `.size`")));
        Ok(())
    }

    pub fn warn_of_unmatched(&self, out: &mut Output) {
        let unmatched = self.queries.iter().filter(|query| !query.matched.ever());
        unmatched.for_each(|query| out.warn(&format!("the query for {} matched nothing", query.label)));
    }
}

fn join<'a>(
    parts: &[Part],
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

impl Part {
    /// The outer error rejects the row; the inner one makes the query null.
    fn evaluate<'a>(
        &'a self,
        found: &'a Extracted,
        document: Document,
        wants_scalar: bool,
        list: &'a mut String,
    ) -> Result<Result<Cell<'a>, Unsized>> {
        let (path, property) = match self {
            Part::Value(slot) => return Ok(Ok(found.get(*slot))),
            Part::Literal(text) => return Ok(Ok(text.into())),
            Part::Property(slot, property) => {
                return Ok(found
                    .get(*slot)
                    .document()
                    .map(|value| property.of(value))
                    .transpose()
                    .map(Cell::from));
            }
            Part::Properties(path, property) => (path, property),
        };
        let mut count = 0;
        let mut last = None;
        *list = "[".to_owned();
        let flow = document.visit(path.segments(), document, &mut |value| {
            let Ok(value) = property.of(value) else { return Ok(ControlFlow::Break(())) };
            list.push_str(if count > 0 { "," } else { "" });
            value.write_json(list);
            (count, last) = (count + 1, Some(value));
            Ok(ControlFlow::Continue(()))
        })?;
        list.push(']');
        match count {
            _ if flow.is_break() => Ok(Err(Unsized)),
            _ if !wants_scalar => Ok(Ok(JsonText::trusted(list).into())),
            0 | 1 => Ok(Ok(last.into())),
            _ => Err(Error::reject(Code::BAD_VALUE, format!("{count} values match, and the type takes one"))),
        }
    }
}
