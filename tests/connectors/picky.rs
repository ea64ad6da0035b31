//! A sink that refuses the rows whose `n` is negative, at once or after it has sent them.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use jsonmill_sdk::connector::{Sink, SinkPlan};
use jsonmill_sdk::prelude::*;

#[derive(Clone, Copy, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Moment {
    Row,
    Prepare,
    Commit,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    refuses_in: Moment,
}

struct Picky {
    refuses_in: Moment,
    file: PathBuf,
    column: Column,
    /// Each row's position and number.
    unjudged: Vec<(u64, i64)>,
    accepted: String,
    rejected: Vec<(u64, Error)>,
}

fn refusal(number: i64) -> Error {
    Error::reject(Code::BAD_VALUE, format!("the server takes no {number}"))
}

impl Picky {
    fn judge(&mut self) {
        for (position, number) in self.unjudged.drain(..) {
            if number < 0 {
                self.rejected.push((position, refusal(number)));
            } else {
                self.accepted += &format!("{number}\n");
            }
        }
        // A server's answers need not come in order.
        self.rejected.reverse();
    }
}

impl Sink for Picky {
    type Options = Options;

    const REJECTS_LATE: bool = true;

    fn plan(options: Options, plan: &SinkPlan) -> Result<Self> {
        Ok(Picky {
            refuses_in: options.refuses_in,
            file: plan.settings().locate("taken.txt"),
            column: plan.column("n")?,
            unjudged: Vec::new(),
            accepted: String::new(),
            rejected: Vec::new(),
        })
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        let number = row.get(self.column).to_i64().ok_or_else(|| Error::fail("`n` is no number"))?;
        if number < 0 && self.refuses_in == Moment::Row {
            return Err(refusal(number));
        }
        self.unjudged.push((row.position(), number));
        Ok(())
    }

    fn take_rejected(&mut self) -> Vec<(u64, Error)> {
        std::mem::take(&mut self.rejected)
    }

    fn prepare(&mut self) -> Result<()> {
        if self.refuses_in != Moment::Commit {
            self.judge();
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.judge();
        let mut file = File::options().create(true).append(true).open(&self.file)?;
        Ok(file.write_all(std::mem::take(&mut self.accepted).as_bytes())?)
    }

    fn count(&mut self) -> Result<Option<u64>> {
        Ok(Some(std::fs::read_to_string(&self.file).unwrap_or_default().lines().count() as u64))
    }
}

fn examples() -> Vec<Example> {
    let example = |moment| Example::new(moment, &format!("refuses_in = '{moment}'"));
    ["row", "prepare"].map(|moment| example(moment).input(r#"{"n": 1}"#).input(r#"{"n": -2}"#)).into()
}

register!(sink "picky", Picky, examples);
