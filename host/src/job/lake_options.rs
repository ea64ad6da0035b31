//! The keys of an `[[output]]` that the host reads for a lake, beside those of every database.

use jsonmill_sdk::{TemplatePart, parse_template};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::Location;
use super::formats::keys_of;
use super::load_options::LoadOptions;
use super::one_or_more::OneOrMore;
use crate::Result;

#[derive(Deserialize, JsonSchema)]
pub struct LakeOptions {
    /// Where each table is, such as `lake/{port}` or `s3://bucket/lake/{port}`. Its last part is the table's name.
    path: String,
    /// The columns by which new tables are partitioned. Each table takes those that it has.
    partition_by: Option<OneOrMore>,
}

/// What those keys come to.
#[derive(Clone)]
pub struct LakePlace {
    /// The folder or URL that holds the tables.
    pub folder: String,
    pub partition_by: Vec<String>,
}

impl LakeOptions {
    /// Takes its keys out of an output's, and has `load` name the tables as the path does.
    pub fn take_from(
        options: &mut Map<String, Json>,
        load: &mut LoadOptions,
        place: &Location,
    ) -> Result<LakePlace> {
        let unsupported = [
            ("absent", load.absent.is_some()),
            ("partial", load.partial.is_some()),
            ("unchanged", load.unchanged.is_some()),
        ];
        if let Some((option, _)) = unsupported.iter().find(|(_, is_given)| *is_given) {
            return Err(place
                .at(option)
                .error(format!("`{option}` needs a SQL database; a lake doesn't take it")));
        }
        let keys = keys_of(schemars::schema_for!(LakeOptions).to_value());
        let (own, others): (Map<String, Json>, _) =
            std::mem::take(options).into_iter().partition(|(key, _)| keys.contains_key(key));
        *options = others;
        let LakeOptions { path, partition_by } = place.read(own.into())?;

        let refuse = |problem: String| place.at("path").error(problem);
        let (folder, last_part) = split_path(&path).map_err(refuse)?;
        if load.table.is_some() && !last_part.contains("{port}") {
            return Err(place.at("table").error("`path` names the table already; end that in `/{port}`"));
        }
        load.table = Some(last_part.replace("{port}", load.table.as_deref().unwrap_or("{port}")));
        let partition_by = partition_by.map(|columns| columns.as_slice().to_vec()).unwrap_or_default();
        Ok(LakePlace { folder, partition_by })
    }
}

/// The folder, and the last part, which may hold `{port}`.
fn split_path(path: &str) -> Result<(String, String), String> {
    const EXAMPLE: &str = "such as `lake/{port}`";
    let path = path.trim_end_matches(std::path::is_separator);
    let (folder, last_part) = match path.rsplit_once(std::path::is_separator) {
        Some(("", last_part)) => ("/", last_part),
        Some(parts) => parts,
        None => (".", path),
    };
    // `s3://bucket` has no part for a table.
    if ["", ".", "..", "-"].contains(&last_part) || folder.ends_with(":/") {
        return Err(format!("`path` must end in the name of a table, {EXAMPLE}"));
    }
    let plain = |template: &str, takes_port: bool| {
        let mut text = String::new();
        for part in parse_template(template).map_err(|error| error.to_string())? {
            match part {
                TemplatePart::Text(plain) => text += plain,
                TemplatePart::Name("port") if takes_port => text += "{port}",
                TemplatePart::Name(_) => {
                    return Err(format!(
                        "a lake's path can hold only `{{port}}`, in its last part, {EXAMPLE}; for columns, set `partition_by`"
                    ));
                }
            }
        }
        Ok(text)
    };
    Ok((plain(folder, false)?, plain(last_part, true)?))
}

#[test]
fn a_path_is_a_folder_and_the_name_of_a_table() {
    let split = |path| split_path(path).ok().map(|(folder, table)| format!("{folder} {table}"));
    assert_eq!(split("s3://bucket/{{a}}/raw_{port}/").unwrap(), "s3://bucket/{a} raw_{port}");
    assert_eq!(split("orders").unwrap(), ". orders");
    for path in ["", "s3://bucket", "{port}/orders", "lake/{day}", "lake/.."] {
        assert_eq!(split(path), None, "{path}");
    }
}
