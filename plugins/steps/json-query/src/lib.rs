//! The `json-query` step: extract values, explode into rows, or flatten into columns.

mod explode;
mod extract;
mod flatten;
mod geo;
mod options;
mod query;

use explode::Explode;
use extract::Extract;
use flatten::Flatten;
use jsonmill_sdk::prelude::*;
use options::{Mode, Options};

#[derive(Clone)]
struct JsonQuery {
    column: DocumentColumn,
    work: Work,
}

#[derive(Clone)]
enum Work {
    Extract(Box<Extract>),
    Explode(Explode),
    Flatten(Flatten, Port),
}

impl Step for JsonQuery {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        options.check_mode()?;
        let source = plan.field(options.column.as_deref().unwrap_or("json"))?;
        let column = plan.document(source.name())?;
        let keeps_source = options.keep_source.unwrap_or(options.mode != Mode::Flatten);
        let columns = if keeps_source { Columns::input() } else { Columns::input().without(source.name()) };
        let work = match options.mode {
            Mode::Extract => Work::Extract(Box::new(Extract::plan(options, columns, plan)?)),
            Mode::Explode => Work::Explode(Explode::plan(options, source.name(), plan)?),
            Mode::Flatten => Work::Flatten(Flatten::new(&options), plan.port("exploded", columns.open())?),
        };
        Ok(JsonQuery { column, work })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let document = row.document(self.column)?;
        match &mut self.work {
            Work::Extract(extract) => extract.row(document, out),
            Work::Explode(explode) => explode.row(document, out),
            Work::Flatten(flatten, port) => flatten.row(document, *port, out),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        match &self.work {
            Work::Extract(extract) => extract.warn_of_unmatched(out),
            Work::Explode(explode) => explode.warn_of_unmatched(out),
            Work::Flatten(..) => {}
        }
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let input = r#"{"json": {"site": {"town": "Elm"}, "bays": [4, 6]}}"#;
    let extract = r#"
        mode = "extract"
        keep_source = false
        queries = { town = "$.site.town", bays = 'json["bays"].size' }"#;
    vec![
        Example::new("extract values", extract)
            .input(input)
            .output("evaluated", r#"{"town": "Elm", "bays": 2}"#),
        Example::new("explode an array", "mode = 'explode'\nquery = '$.bays[*]'").input(input).output(
            "exploded",
            r#"{"json": 4, "json_type": "number", "json_index": 0}
               {"json": 6, "json_type": "number", "json_index": 1}"#,
        ),
        Example::new("flatten every leaf", "mode = 'flatten'\nrecursive = true")
            .input(input)
            .output("exploded", r#"{"site.town": "Elm", "bays{0}": 4, "bays{1}": 6}"#),
    ]
}

register!("json-query", JsonQuery, examples);

#[cfg(test)]
mod tests;
