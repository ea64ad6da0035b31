//! Debezium's change events.
//!
//! An event is an *envelope*: `op` says what has happened, `before` and `after` hold the row, and `source` names its
//! table. Kafka Connect's JSON converter may put that in `payload`, beside a `schema` that gives the columns' types.

mod decode;
mod placeholder;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use decode::{Decoder, FieldSchemas};
use jsonmill_sdk::json::text::write_string;
use jsonmill_sdk::prelude::*;
pub use placeholder::UNAVAILABLE;
use placeholder::is_unavailable;

/// The members that follow a row's own.
pub const DELETED: &str = "__deleted";
pub const TABLE: &str = "__table";

/// One value of a topic.
pub enum Message<'n> {
    Change(ChangeEvent<'n>),
    /// It changes no row. `kind` is what the summary counts it as.
    WithoutRow {
        kind: &'static str,
    },
}

pub struct ChangeEvent<'n> {
    row: Node<'n>,
    row_schema: Option<Node<'n>>,
    source: Option<Node<'n>>,
    deletes: bool,
}

/// A member that is there and not null.
fn given<'n>(object: Node<'n>, name: &str) -> Option<Node<'n>> {
    object.get(name).filter(|member| member.kind() != Kind::Null)
}

fn malformed(problem: impl std::fmt::Display) -> Error {
    Error::reject(Code::BAD_STRUCTURE, problem)
}

impl<'n> Message<'n> {
    /// The null that follows a delete, so that Kafka can compact its key away.
    pub const TOMBSTONE: Message<'static> = Message::WithoutRow { kind: "tombstones dropped" };

    /// A truncation fails the job. Any other error rejects the row.
    pub fn read(value: Node<'n>) -> Result<Message<'n>> {
        let mut envelope = value;
        let mut schema = None;
        if let Some(payload) = value.get("payload")
            && value.get("op").is_none()
        {
            envelope = payload;
            schema = given(value, "schema");
        }
        match envelope.kind() {
            Kind::Object => {}
            Kind::Null => return Ok(Message::TOMBSTONE),
            other => {
                return Err(malformed(format!(
                    "a change event is an object, and this is of type {}",
                    other.name()
                )));
            }
        }
        let Some(operation) = given(envelope, "op") else { return Message::without_operation(envelope) };
        let source = given(envelope, "source");
        let member = match operation.as_str().as_deref() {
            // A snapshot *reads* each row that is there at the start.
            Some("c" | "r" | "u") => "after",
            Some("d") => "before",
            // An application has written this into PostgreSQL's log.
            Some("m") => return Ok(Message::WithoutRow { kind: "message events dropped" }),
            Some("t") => return Err(truncation(source)),
            _ => {
                let found = Error::excerpt(operation.source());
                return Err(malformed(format!(
                    "the `op` of a change event is c, r, u, d, t or m, and not {found}"
                )));
            }
        };
        let row = row_in(envelope, member)?;
        let row_schema = schema.and_then(|schema| {
            let mut fields = FieldSchemas::of(schema);
            // The two have one schema.
            fields.find("after").or_else(|| fields.find("before"))
        });
        Ok(Message::Change(ChangeEvent { row, row_schema, source, deletes: member == "before" }))
    }

    /// A connector's other topics may have been sent to the same file or stream.
    fn without_operation(value: Node<'n>) -> Result<Message<'n>> {
        let status = value.get("status").and_then(Node::as_str);
        if matches!(status.as_deref(), Some("BEGIN" | "END")) && value.get("event_count").is_some() {
            Ok(Message::WithoutRow { kind: "transaction markers dropped" })
        } else if value.get("ddl").is_some() && value.get("source").is_some() {
            Ok(Message::WithoutRow { kind: "schema changes dropped" })
        } else if value.get("ts_ms").is_some() && value.children().len() == 1 {
            Ok(Message::WithoutRow { kind: "heartbeats dropped" })
        } else {
            Err(malformed(
                "this is no change event, since it has no `op`; a row that ExtractNewRecordState has taken out needs no unwrapping",
            ))
        }
    }
}

fn row_in<'n>(envelope: Node<'n>, member: &str) -> Result<Node<'n>> {
    match given(envelope, member) {
        Some(row) if row.kind() == Kind::Object => Ok(row),
        // MongoDB's connector has a text here.
        Some(other) => Err(malformed(format!(
            "`{member}` is of type {}, where the event of a relational database has an object",
            other.kind().name()
        ))),
        None if member == "before" => Err(malformed(
            "a delete has no `before`, so its row is unknown; give the source table a primary key, or REPLICA IDENTITY FULL",
        )),
        None => Err(malformed("an insert or update has no `after`")),
    }
}

fn source_text<'n>(source: Option<Node<'n>>, member: &str) -> Option<Cow<'n, str>> {
    source?.get(member)?.as_str().filter(|text| !text.is_empty())
}

/// It names no row and has no key, so nothing orders it among the events of other partitions.
fn truncation(source: Option<Node>) -> Error {
    let table = source_text(source, "table").map_or("a table".to_owned(), |name| Error::excerpt(&name));
    Error::fail(format!(
        "the source has truncated {table}, which no row can say\n  \
         empty the copy yourself and go on after this event, or drop events whose `op` is `t` with run-if"
    ))
}

impl<'n> ChangeEvent<'n> {
    pub fn has_schema(&self) -> bool {
        self.row_schema.is_some()
    }

    pub fn table(&self) -> Option<Cow<'n, str>> {
        source_text(self.source, "table")
    }

    /// The table's name after those of its database and schema, as far as the event has them.
    pub fn full_table_name(&self) -> String {
        let parts = ["db", "schema", "table"].into_iter().filter_map(|part| source_text(self.source, part));
        Vec::from_iter(parts).join(".")
    }

    /// Appends the row as compact JSON. JSON that it holds as text may nest to `depth`.
    ///
    /// With a `key`, a delete has the placeholder in all other members. Unless the table has REPLICA IDENTITY FULL,
    /// Debezium makes those up: null, or else 0 or an empty text.
    pub fn write_row(&self, key: &[String], depth: usize, out: &mut String) -> Result<()> {
        let decoder = Decoder { json_depth: depth };
        let mut schemas = self.row_schema.map(FieldSchemas::of);
        out.push('{');
        for member in self.row.children() {
            let name = member.name().unwrap_or_default();
            if name == DELETED || name == TABLE {
                return Err(Error::reject(Code::NAME_CLASH, format!("the row has a `{name}` of its own")));
            }
            write_string(out, &name);
            out.push(':');
            let schema = schemas.as_mut().and_then(|schemas| schemas.find(&name));
            let is_beside_key =
                self.deletes && !key.is_empty() && !key.iter().any(|part| part.eq_ignore_ascii_case(&name));
            let start = out.len();
            if is_beside_key || is_unavailable(member) {
                write_string(out, UNAVAILABLE);
            } else if let Err(error) = decoder.write(member, schema, out) {
                if !self.deletes {
                    return Err(error.context(format_args!("`{name}`")));
                }
                // A value that was made up must not keep the row from being deleted.
                out.truncate(start);
                out.push_str("null");
            }
            out.push(',');
        }
        write_string(out, DELETED);
        out.push_str(if self.deletes { ":true," } else { ":false," });
        write_string(out, TABLE);
        out.push(':');
        match self.table() {
            Some(table) => write_string(out, &table),
            None => out.push_str("null"),
        }
        out.push('}');
        Ok(())
    }
}
