//! The formats that can be written row by row.

use jsonmill_json::{Kind, text::write_pretty};
use jsonmill_sdk::host::{Array, RowWriter, Schema, excerpt};
use jsonmill_sdk::{Code, Conversion, Error, Type, Value};

use super::csv::Dialect;

pub struct TextFormat {
    pub head: String,
    /// After the last row, and in place of that if there is none.
    pub tail: [&'static str; 2],
    /// Whether each row starts with a comma, which the first must lose.
    pub is_list: bool,
    /// How deep a row stands, if it is indented.
    indent: Option<usize>,
    row: Row,
}

enum Row {
    Csv(Dialect),
    Value,
    Object(RowWriter),
    Feature { has_id: bool, properties: RowWriter },
}

impl TextFormat {
    fn plain(row: Row) -> TextFormat {
        TextFormat { head: String::new(), tail: [""; 2], is_list: false, indent: None, row }
    }

    pub fn csv(dialect: Dialect, schema: &Schema) -> TextFormat {
        TextFormat {
            head: dialect.header(schema.fields.iter().map(|field| field.name())),
            ..TextFormat::plain(Row::Csv(dialect))
        }
    }

    pub fn is_csv(&self) -> bool {
        matches!(self.row, Row::Csv(_))
    }

    pub fn values(pretty: bool) -> TextFormat {
        TextFormat { indent: pretty.then_some(0), ..TextFormat::plain(Row::Value) }
    }

    pub fn lines(schema: &Schema) -> TextFormat {
        TextFormat::plain(Row::Object(RowWriter::new(schema)))
    }

    pub fn array(schema: &Schema, pretty: bool) -> TextFormat {
        let tail = [if pretty { "\n]\n" } else { "]\n" }, "]\n"];
        TextFormat {
            head: "[".to_owned(),
            tail,
            is_list: true,
            indent: pretty.then_some(1),
            ..TextFormat::lines(schema)
        }
    }

    /// The schema starts with `geometry`, and perhaps `feature_id`.
    pub fn features(schema: &Schema, pretty: bool) -> TextFormat {
        let has_id = schema.fields.get(1).is_some_and(|field| field.name() == "feature_id");
        let properties = RowWriter::new(&Schema {
            fields: schema.fields[1 + usize::from(has_id)..].to_vec(),
            open: schema.open,
        });
        let (head, tail) = match pretty {
            true => ("{\n  \"type\": \"FeatureCollection\",\n  \"features\": [", ["\n  ]\n}\n", "]\n}\n"]),
            false => (r#"{"type":"FeatureCollection","features":["#, ["]}\n"; 2]),
        };
        TextFormat {
            head: head.to_owned(),
            tail,
            is_list: true,
            indent: pretty.then_some(2),
            row: Row::Feature { has_id, properties },
        }
    }

    /// Appends one row, or nothing if it is refused.
    #[inline]
    pub fn write(
        &self,
        out: &mut String,
        columns: &[Array],
        row: usize,
        scratch: &mut String,
    ) -> Result<(), Error> {
        if let Row::Csv(dialect) = self.row {
            dialect.write_row(out, columns.iter().map(|column| column.get(row)), scratch);
            return Ok(());
        }
        let start = out.len();
        if self.is_list {
            out.push(',');
        }
        match self.indent {
            None => self.write_json(out, columns, row).inspect_err(|_| out.truncate(start))?,
            Some(level) => {
                scratch.clear();
                self.write_json(scratch, columns, row).inspect_err(|_| out.truncate(start))?;
                out.extend(self.is_list.then_some("\n").into_iter().chain(std::iter::repeat_n("  ", level)));
                write_pretty(out, scratch, level);
            }
        }
        if !self.is_list {
            out.push('\n');
        }
        Ok(())
    }

    #[inline]
    fn write_json(&self, out: &mut String, columns: &[Array], row: usize) -> Result<(), Error> {
        match &self.row {
            Row::Csv(_) | Row::Value => columns[0].get(row).write_json(out),
            Row::Object(writer) => writer.write(out, columns, row),
            Row::Feature { has_id, properties } => {
                let mut scratch = String::new();
                let geometry = Conversion::from(Type::Json)
                    .apply(columns[0].get(row), &mut scratch)
                    .map_err(|error| error.context("`geometry`"))?;
                if let Value::Json(json) = geometry
                    && json.kind() != Kind::Object
                {
                    return Err(Error::reject(
                        Code::BAD_VALUE,
                        format!("`geometry`: {} is no GeoJSON geometry", excerpt(json.as_str())),
                    ));
                }
                out.push_str(r#"{"type":"Feature","#);
                if *has_id && !columns[1].is_null(row) {
                    out.push_str(r#""id":"#);
                    columns[1].get(row).write_json(out);
                    out.push(',');
                }
                out.push_str(r#""geometry":"#);
                geometry.write_json(out);
                out.push_str(r#","properties":"#);
                properties.write(out, &columns[1 + usize::from(*has_id)..], row);
                out.push('}');
            }
        }
        Ok(())
    }
}
