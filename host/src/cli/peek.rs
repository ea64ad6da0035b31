//! `jsonmill peek`: the first rows at a port, as a table.

use std::sync::mpsc::channel;

use indexmap::IndexSet;
use jsonmill_json::{Node, Scanner};
use jsonmill_runtime::driver::sample::write_rows;
use unicode_width::UnicodeWidthStr;

use super::{Session, print, tell};
use crate::{Effects, Error, Job, Result, RunOptions, Tap, TapAt, Wiring};

const CELL_WIDTH: usize = 48;

pub fn peek(mut job: Job, port: String, count: usize, effects: Effects, session: &Session) -> Result<()> {
    if let Some(rejects) = job.rejects_mut() {
        rejects.path = None;
    }
    let (sender, batches) = channel();
    let mut wanted = count;
    let receive = Box::new(move |batch: jsonmill_runtime::batch::Batch| {
        let rows = batch.rows().min(wanted);
        wanted -= rows;
        sender.send(batch.take(&Vec::from_iter(0..rows as u32))).is_ok() && wanted > 0
    });
    let mut plan = job.plan(Wiring {
        taps: vec![Tap { at: TapAt::Port(Some(port)), columns: None, receive }],
        effects,
        ..session.wiring()
    })?;
    let schema = plan.tap_schemas().next().cloned().unwrap_or_default();
    let mut options = RunOptions::default();
    if let Some(most_records) = plan.ration_steps() {
        options.batch_rows = most_records;
    }
    let report = crate::run(plan, &options);

    let mut scanner = Scanner::new().with_depth(usize::MAX);
    let rows =
        batches.try_iter().flat_map(|batch| write_rows(&schema, &batch)).map(|row| scanner.scan_owned(row));
    let rows = rows.collect::<Result<Vec<_>, _>>().map_err(Error::run)?;
    let mut names: IndexSet<_> = schema.fields.iter().map(|field| field.name().into()).collect();
    names.extend(rows.iter().flat_map(|row| row.root().children()).filter_map(Node::name));
    let types = (0..names.len())
        .map(|index| schema.fields.get(index).map_or("json".to_owned(), |field| field.type_name()));
    let is_json = |name: &str| {
        schema
            .fields
            .iter()
            .all(|field| field.name() != name || field.column_type() == jsonmill_sdk::Type::Json)
    };
    let cell = |row: Node, name: &str| match row.get(name) {
        Some(value) if !is_json(name) => clip(&value.as_str().unwrap_or(value.source().into())),
        value => clip(value.map_or("null", Node::source)),
    };
    let mut table = vec![names.iter().map(|name| clip(name)).collect(), types.collect()];
    table.extend(rows.iter().map(|row| names.iter().map(|name| cell(row.root(), name)).collect()));
    let text = align(table, " | ");
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.insert(2, "-".repeat(lines.iter().map(|line| line.width()).max().unwrap_or(0)));
    print(&(lines.join("\n") + "\n"))?;
    tell(&report.remarks());
    report.error.map_or(Ok(()), Err)
}

/// One line that can't steer the terminal.
fn clip(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if shown.width() >= CELL_WIDTH {
            return shown + "...";
        }
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

/// Rows as lines, with their cells in columns.
pub fn align(rows: Vec<Vec<String>>, separator: &str) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns)
        .map(|at| rows.iter().filter_map(|row| row.get(at)).map(|cell| cell.width()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width()));
        Vec::from_iter(cells).join(separator).trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
