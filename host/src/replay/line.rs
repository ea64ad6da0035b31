//! One record in the replay file. docs/production.md lists its members.
//!
//! A line is held as its members' JSON texts. So the record's numbers keep their digits, and whatever a person or a
//! later release has added is passed on.

use std::fmt::{self, Display};

use indexmap::IndexMap;
use jsonmill_json::text::quote;
use jsonmill_runtime::driver::with_scanner;
use jsonmill_sdk::{Conversion, Field, TypeName};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::secrets::hide_in_json;
use crate::secrets::stand_in::{OPENING, seal_json, unseal_json};

const VERSION: u64 = 1;
/// The members that come from the data, and that a replay needs as they were.
const SEALED: [&str; 4] = ["file", "columns", "unparsed", "row"];
/// The types of the columns for which the job has asked none.
const UNTYPED_JSON: &str = "untyped";
const UNTYPED_TEXT: &str = "untyped text";

/// The members of an object, each value as JSON text.
pub type Row = IndexMap<String, String>;

pub fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}

/// Why a record is in the file: the first rejection of anything that came from it.
#[derive(Clone, Serialize, serde::Deserialize)]
pub struct Reason {
    pub step: String,
    pub code: String,
    pub message: String,
}

pub struct Line(Row);

fn members_of(object: &str) -> Result<Row, String> {
    with_scanner(usize::MAX, |scanner| {
        let node = scanner
            .scan(object)
            .map_err(|error| jsonmill_sdk::Error::invalid_json(error, object).to_string())?;
        if node.kind() != jsonmill_json::Kind::Object {
            return Err("it is no JSON object".to_owned());
        }
        let members =
            node.children().map(|member| (member.name().unwrap_or_default().into(), member.compact().into()));
        Ok(members.collect())
    })
}

