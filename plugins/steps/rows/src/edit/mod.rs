//! The step `edit`. Each change copies the document's text around what it replaces, and the next scans the result.

mod change;
mod splice;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use change::{Action, Change};
use jsonmill_expr::{Compiler, Evaluator, Local};
use jsonmill_sdk::json::{Ending, Scanner};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Sets, deletes and renames what paths match in a document, and leaves the rest as it was.
///
/// A name selects every occurrence of a repeated key. Setting or deleting a value does away with the matches inside it.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The column that holds the document. Default: `json`.
    column: Option<String>,
    /// The changes, in order.
    edits: Vec<EditItem>,
}

#[derive(Deserialize, JsonSchema)]
struct EditItem {
    /// A JSONPath to what changes.
    path: String,
    /// An expression for the new value, in which `value` is the old one.
    set: Option<String>,
    /// Removes the member or element.
    delete: Option<bool>,
    /// A new key for the member.
    rename: Option<String>,
    /// With `set`: makes a path of names if it is missing.
    create: Option<bool>,
}

#[derive(Clone)]
struct Edit {
    document: DocumentColumn,
    changes: Vec<Change>,
    /// For each change, whether any clone found a match.
    has_matched: Arc<[AtomicBool]>,
    /// Without a document, no path is to blame for matching nothing.
    has_rows: Arc<AtomicBool>,
    evaluator: Evaluator,
    scanner: Scanner,
    /// The document so far, and room for its next version.
    current: String,
    next: String,
    port: Port,
}

impl EditItem {
    fn plan(self, matched: Local, compiler: &mut Compiler, plan: &mut Plan) -> Result<Change> {
        let path = parse_path(&self.path)?;
        let wrong = |problem: &str| Error::fail(problem).about(&self.path);
        if path.ending() != Ending::Value {
            return Err(wrong("an edit's path must lead to values, without `~` or `.length()`"));
        }
        let deletes = self.delete == Some(true);
        let creates = self.create == Some(true);
        if creates && self.set.is_none() {
            return Err(wrong("`create` goes with `set`"));
        }
        let actions = [self.set.is_some(), deletes, self.rename.is_some()];
        if actions.into_iter().filter(|&is_given| is_given).count() != 1 {
            return Err(wrong("an edit needs one of `set`, `delete = true` and `rename`"));
        }
        let action = match &self.set {
            Some(source) if creates => {
                let names = path.segments().iter().map(|segment| segment.as_name().map(str::to_owned));
                let names: Vec<_> = names
                    .collect::<Option<_>>()
                    .ok_or_else(|| wrong("`create` needs a path of names alone"))?;
                if names.len() > plan.settings().depth {
                    return Err(wrong("the path is deeper than `depth` under [limits]"));
                }
                Action::Create(compiler.compile(source, plan)?, names)
            }
            Some(source) => Action::Set(compiler.compile(source, plan)?),
            None if path.segments().is_empty() => {
                return Err(wrong("the document itself can't be deleted or renamed"));
            }
            None => self.rename.map_or(Action::Delete, Action::Rename),
        };
        Ok(Change { label: self.path, path, action, matched })
    }
}

/// Writing only once spares the threads a fight over the flag.
fn raise(flag: &AtomicBool) {
    if !flag.load(Relaxed) {
        flag.store(true, Relaxed);
    }
}

impl Step for Edit {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.edits.is_empty() {
            return Err(Error::option("edits", "`edits` is empty"));
        }
        let field = plan.field(options.column.as_deref().unwrap_or("json"))?;
        let document = plan.document(field.name())?;
        let mut compiler = Compiler::default();
        let matched = compiler.define_over("value", &Conversion::untyped());
        let changes = options.edits.into_iter().map(|item| item.plan(matched, &mut compiler, plan));
        let changes = changes.collect::<Result<Vec<_>>>()?;
        let conversion =
            if field.column_type() == Type::Json { field.conversion() } else { Type::Json.into() };
        Ok(Edit {
            document,
            has_matched: changes.iter().map(|_| AtomicBool::new(false)).collect(),
            has_rows: Arc::default(),
            changes,
            evaluator: compiler.finish(),
            scanner: Scanner::new().with_depth(usize::MAX),
            current: String::new(),
            next: String::new(),
            port: plan.port("output", Columns::input().with(field.name(), conversion))?,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let original = match row.document(self.document) {
            Err(error) if error.code() == Some(Code::MISSING_JSON) => {
                return out.emit(self.port, [Value::Null]);
            }
            document => document?.node()?,
        };
        raise(&self.has_rows);
        let mut scope = self.evaluator.enter(row)?;
        // A change works on offsets into compact text that starts with the document. Other text is copied first.
        let mut is_original = original.is_compact() && original.span().start == 0;
        if !is_original {
            self.current.clear();
            original.write_compact(&mut self.current);
        }
        for (change, has_matched) in self.changes.iter().zip(&*self.has_matched) {
            let root =
                if is_original { original } else { self.scanner.scan(&self.current).map_err(Error::fail)? };
            let applied = change.apply(root, &mut scope, out.settings(), &mut self.next);
            // An error comes from a match too.
            if !matches!(applied, Ok(false)) {
                raise(has_matched);
            }
            if applied.map_err(|error| error.context(format!("`{}`", change.label)))? {
                std::mem::swap(&mut self.current, &mut self.next);
                is_original = false;
            }
        }
        out.emit(self.port, [JsonText::trusted(if is_original { original.source() } else { &self.current })])
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        for (change, has_matched) in self.changes.iter().zip(&*self.has_matched) {
            if self.has_rows.load(Relaxed) && !has_matched.load(Relaxed) {
                out.warn(&format!("the edit of `{}` matched nothing", change.label));
            }
        }
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let options = r#"edits = [
        { path = "$..card", set = "'****' || right(value, 4)" },
        { path = "$.notes", delete = true },
        { path = "$.dob", rename = "born" },
    ]"#;
    let example = Example::new("mask, delete and rename", options)
        .input(r#"{"json": {"dob": "1990", "notes": [1], "pay": {"card": "4111222233334444", "sum": 7.50}}}"#)
        .output("output", r#"{"json": {"born": "1990", "pay": {"card": "****4444", "sum": 7.50}}}"#);
    vec![example]
}

register!("edit", Edit, examples);
