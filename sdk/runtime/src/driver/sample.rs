//! Examples' rows and options, between their text and their real form.

use std::path::PathBuf;

use jsonmill_abi::Origin;
use jsonmill_json::{Kind, Node, Scanned, Scanner};

use crate::batch::{Array, Batch, Builder, RowWriter, Schema};
use crate::{Conversion, Error, Example, Field, Result, Settings, Type, TypeName};

pub const UNDECLARED_STATE: &str = "the rows differ once clones of the step share the input; a step with state \
    must call `plan.in_order()`, or `plan.hold_rows()` or `plan.hold_groups(..)` if it writes later";

/// An [`Example`], ready to run.
pub struct Sample {
    pub title: String,
    pub options: serde_json::Value,
    /// The main input first, with an empty name.
    pub inputs: Vec<(String, Schema, Batch)>,
    pub ports: Vec<(String, Vec<String>)>,
    /// Copies of its files, by their paths as the options spell them.
    pub files: Vec<(String, PathBuf)>,
    /// The file that a format is to read.
    pub content: Option<Vec<u8>>,
    _copies: Vec<tempfile::TempPath>,
}

impl Sample {
    pub fn new(example: &Example) -> Result<Sample> {
        let options =
            toml::from_str(&example.options).map_err(|error| Error::fail(error).context("the options"))?;
        let input = |name: &str, rows: &str| {
            read_rows(rows, &example.types).map(|(schema, batch)| (name.to_owned(), schema, batch))
        };
        let sides = example.side_inputs.iter().map(|(name, rows)| input(name, rows));
        let ports = example.ports.iter().map(|(name, rows)| {
            Ok((name.clone(), split(rows)?.iter().map(|row| row.root().compact().into_owned()).collect()))
        });
        let mut files = Vec::new();
        let mut copies = Vec::new();
        for (path, text) in &example.files {
            let copy = tempfile::NamedTempFile::new()?.into_temp_path();
            std::fs::write(&copy, text)?;
            files.push((path.clone(), copy.to_path_buf()));
            copies.push(copy);
        }
        Ok(Sample {
            files,
            content: example.content(),
            _copies: copies,
            title: example.title.clone(),
            options,
            inputs: [input("", &example.input)].into_iter().chain(sides).collect::<Result<_>>()?,
            ports: ports.collect::<Result<_>>()?,
        })
    }

    /// Says how the ports of a run differ from the example's, if they do.
    pub fn compare(&self, ports: &[(String, Vec<String>)]) -> Result<()> {
        let rows = |ports: &[(String, Vec<String>)], name: &str| {
            ports.iter().find(|port| port.0 == name).map(|port| port.1.join("\n  ")).unwrap_or_default()
        };
        for name in self.ports.iter().map(|port| port.0.as_str()).chain(["rejected"]) {
            let wanted = rows(&self.ports, name);
            let got = rows(ports, name);
            let problem = match (&*wanted, &*got) {
                _ if wanted == got => continue,
                ("", _) => {
                    format!("should have no rows, since the example lists none for it, but has\n  {got}")
                }
                (_, "") => format!("should have\n  {wanted}\nbut has no rows"),
                _ => format!("should have\n  {wanted}\nbut has\n  {got}"),
            };
            return Err(Error::fail(format!("port `{name}` {problem}")));
        }
        Ok(())
    }
}

/// Objects that follow each other, one for each row.
fn split(mut rows: &str) -> Result<Vec<Scanned>> {
    let mut all = Vec::new();
    while !rows.trim().is_empty() {
        let end = match Scanner::new().validate(rows) {
            Err(error) if error.fault == jsonmill_json::Fault::Trailing => error.offset,
            _ => rows.len(),
        };
        let row = Scanned::parse(&rows[..end]).map_err(|error| Error::invalid_json(error, rows))?;
        if row.root().kind() != Kind::Object {
            return Err(Error::fail("each row must be a JSON object of its columns"));
        }
        all.push(row);
        rows = &rows[end..];
    }
    Ok(all)
}

/// The plain type that all values but the nulls have, if there is one.
fn common_type(values: &[Option<Node<'_>>]) -> Option<Type> {
    let mut common = None;
    for value in values.iter().flatten() {
        let own = match value.kind() {
            Kind::Null => continue,
            Kind::String => Type::String,
            Kind::Boolean => Type::Boolean,
            _ if value.source().parse::<i64>().is_ok() => Type::Integer,
            _ => return None,
        };
        if *common.get_or_insert(own) != own {
            return None;
        }
    }
    common
}

fn read_rows(text: &str, declared: &[(String, String)]) -> Result<(Schema, Batch)> {
    let rows = split(text)?;
    let mut schema = Schema::default();
    let mut columns = Vec::new();
    for name in rows.iter().flat_map(|row| row.root().children()).filter_map(Node::name) {
        if schema.fields.iter().any(|field| field.name() == name) {
            continue;
        }
        let values: Vec<_> = rows.iter().map(|row| row.root().get(&name)).collect();
        let field = match declared.iter().find(|(column, _)| *column == name) {
            Some((_, type_name)) => {
                let type_name = TypeName::try_from(type_name.clone()).map_err(Error::fail)?;
                Field::converted(name, &Conversion::declared(Some(type_name), None, None)?)
            }
            None => Field::new(name, common_type(&values)),
        };
        let mut builder = Builder::new(field.column_type());
        for value in values {
            builder.push(field.conversion().apply(value, &mut String::new())?);
        }
        columns.push(builder.finish());
        schema.fields.push(field);
    }
    let origins = (1..=rows.len() as u64).map(|record| Origin { record, line: record, ..Origin::default() });
    Ok((schema, Batch { origins: Vec::from_iter(origins).into(), columns }))
}

/// Each row as a JSON object. Broken JSON shows as null.
pub fn write_rows(schema: &Schema, batch: &Batch) -> Vec<String> {
    let columns: Vec<Array> =
        batch.columns.iter().map(|column| column.clone().checked(&Settings::default(), |_, _| ())).collect();
    let writer = RowWriter::new(schema);
    let write = |row| {
        let mut text = String::new();
        writer.write(&mut text, &columns, row);
        text
    };
    (0..batch.rows()).map(write).collect()
}
