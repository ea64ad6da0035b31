//! JSON in its several spellings, and GeoJSON.

pub mod geojson;
pub mod read;
pub mod write;
