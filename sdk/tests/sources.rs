//! Sources in the test kit.

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::prelude::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    file: String,
}

/// Gives a file's text as one row.
struct WholeFile(std::path::PathBuf);

impl Source for WholeFile {
    type Options = Options;

    fn plan(options: Options, plan: &mut SourcePlan) -> Result<Self> {
        plan.column("text", Type::String);
        Ok(WholeFile(plan.settings().locate(&options.file)))
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        out.row(&[Value::String(&std::fs::read_to_string(&self.0)?)])?;
        Ok(false)
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("read a file", "file = 'note.txt'").file("note.txt", "hello");
    vec![example.output("output", r#"{"text": "hello"}"#)]
}

register!(source "whole-file", WholeFile, examples);

#[test]
fn a_source_finds_the_file_of_its_example() {
    jsonmill_sdk::testing::examples();
}
