//! The parsers that are private to their crates end on any bytes, and never panic.
#![no_main]
// Each file is taken in whole, for one or two of its functions.
#![allow(dead_code)]

#[path = "../../../plugins/connectors/http/src/client/link.rs"]
mod link_header;
#[path = "../../../plugins/connectors/postgres/src/settings/mod.rs"]
mod postgres_settings;
#[path = "../../../plugins/connectors/sqlite/src/schema_text.rs"]
mod sqlite_schema;
#[path = "../../../host/src/formats/parquet/thrift.rs"]
mod thrift;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    thrift::mend(&mut bytes.to_vec());

    let page = url::Url::parse("https://example.com/orders?page=1").unwrap();
    _ = link_header::next_page(bytes, &page);

    let Ok(text) = str::from_utf8(bytes) else { return };
    _ = postgres_settings::Settings::read(text);
    sqlite_schema::collations(text);
    sqlite_schema::with_column_type(text, "a", "TEXT");
});
