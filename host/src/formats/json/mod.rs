//! JSON in its several spellings, and GeoJSON.

mod geojson;
mod read;
mod write;

use geojson::{GeoJsonOptions, GeoJsonOutput};
use read::{JsonInput, ReadOptions};
use write::{JsonLinesOptions, JsonLinesOutput, JsonOptions, JsonOutput};

use super::Formats;
use crate::job::formats::Format;

pub fn add_to(formats: &mut Formats) {
    let Formats { inputs, outputs } = formats;
    inputs.add(Format::new::<ReadOptions>(read::JSON, &["json"], Box::new(JsonInput)));
    inputs.add(Format::new::<ReadOptions>(
        read::JSONL,
        &["jsonl", "ndjson", "geojsonl"],
        Box::new(JsonInput),
    ));
    inputs.add(Format::new::<ReadOptions>(read::JSON5, &["json5", "jsonc"], Box::new(JsonInput)));
    inputs.add(Format::new::<ReadOptions>(read::JSON_SEQ, &["json-seq", "geojsons"], Box::new(JsonInput)));
    outputs.add(Format::new::<JsonLinesOptions>("jsonl", &["jsonl", "ndjson"], Box::new(JsonLinesOutput)));
    outputs.add(Format::new::<JsonOptions>("json", &["json"], Box::new(JsonOutput)));
    outputs.add(Format::new::<GeoJsonOptions>("geojson", &["geojson"], Box::new(GeoJsonOutput)));
}
