//! The format `xlsx`: Excel workbooks.

mod read;
mod write;

use jsonmill_sdk::format::Format;
use jsonmill_sdk::prelude::*;

pub const NAME: &str = "xlsx";

struct Xlsx;

impl Format for Xlsx {
    const EXTENSIONS: &[&str] = &["xlsx"];
    type Reader = read::SheetReader;
    type Writer = write::WorkbookWriter;
}

register!(format "xlsx", Xlsx, examples);

fn examples() -> Vec<Example> {
    let rows = r#"{"sku": "007", "count": 2} {"sku": "=1+1", "count": 5}"#;
    vec![Example::new("text stays text", "").input(rows).output("output", rows)]
}

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}
