//! Decides how a job runs on the partitions of a table, or why it can't.
//!
//! The job is cut before each grouping step. Between the stages the cluster brings equal keys
//! together, and rows travel packed, so that no type is lost on the way.

use std::path::PathBuf;

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Batch, Builder, Projection, Schema};
use jsonmill_sdk::{Type, Value};

use crate::plan::{Node, Step};
use crate::{Error, Plan, Result};

/// What a cluster needs to know of a plan whose first input is its table.
pub struct Stages {
    /// The grouping steps on the way to the tap, each with the columns that it groups by.
    pub groupings: Vec<(String, Vec<String>)>,
    /// What the executors need: each file as the job spells it, and where it is.
    pub files: Vec<(String, PathBuf)>,
    pub libraries: Vec<PathBuf>,
}

fn refuse<T>(what: &str, why: &str) -> Result<T> {
    Err(Error::job(format!("{what} can't run on partitions: {why}")))
}

impl Plan {
    pub fn stages(&self) -> Result<Stages> {
        // By port: the stage in which it has rows, or `None` if they come from files alone.
        let mut stages = self.ports.map(|_| None);
        let table = self.first_input();
        if table.numbers_rows() {
            return refuse(
                "`file_column`, `line_column` or `record_column`",
                "add such a column to the table instead",
            );
        }
        stages[self.input_ports[table.id]] = Some(0);
        let mut groupings = Vec::new();
        for node in self.nodes.values().filter(|node| self.is_needed(node)) {
            let sources: Vec<_> = node.sources().iter().map(|&port| stages[port]).collect();
            let stage = match node {
                Node::Merge(merge) if sources.iter().any(|stage| *stage != sources[0]) => {
                    let merge = format!("the merge of {}", self.ports[merge.port].label);
                    return refuse(
                        &merge,
                        "its ports come from different inputs or groupings; take each alone and union them",
                    );
                }
                Node::Output(output) if sources[0].is_none() => {
                    return refuse(output.label(), "it doesn't come from the job's first input");
                }
                Node::Output(output) if output.schema.open => {
                    return refuse(output.label(), "the data decides its columns; list them in `columns`");
                }
                Node::Step(step) => {
                    let is_grouping = check_step(step, &sources)?;
                    groupings
                        .extend(is_grouping.then(|| (step.name.clone(), step.layout().group_by.clone())));
                    if is_grouping { Some(groupings.len()) } else { sources[0] }
                }
                _ => sources[0],
            };
            node.ports().iter().for_each(|&port| stages[port] = stage);
        }

        let read = self.steps().flat_map(|step| &step.layout().files);
        let mut files: Vec<_> =
            read.map(|file| (file.clone(), self.settings.job_folder().join(file))).collect();
        for (input, port) in self.inputs.values().zip(self.input_ports.values()).skip(1) {
            let not_at_hand = |why: &str| {
                refuse(&format!("input `{}`", input.name), &format!("its table isn't at hand: {why}"))
            };
            if self.ports[*port].is_needed
                && let Some(missing) = &input.missing
            {
                return not_at_hand(&missing.message);
            }
            if self.ports[*port].is_needed && input.spots.is_some() {
                return not_at_hand(
                    "each task would run the source again, and might get other rows; write them to a file first",
                );
            }
            for file in input.files.iter().map(|file| &file.address) {
                match &file.path {
                    Some(path) if path.is_file() => files.push((file.name.clone(), path.clone())),
                    _ => return not_at_hand("a pipe can be read only once"),
                }
            }
        }
        let libraries = self
            .plugins
            .iter()
            .map(|plugin| PathBuf::from(&plugin.origin))
            .filter(|origin| origin.is_absolute());
        Ok(Stages { groupings, files, libraries: libraries.collect() })
    }
}

/// Gives whether the step needs its groups brought together.
fn check_step(step: &Step, sources: &[Option<usize>]) -> Result<bool> {
    let name = step.label.to_string();
    let layout = step.layout();
    if layout.has_effects {
        return refuse(
            &name,
            "it changes the outside world, and a cluster runs a task again after a failure and for each port",
        );
    }
    if sources[1..].iter().any(Option::is_some) {
        return refuse(
            &name,
            "its table isn't at hand, since it comes from the partitioned rows; read it from a file, or join in the cluster",
        );
    }
    if sources[0].is_none() {
        return Ok(false);
    }
    if layout.numbers_records {
        return refuse(&name, "it numbers the records, and each partition would start at 1");
    }
    if layout.flow.keeps_state() && layout.group_by.is_empty() {
        return refuse(
            &name,
            "it needs all rows together, and a partition has only some; do that part in the cluster, or group the rows",
        );
    }
    Ok(layout.flow.keeps_state())
}

/// Packs the rows that leave a stage.
pub struct Packer {
    keys: Projection,
}

impl Packer {
    pub fn new(schema: &Schema, group_by: &[String]) -> Result<Packer> {
        let keys = group_by.iter().map(|name| schema.find(name).map(|found| found.0).map_err(Error::job));
        Ok(Packer { keys: Projection::new(keys.collect::<Result<Vec<_>>>()?) })
    }

    /// Shows each row's origin, key and values to `each`.
    pub fn pack(&self, batch: &Batch, mut each: impl FnMut(Origin, &[u8], &[u8])) {
        let keys = self.keys.apply(batch);
        let mut key = Vec::new();
        let mut values = Vec::new();
        for (row, &origin) in batch.origins.iter().enumerate() {
            key.clear();
            values.clear();
            keys.columns.iter().for_each(|column| column.get(row).write_key(&mut key));
            batch.columns.iter().for_each(|column| column.get(row).pack(&mut values));
            each(origin, &key, &values);
        }
    }
}

/// Rows that a [`Packer`] packed, each with its place in the table, which it keeps as its line.
pub fn unpack<'a>(types: &[Type], rows: impl Iterator<Item = (u64, &'a [u8])>) -> Batch {
    let mut builders = Vec::from_iter(types.iter().copied().map(Builder::new));
    let mut origins = Vec::new();
    for (line, values) in rows {
        origins.push(Origin { line, ..Origin::default() });
        builders
            .iter_mut()
            .zip(Value::unpack_all(values))
            .for_each(|(builder, value)| _ = builder.push(value));
    }
    Batch { origins: origins.into(), columns: builders.iter_mut().map(Builder::finish).collect() }
}