fn object_of(members: &Row) -> String {
    let members = members.iter().map(|(name, json)| format!("{}:{json}", quote(name)));
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

fn type_of(field: &Field) -> String {
    match field.declared_type() {
        None => UNTYPED_JSON.to_owned(),
        Some(_) if field.is_untyped_text() => UNTYPED_TEXT.to_owned(),
        Some(_) => field.type_name(),
    }
}

/// A column of the type that a line names.
pub fn field_of(name: &str, type_name: &str) -> Result<Field, String> {
    let conversion = match type_name {
        UNTYPED_JSON => Conversion::untyped(),
        UNTYPED_TEXT => Conversion::untyped_text(),
        _ => {
            let to: TypeName =
                serde_json::from_value(type_name.into()).map_err(|error| format!("`{name}`: {error}"))?;
            Conversion::declared(Some(to), None, None).map_err(|error| format!("`{name}`: {error}"))?
        }
    };
    Ok(Field::converted(name, &conversion))
}

impl Line {
    /// `place` is an object that says where the record was, and `row` one with its values.
    pub fn new(input: &str, place: &str, fields: &[Field], row: &str) -> Result<Line, String> {
        let mut line = Line(Row::new());
        line.set("input", input);
        line.0.extend(members_of(place)?);
        line.set(
            "columns",
            IndexMap::<_, _>::from_iter(fields.iter().map(|field| (field.name(), type_of(field)))),
        );
        line.0.insert("row".to_owned(), row.to_owned());
        Ok(line)
    }

    /// Checks all that `replay` relies on.
    pub fn parse(text: &str) -> Result<Line, String> {
        let line = Line(members_of(text)?);
        match line.get::<u64>("version")? {
            Some(VERSION) => {}
            Some(version) if version > VERSION => {
                return Err(format!("it has version {version}, which needs a newer jsonmill"));
            }
            _ => return Err(format!("it needs `\"version\": {VERSION}`")),
        }
        line.get::<String>("input")?.ok_or("it has no `input`")?;
        line.get::<String>("file")?;
        line.get::<u64>("line")?;
        line.get::<bool>("has_given_rows")?;
        line.get::<bool>("is_damaged")?;
        line.get::<Vec<String>>("unparsed")?;
        line.get::<IndexMap<String, String>>("columns")?.ok_or("it has no `columns`")?;
        members_of(line.0.get("row").ok_or("it has no `row`")?)
            .map_err(|problem| format!("`row`: {problem}"))?;
        Ok(line)
    }

    /// The batch of a line that may be of any version. `None` also if it is broken.
    pub(super) fn batch_of(text: &[u8]) -> Option<String> {
        Line(members_of(std::str::from_utf8(text).ok()?).ok()?).get("batch").ok()?
    }

    /// How each line of this batch starts.
    pub(super) fn start_in(batch: &str) -> String {
        format!(r#"{{"version":{VERSION},"batch":{},"#, quote(batch))
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, String> {
        let Some(json) = self.0.get(name) else { return Ok(None) };
        serde_json::from_str(json).map_err(|error| format!("`{name}`: {error}"))
    }

    fn get_or_default<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        self.get(name).ok().flatten().unwrap_or_default()
    }

    /// A new member goes before the record itself, which may be long.
    fn set(&mut self, name: &str, value: impl Serialize) {
        let json = serde_json::to_string(&value).unwrap_or_default();
        if !self.0.contains_key(name)
            && let Some(place) = self.0.get_index_of("columns")
        {
            self.0.shift_insert(place, name.to_owned(), json);
        } else {
            self.0.insert(name.to_owned(), json);
        }
    }

    pub fn input(&self) -> String {
        self.get_or_default("input")
    }

    /// The name of the state of the job that has kept it.
    pub fn state(&self) -> Option<String> {
        self.get_or_default("state")
    }

    /// The input, step or output that rejected the record.
    pub fn rejecter(&self) -> String {
        self.get_or_default("step")
    }

    pub fn file(&self) -> String {
        self.get_or_default("file")
    }

    /// 0 if it has none.
    pub fn line(&self) -> u64 {
        self.get_or_default("line")
    }

    /// Each column's type, as the input had it then.
    pub fn columns(&self) -> IndexMap<String, String> {
        self.get_or_default("columns")
    }

    /// The columns whose values are still the text that was read, as it didn't convert or parse.
    pub fn unparsed(&self) -> Vec<String> {
        self.get_or_default("unparsed")
    }

    pub fn row_text(&self) -> &str {
        self.0.get("row").map_or("{}", String::as_str)
    }

    pub fn row(&self) -> Row {
        members_of(self.row_text()).unwrap_or_default()
    }

    pub fn has_given_rows(&self) -> bool {
        self.get_or_default("has_given_rows")
    }

    /// Whether `row` may not be what the source had.
    pub fn is_damaged(&self) -> bool {
        self.get_or_default("is_damaged")
    }

    pub fn set_state(&mut self, name: &str) {
        self.set("state", name);
    }

    pub fn set_time(&mut self, time: &str) {
        self.set("time", time);
    }

    pub fn set_unparsed(&mut self, columns: &[String]) {
        if !columns.is_empty() {
            self.set("unparsed", columns);
        }
    }

    pub fn set_reason(&mut self, reason: &Reason) {
        self.set("step", &reason.step);
        self.set("error_code", &reason.code);
        self.set("error_message", &reason.message);
    }

    pub fn mark_as_damaged(&mut self) {
        self.set("is_damaged", true);
    }

    pub fn mark_as_having_given_rows(&mut self) {
        self.set("has_given_rows", true);
    }

    /// Whether hashes stand in for secrets.
    pub fn is_sealed(&self) -> bool {
        self.get_or_default("is_sealed")
    }

    fn seal(&mut self) {
        if let Some(message) = self.0.get_mut("error_message") {
            *message = hide_in_json(message).into_owned();
        }
        for name in SEALED {
            let Some(json) = self.0.get(name) else { continue };
            let sealed = seal_json(json).into_owned();
            // A secret in an unusual spelling can be found, but not put back.
            let hidden = hide_in_json(&sealed).into_owned();
            if sealed != *json {
                self.set("is_sealed", true);
            }
            if hidden != sealed {
                self.mark_as_damaged();
            }
            self.0[name] = hidden;
        }
    }

    /// Puts back the secrets that the job still has.
    pub fn unseal(&mut self) {
        if !self.is_sealed() {
            return;
        }
        let mut is_complete = true;
        for (_, json) in self.0.iter_mut().filter(|(name, _)| SEALED.contains(&name.as_str())) {
            *json = unseal_json(json).into_owned();
            is_complete &= !json.contains(OPENING);
        }
        if is_complete {
            self.0.shift_remove("is_sealed");
        }
    }

    /// The line as this batch writes it, with its line end.
    pub(super) fn in_batch(mut self, batch: &str) -> String {
        self.seal();
        self.0.shift_remove("version");
        self.0.shift_remove("batch");
        format!("{}{}\n", Line::start_in(batch), &object_of(&self.0)["{".len()..])
    }

    /// Reads what `to_string` has written.
    pub fn restore(text: &str) -> Result<Line, String> {
        members_of(text).map(Line)
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_of(&self.0))
    }
}
