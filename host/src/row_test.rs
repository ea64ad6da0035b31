//! A condition that the host itself asks of rows. It is a `run-if` step that stands in no job.

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Batch, Schema};
use jsonmill_runtime::driver::{Assembled, Downstream, Part, Planned, Plugin, Rows, linked_library};
use jsonmill_runtime::protocol::{Input, Request};
use jsonmill_sdk::{Code, Error, Result, Settings};

pub struct RowTest(Box<dyn Planned>);

#[derive(Default)]
struct Gathered(Vec<Result<Assembled>>);

impl Downstream for Gathered {
    fn is_cancelled(&self) -> bool {
        false
    }

    fn emit(&mut self, rows: Result<Assembled>) -> bool {
        self.0.push(rows);
        true
    }

    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool {
        (0..count).all(|number| {
            let rows = part(number, self);
            self.emit(rows)
        })
    }
}

impl RowTest {
    pub fn plan(condition: &str, schema: &Schema, settings: &Settings) -> Result<RowTest> {
        let plugin = Plugin::list(linked_library())?
            .into_iter()
            .find(|plugin| plugin.description.name == jsonmill_run_if::NAME);
        let inputs = vec![Input { name: String::new(), schema: schema.clone() }];
        let request =
            Request { options: serde_json::json!({ "where": condition }), inputs, ..Request::default() };
        plugin.ok_or_else(|| Error::fail("`run-if` is missing"))?.plan(&request, settings, false).map(RowTest)
    }

    /// For each row, whether the condition is true.
    pub fn apply(&self, batch: &Batch, mut refuse: impl FnMut(usize, Error)) -> Result<Vec<bool>> {
        let origins =
            Vec::from_iter((0..batch.rows() as u64).map(|record| Origin { record, ..Origin::default() }));
        let numbered = Batch { origins: origins.into(), columns: batch.columns.clone() };
        let mut worker = self.0.start()?;
        let mut gathered = Gathered::default();
        let last = worker.process(Rows { input: 0, batch: &numbered, position: 0 }, &mut gathered);
        worker.close()?;
        let mut holds = vec![false; batch.rows()];
        for given in gathered.0.into_iter().chain([last]) {
            let Assembled { ports, rejected, notes } = given?;
            notes.failure.map_or(Ok(()), |failure| Err(Error::fail(failure.message)))?;
            for (_, then) in ports.iter().filter(|(port, _)| *port == 0) {
                then.origins.iter().for_each(|origin| holds[origin.record as usize] = true);
            }
            for (rejected, row) in
                rejected.iter().flat_map(|all| (0..all.rows.rows()).map(move |row| (all, row)))
            {
                let message = rejected.messages.get(row).text().unwrap_or_default();
                refuse(
                    rejected.rows.origins[row].record as usize,
                    Error::reject(Code::BAD_VALUE, message.trim_start_matches("`where`: ")),
                );
            }
        }
        Ok(holds)
    }
}
