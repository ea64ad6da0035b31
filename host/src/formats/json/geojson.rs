//! A GeoJSON feature collection.

use jsonmill_json::Kind;
use jsonmill_runtime::batch::{Array, RowWriter};
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::{Code, Conversion, Error, Type, Value};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::write::write_element;
use crate::output::text::RowFormat;
use crate::output::{OutputFormat, Planned, Wanted};

/// What steps add to tell of a document. They are no properties, unless the job lists them.
const HIDDEN_COLUMNS: [&str; 3] = ["json", "json_type", "json_index"];

#[derive(Deserialize, JsonSchema)]
pub struct GeoJsonOptions {
    /// Indent by two.
    #[serde(default)]
    pretty: bool,
}

pub struct GeoJsonOutput;

impl OutputFormat for GeoJsonOutput {
    /// A row gets a feature's own columns first, and then its properties.
    fn plan(&self, options: Json, wanted: &Wanted) -> crate::Result<Planned> {
        let options: GeoJsonOptions = wanted.place.read(options)?;
        let drops_id = wanted.options.drop.iter().flatten().any(|name| name == "feature_id");
        let has_id =
            !drops_id && matches!(wanted.port.schema.find("feature_id"), Ok((ColumnSource::Column(_), _)));
        let own: &[&str] = if has_id { &["geometry", "feature_id"] } else { &["geometry"] };
        let own_names: Vec<String> = own.iter().map(|&name| name.to_owned()).collect();
        let first = wanted.listed("path", &own_names)?;
        if !matches!(first.schema.fields[0].column_type(), Type::Json | Type::String) {
            return Err(wanted.place.error("the column `geometry` holds no JSON"));
        }
        let rest = wanted.choice_without(own, &HIDDEN_COLUMNS)?;
        let properties = RowWriter::new(&rest.schema);
        Ok(Planned::rows(first.followed_by(rest), Features { has_id, properties, is_pretty: options.pretty }))
    }
}

struct Features {
    has_id: bool,
    properties: RowWriter,
    is_pretty: bool,
}

impl RowFormat for Features {
    fn head(&self) -> &str {
        if self.is_pretty {
            "{\n  \"type\": \"FeatureCollection\",\n  \"features\": ["
        } else {
            r#"{"type":"FeatureCollection","features":["#
        }
    }

    fn separator(&self) -> &str {
        ","
    }

    fn tail(&self, has_rows: bool) -> &str {
        match (self.is_pretty, has_rows) {
            (true, true) => "\n  ]\n}\n",
            (true, false) => "]\n}\n",
            (false, _) => "]}\n",
        }
    }

    fn write_row(
        &self,
        out: &mut String,
        columns: &[Array],
        row: usize,
        scratch: &mut String,
    ) -> Result<(), Error> {
        if !self.is_pretty {
            return self.write_feature(out, columns, row);
        }
        scratch.clear();
        self.write_feature(scratch, columns, row)?;
        write_element(out, scratch, 2);
        Ok(())
    }
}

impl Features {
    fn write_feature(&self, out: &mut String, columns: &[Array], row: usize) -> Result<(), Error> {
        let mut scratch = String::new();
        let geometry =
            Conversion::from(Type::Json).with_depth(usize::MAX).apply(columns[0].get(row), &mut scratch);
        let geometry = geometry.map_err(|error| error.context("`geometry`"))?;
        if let Value::Json(json) = geometry
            && json.kind() != Kind::Object
        {
            let message = format!("`geometry`: {} is no GeoJSON geometry", Error::excerpt(json.as_str()));
            return Err(Error::reject(Code::BAD_VALUE, message));
        }
        out.push_str(r#"{"type":"Feature","#);
        if self.has_id && !columns[1].is_null(row) {
            out.push_str(r#""id":"#);
            columns[1].get(row).write_json(out);
            out.push(',');
        }
        out.push_str(r#""geometry":"#);
        geometry.write_json(out);
        out.push_str(r#","properties":"#);
        self.properties.write(out, &columns[1 + usize::from(self.has_id)..], row);
        out.push('}');
        Ok(())
    }
}
