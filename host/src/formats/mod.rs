//! The file formats. Each built-in one has a folder with its options, its reader and its writer.
//!
//! A reader is an [`InputFormat`](crate::input::InputFormat) and a writer an
//! [`OutputFormat`](crate::output::OutputFormat). A new format needs its folder, and a line in [`Formats::new`].

mod arrow;
mod columnar;
mod csv;
mod joined_files;
mod json;
mod parquet;
mod plugin;
mod text;

use crate::input::InputFormats;
use crate::output::OutputFormats;
use crate::plugins::Registry;

/// The formats that one job can use.
#[derive(Default)]
pub struct Formats {
    pub inputs: InputFormats,
    pub outputs: OutputFormats,
}

impl Formats {
    pub fn new(registry: &Registry) -> Formats {
        let mut formats = Formats::default();
        // Messages list them in this order.
        csv::add_to(&mut formats);
        json::add_to(&mut formats);
        parquet::add_to(&mut formats);
        arrow::add_to(&mut formats);
        text::add_to(&mut formats);
        crate::load::add_sqlite_to(&mut formats.outputs);
        plugin::add_to(&mut formats, registry);
        formats
    }
}
