//! A step that counts across runs, and a source whose rows have numbers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::prelude::*;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct CounterOptions {
    by: String,
    /// It keeps its counts and doesn't save them.
    #[serde(default)]
    forgets: bool,
    /// It saves what it can't restore, once it has met the value `spoil`.
    #[serde(default)]
    may_spoil: bool,
    /// A file that it writes for each row, which is an effect.
    posts_to: Option<PathBuf>,
}

#[derive(Clone)]
struct Counter {
    by: Column,
    port: Port,
    may_spoil: bool,
    posts_to: Option<PathBuf>,
    counts: BTreeMap<String, i64>,
}

impl Step for Counter {
    type Options = CounterOptions;

    fn plan(options: CounterOptions, plan: &mut Plan) -> Result<Self> {
        plan.in_order();
        if options.posts_to.is_some() {
            plan.has_effects();
        }
        let counts = if options.forgets { None } else { plan.restored()? };
        Ok(Counter {
            by: plan.column(&options.by)?,
            port: plan.port("output", Columns::input().with("seen", Type::Integer))?,
            may_spoil: options.may_spoil,
            posts_to: options.posts_to,
            counts: counts.unwrap_or_default(),
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let key = row.get(self.by).text().unwrap_or_default();
        if let Some(file) = &self.posts_to {
            std::fs::write(file, key.as_bytes())?;
        }
        let count = self.counts.entry(key.into_owned()).or_default();
        *count += 1;
        out.emit(self.port, [*count])
    }

    fn save(&mut self) -> Result<Saved> {
        if self.may_spoil && self.counts.contains_key("spoil") {
            return Saved::new(&"no counts");
        }
        Saved::new(&self.counts)
    }
}

fn examples() -> Vec<Example> {
    let rows = r#"{"shop": "north"} {"shop": "north"}"#;
    let counted = r#"{"shop": "north", "seen": 1} {"shop": "north", "seen": 2}"#;
    vec![
        Example::new("count", "by = 'shop'").input(rows).output("output", counted),
        Example::new("post", "by = 'shop'\nposts_to = 'posted'").input(rows).output("output", counted),
    ]
}

register!("counter", Counter, examples);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NumberedOptions {
    unit: String,
}

/// Gives one bad record, whose number is 7.
struct Numbered;

impl Source for Numbered {
    type Options = NumberedOptions;

    fn plan(options: NumberedOptions, plan: &mut SourcePlan) -> Result<Self> {
        plan.column("n", Type::Integer);
        plan.unit(&options.unit);
        Ok(Numbered)
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        out.at("book", 7);
        out.row(&[Value::String("seven")])?;
        Ok(false)
    }
}

register!(source "numbered", Numbered);
