//! A plugin that uses all that crosses the 1.0 boundary. It is built on the frozen SDK and on today's.

use std::collections::BTreeMap;

use jsonmill_sdk::prelude::*;

/// Gives a row for each element of `$.items`, with its name from a side input.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct SpreadOptions {
    /// The port with the columns `key` and `name`.
    names: String,
}

#[derive(Clone)]
struct Spread {
    document: DocumentColumn,
    items: Path,
    side_key: Column,
    side_name: Column,
    names: BTreeMap<String, String>,
    port: Port,
}

impl Step for Spread {
    type Options = SpreadOptions;

    const SIDE_INPUTS: &[&str] = &["names"];

    fn plan(options: SpreadOptions, plan: &mut Plan) -> Result<Self> {
        if options.names == "input" {
            return Err(Error::option("names", "the names can't come from the rows themselves"));
        }
        let mut side = plan.side_input("names")?;
        let (side_key, side_name) = (side.column("key")?, side.column("name")?);
        let columns = Columns::input().without("json").with("n", Type::Integer).with("name", Type::String);
        Ok(Spread {
            document: plan.document("json")?,
            items: parse_path("$.items[*]")?,
            side_key,
            side_name,
            names: BTreeMap::new(),
            port: plan.port("items", columns)?,
        })
    }

    fn side_row(&mut self, _input: &str, row: &Row, _out: &mut Output) -> Result<()> {
        let text = |column| row.get(column).text().unwrap_or_default().into_owned();
        self.names.insert(text(self.side_key), text(self.side_name));
        Ok(())
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let count = row.document(self.document)?.for_each(&self.items, out, |item, out| {
            let name = self.names.get(item.node()?.source());
            out.emit(self.port, (item, name)).or_else(|error| out.reject_part(error, item))
        })?;
        if count == 0 {
            out.count_dropped();
            out.warn("a document has no items");
        }
        Ok(())
    }
}

/// Counts the rows for each value of a column, and writes the counts at the end.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct TallyOptions {
    /// The column.
    by: String,
}

#[derive(Clone)]
struct Tally {
    by: Column,
    counts: BTreeMap<String, (Origin, i64)>,
    port: Port,
}

impl Step for Tally {
    type Options = TallyOptions;

    fn plan(options: TallyOptions, plan: &mut Plan) -> Result<Self> {
        plan.hold_groups(&[plan.field(&options.by)?]);
        let port = plan.port("output", Columns::new().with("value", Type::String).open())?;
        Ok(Tally { by: plan.column(&options.by)?, counts: BTreeMap::new(), port })
    }

    fn row(&mut self, row: &Row, _out: &mut Output) -> Result<()> {
        let value = row.get(self.by).text().unwrap_or_default().into_owned();
        if value == "fatal" {
            return Err(Error::fail("it met the fatal value"));
        }
        let (_, count) = self.counts.entry(value).or_insert((row.origin(), 0));
        *count += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        for (value, (origin, count)) in &self.counts {
            let mut row = out.held_row(self.port, *origin);
            row.push(value)?;
            row.member("count", *count)?;
            row.end()?;
        }
        Ok(())
    }
}

fn spread_examples() -> Vec<Example> {
    let example = Example::new("named items", "names = 'names'")
        .input(r#"{"json": {"items": [1, 2]}}"#)
        .side_input("names", r#"{"key": "1", "name": "one"}"#)
        .output("items", r#"{"n": 1, "name": "one"} {"n": 2, "name": null}"#);
    vec![example]
}

fn tally_examples() -> Vec<Example> {
    let example = Example::new("counts", "by = 'a'")
        .input(r#"{"a": "x"} {"a": "x"}"#)
        .output("output", r#"{"value": "x", "count": 2}"#);
    vec![example]
}

register!("spread", Spread, spread_examples);
register!("tally", Tally, tally_examples);
