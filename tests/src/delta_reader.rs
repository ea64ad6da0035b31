//! Reads a Delta table without the plugin or the kernel: it replays the JSON log, and reads the Parquet files in it.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::process::Command;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use rusqlite::Connection;
use rusqlite::types::Value as Cell;
use serde_json::Value as Json;

use crate::servers::server_setting;

/// `None` if there is no such file. `path` is a local one or an `s3://` URL, and `encoded` follows it, as in a URL.
fn fetch(path: &str, encoded: &str) -> Option<Vec<u8>> {
    let Some(in_store) = path.strip_prefix("s3://") else {
        return std::fs::read(format!("{path}/{}", decode(encoded))).ok();
    };
    let user = format!("{}:{}", server_setting("AWS_ACCESS_KEY_ID"), server_setting("AWS_SECRET_ACCESS_KEY"));
    // The signature is over the path with all but the plainest characters encoded.
    let url = format!("{}/{in_store}/{}", server_setting("AWS_ENDPOINT_URL"), encoded.replace('=', "%3D"));
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &user]);
    curl.args([
        "--header",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        "--write-out",
        "%{stderr}%{http_code}",
        &url,
    ]);
    let answer = curl.output().unwrap();
    match &answer.stderr[..] {
        b"200" => Some(answer.stdout),
        b"404" => None,
        status => panic!("{url} gave {}", String::from_utf8_lossy(status)),
    }
}

fn decode(encoded: &str) -> String {
    let mut parts = encoded.split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(&part.as_bytes()[2..]);
    }
    String::from_utf8(bytes).unwrap()
}

fn cell(field: &Field) -> Cell {
    match field {
        Field::Null => Cell::Null,
        Field::Bool(value) => Cell::Integer(i64::from(*value)),
        Field::Long(value) => Cell::Integer(*value),
        Field::Double(value) => Cell::Real(*value),
        Field::Str(text) => Cell::Text(text.clone()),
        other => Cell::Text(other.to_string()),
    }
}

/// Copies the latest version of a table into SQLite, where a test can query it. A table without a version stays missing.
pub fn copy_table(lake: &str, table: &str, into: &Connection) {
    let path = format!("{lake}/{table}");
    let mut schema = Json::Null;
    // The partition values of each file.
    let mut files = BTreeMap::new();
    for commit in (0..).map_while(|version| fetch(&path, &format!("_delta_log/{version:020}.json"))) {
        for action in serde_json::Deserializer::from_slice(&commit).into_iter::<Json>().map(Result::unwrap) {
            if let Some(text) = action["metaData"]["schemaString"].as_str() {
                schema = text.parse().unwrap();
            } else if let Some(file) = action["add"]["path"].as_str() {
                files.insert(file.to_owned(), action["add"]["partitionValues"].clone());
            } else if let Some(file) = action["remove"]["path"].as_str() {
                assert!(files.remove(file).is_some(), "{table} removes {file}, which it doesn't have");
            }
        }
    }
    let Some(fields) = schema["fields"].as_array() else { return };
    let names = Vec::from_iter(fields.iter().map(|field| field["name"].as_str().unwrap()));
    let columns = Vec::from_iter(names.iter().map(|name| format!("\"{name}\""))).join(", ");
    into.execute(&format!("CREATE TABLE \"{table}\" ({columns})"), []).unwrap();
    let mut insert = into
        .prepare(&format!("INSERT INTO \"{table}\" VALUES ({})", vec!["?"; names.len()].join(", ")))
        .unwrap();
    for (file, partition) in files {
        let mut copy = tempfile::tempfile().unwrap();
        copy.write_all(&fetch(&path, &file).unwrap_or_else(|| panic!("{table} lacks {file}"))).unwrap();
        copy.rewind().unwrap();
        for row in SerializedFileReader::new(copy).unwrap().get_row_iter(None).unwrap().map(Result::unwrap) {
            let cell_of = |name: &&str| match partition[name].as_str() {
                Some(text) => Cell::Text(text.to_owned()),
                None => row
                    .get_column_iter()
                    .find(|(own, _)| own == name)
                    .map_or(Cell::Null, |(_, field)| cell(field)),
            };
            insert.execute(rusqlite::params_from_iter(names.iter().map(cell_of))).unwrap();
        }
    }
}
