//! What `tabulate` says when it is done.

use std::path::Path;

use super::super::args::Tabulate;
use super::super::peek::align;
use crate::report::Changes;
use crate::{Plan, Report};

/// Names the files of the same format in the folder, which may be an earlier run's tables.
pub fn strays(report: &Report) -> Option<String> {
    const LISTED: usize = 20;
    let written: Vec<_> = report.files.iter().map(|file| Path::new(&file.path)).collect();
    let first = Path::new(&report.files.first().filter(|file| file.table.is_none())?.path);
    let beside = std::fs::read_dir(first.parent()?).ok()?.flatten().map(|entry| entry.path());
    let others = beside.filter(|path| path.extension() == first.extension() && !written.contains(&&**path));
    let others = std::collections::BTreeSet::from_iter(others.map(|path| path.display().to_string()));
    let more = if others.len() > LISTED { ", and more" } else { "" };
    let listed = Vec::from_iter(others.into_iter().take(LISTED)).join(", ");
    (!listed.is_empty()).then(|| {
        format!("this run didn't write {listed}{more}; an earlier run's table doesn't join to today's")
    })
}

/// For each table: its name, its number of columns, and how it joins. The output drops the columns in `unwritten`.
pub fn joins(plan: &Plan, unwritten: &[&str]) -> Vec<[String; 3]> {
    let ports: Vec<_> = plan.steps().last().into_iter().flat_map(|step| &step.layout().ports).collect();
    let describe = |port: &&jsonmill_runtime::protocol::PortLayout| {
        let parent = ports.iter().find(|parent| Some(&parent.name) == port.parent.as_ref());
        let join = parent.map(|parent| match &port.parent_key[..] {
            // The parent is a single document, with one row.
            [] if parent.key.is_empty() => parent.name.clone(),
            [] => format!("{} on {}", parent.name, parent.key.join(", ")),
            own => format!("{} on {}", parent.name, own.join(", ")),
        });
        let is_written = |column: &&jsonmill_sdk::Field| {
            column.name() != jsonmill_sdk::Plan::UNCHANGED_COLUMN && !unwritten.contains(&column.name())
        };
        [
            port.name.clone(),
            port.schema().fields.iter().filter(is_written).count().to_string(),
            join.unwrap_or_default(),
        ]
    };
    ports.iter().map(describe).collect()
}

pub fn summary(report: &Report, joins: Vec<[String; 3]>, arguments: &Tabulate) -> String {
    let count = joins.len();
    // Only a merge has the last column.
    let width = if arguments.merge { 5 } else { 4 };
    let destination =
        report.files.first().filter(|file| file.table.is_some()).map_or(&arguments.output, |file| &file.path);
    let mut rows =
        vec![["table", "rows", "columns", "joins", "changes"].map(str::to_owned)[..width].to_vec()];
    for ([name, columns, join], output) in joins.into_iter().zip(&report.outputs) {
        let changes = output.changes.as_ref().and_then(Changes::describe).unwrap_or_default();
        rows.push([name, output.rows.to_string(), columns, join, changes][..width].to_vec());
    }
    let tables = if count == 1 { "table" } else { "tables" };
    let rejected = crate::report::rows(report.rejected);
    format!(
        "{}{}{count} {tables} in {destination}; {rejected} rejected\n",
        align(rows, "  "),
        report.remarks()
    )
}
