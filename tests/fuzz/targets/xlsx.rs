//! A workbook with any bytes as its sheet, strings and styles gives rows or an error.
//!
//! The archive is made here, since a fuzzer wouldn't get past its checksums.
#![no_main]

use std::io::{Cursor, Write};

use jsonmill_sdk::testing::read_format;
use jsonmill_xlsx as _;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const MAIN: &[u8] = br#"<w><Relationship Id="1" Type="officeDocument" Target="book"/><sheet name="a" id="2"/>
    <Relationship Id="2" Type="worksheet" Target="any"/><Relationship Id="3" Type="styles" Target="any"/>
    <Relationship Id="4" Type="sharedStrings" Target="any"/></w>"#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, xml) in [("_rels/.rels", MAIN), ("_rels/book.rels", MAIN), ("book", MAIN), ("any", bytes)] {
        archive.start_file(name, stored).unwrap();
        archive.write_all(xml).unwrap();
    }
    if let Err(error) = read_format("xlsx", "", archive.finish().unwrap().into_inner()) {
        assert!(!error.to_string().contains("panicked"), "{error}");
    }
});
