//! Fields that are computed from the earlier fields of their row.
//!
//! A table with such a field is written from here, and any other never comes here, so it pays nothing for them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use jsonmill_expr::{Compiler, Evaluator, Expression, Local, Scope};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{NewRow, lock};

use crate::spec::{FieldDefinition, TableDefinition};

/// More threads than this share evaluators, and sometimes wait for one.
const EVALUATORS: usize = 64;

/// One of the table's fields, in their order.
struct RowField {
    name: String,
    conversion: Conversion,
    /// How later expressions reach it.
    local: Local,
    source: FieldSource,
    /// The places of the items that its expression names.
    inputs: Vec<usize>,
    is_key: bool,
}

enum FieldSource {
    /// Its place among the table's fields that have a path.
    Path(usize),
    Expression {
        expression: Expression,
        is_required: bool,
    },
}

/// Takes the fields of one table while the step is planned.
pub struct ComputedPlanner {
    compiler: Compiler,
    /// Expressions see the table's fields, and not the step's input.
    plan: Plan,
    items: Vec<RowField>,
    /// How many of the items have a path.
    paths: usize,
    /// The fields of the table's key and of its parent's.
    key: Vec<String>,
}

impl ComputedPlanner {
    pub fn new(table: &TableDefinition, plan: &Plan) -> ComputedPlanner {
        ComputedPlanner {
            compiler: Compiler::default(),
            plan: Plan::without_input(plan.settings()),
            items: Vec::new(),
            paths: 0,
            key: [&table.primary_key[..], &table.parent_key].concat(),
        }
    }

    /// Adds a field that has a path.
    pub fn add_found(&mut self, field: &FieldDefinition, conversion: &Conversion) {
        self.add(field, conversion, FieldSource::Path(self.paths), Vec::new());
        self.paths += 1;
    }

    /// Adds a field with this expression, and gives its column's type.
    pub fn add_computed(&mut self, field: &FieldDefinition, text: &str) -> Result<Conversion> {
        let name = &field.field_name;
        if field.field_specification_string.is_some() {
            return Err(
                Error::fail(format!("the field `{name}` has both a path and an expression")).about(text)
            );
        }
        let expression = self.compiler.compile(text, &mut self.plan)?;
        let own = expression.conversion();
        let own_type =
            own.target().map(|column_type| jsonmill_sdk::TypeName { column_type, digits: own.digits() });
        let conversion = field.conversion(field.field_type.or(own_type))?;
        conversion.check_source(own.target())?;
        let inputs = self.inputs_of(text)?;
        self.add(
            field,
            &conversion,
            FieldSource::Expression { expression, is_required: field.required },
            inputs,
        );
        Ok(conversion)
    }

    /// A compiler tells only what all of its expressions name together, so this one gets a compiler of its own.
    fn inputs_of(&mut self, text: &str) -> Result<Vec<usize>> {
        let mut compiler = Compiler::default();
        let locals =
            Vec::from_iter(self.items.iter().map(|item| compiler.define(&item.name, &item.conversion)));
        compiler.compile(text, &mut self.plan)?;
        let evaluator = compiler.finish();
        Ok((0..locals.len()).filter(|&place| evaluator.uses(locals[place])).collect())
    }

    fn add(
        &mut self,
        field: &FieldDefinition,
        conversion: &Conversion,
        source: FieldSource,
        inputs: Vec<usize>,
    ) {
        let conversion = conversion.clone().with_depth(self.plan.settings().depth);
        let local = self.compiler.define(&field.field_name, &conversion);
        let is_key = self.key.contains(&field.field_name);
        self.items.push(RowField {
            name: field.field_name.clone(),
            conversion,
            local,
            source,
            inputs,
            is_key,
        });
    }

    /// `None` if the table computes nothing.
    pub fn finish(self) -> Option<Computed> {
        if self.paths == self.items.len() {
            return None;
        }
        let evaluator = self.compiler.finish();
        let is_used = self.items.iter().map(|item| evaluator.uses(item.local)).collect();
        let evaluators = (0..EVALUATORS).map(|_| Padded(Mutex::new(evaluator.clone()))).collect();
        Some(Computed { items: self.items, is_used, evaluators })
    }
}

/// Has cache lines of its own, so that threads don't fight over them. Processors fetch two of 64 bytes at once.
#[repr(align(128))]
struct Padded(Mutex<Evaluator>);

/// What a row's fields with a path are asked for, each by its place among those.
pub trait PathFields {
    /// Writes the field. Without a row, it only notes whether the path matches.
    fn write(&self, field: usize, row: Option<&mut NewRow>) -> Result<()>;

    /// Lends the value that `write` has written, before its conversion.
    fn lend(&self, field: usize, take: &mut dyn FnMut(Cell) -> Result<()>) -> Result<()>;
}

pub struct Computed {
    items: Vec<RowField>,
    /// For each item, whether an expression names it.
    is_used: Vec<bool>,
    /// By thread and not by clone of the step, since one clone walks a large document on many threads.
    evaluators: Vec<Padded>,
}

impl Computed {
    /// Under a merge's `unchanged`: marks the fields that are computed from the marked ones. The error rejects the row.
    pub fn spread_unchanged(&self, is_unchanged: &mut [bool]) -> Result<()> {
        for (place, item) in self.items.iter().enumerate() {
            let Some(&unknown) = item.inputs.iter().find(|&&input| is_unchanged[input]) else { continue };
            // The stored result holds only if all that it came from is as it was, and a record's key always is.
            let may_differ =
                item.inputs.iter().any(|&input| !is_unchanged[input] && !self.items[input].is_key);
            if may_differ || item.is_key {
                let problem = format!(
                    "`{}` can't be computed, since the record leaves `{}` unchanged and doesn't give its value",
                    item.name, self.items[unknown].name
                );
                return Err(Error::reject(Code::BAD_VALUE, problem));
            }
            is_unchanged[place] = true;
        }
        Ok(())
    }

    /// Writes all fields, with `stand_in` for those marked as unchanged, if any are. The error is that of the first that fails.
    #[inline(never)]
    pub fn write(
        &self,
        found: &dyn PathFields,
        is_unchanged: &[bool],
        stand_in: Value,
        row: &mut NewRow,
    ) -> Result<()> {
        let mut evaluator = self.evaluator();
        let mut scope = evaluator.enter_group();
        let mut scratch = String::new();
        let mut outcome = Ok(());
        for (place, item) in self.items.iter().enumerate() {
            if is_unchanged.get(place) == Some(&true) {
                // Its path has matched the placeholder, and must not be warned of.
                if let FieldSource::Path(field) = item.source {
                    let _ = found.write(field, None);
                }
                outcome = outcome.and_then(|()| row.push(stand_in));
                continue;
            }
            match &item.source {
                FieldSource::Path(field) if outcome.is_err() => {
                    // The later fields are still watched, or a rejected row would make them look unmatched.
                    let _ = found.write(*field, None);
                }
                FieldSource::Path(field) => {
                    outcome = found.write(*field, Some(row));
                    if self.is_used[place] && outcome.is_ok() {
                        outcome = found.lend(*field, &mut |cell| {
                            scope.set_input(item.local, item.conversion.apply(cell, &mut scratch)?);
                            Ok(())
                        });
                    }
                }
                FieldSource::Expression { .. } if outcome.is_err() => {}
                FieldSource::Expression { expression, is_required } => {
                    outcome = item.compute(expression, &mut scope, &mut scratch).and_then(|value| {
                        if *is_required { row.push_required(value) } else { row.push(value) }
                    });
                }
            }
        }
        outcome
    }

    /// That of this thread.
    fn evaluator(&self) -> MutexGuard<'_, Evaluator> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local! {
            static NUMBER: usize = THREADS.fetch_add(1, Ordering::Relaxed);
        }
        let Padded(own) = &self.evaluators[NUMBER.with(|number| number % EVALUATORS)];
        lock(own)
    }
}

impl RowField {
    fn compute<'a: 's, 's>(
        &self,
        expression: &'a Expression,
        scope: &mut Scope<'a>,
        scratch: &'s mut String,
    ) -> Result<Value<'s>> {
        let value = scope.evaluate(expression).and_then(|value| self.conversion.apply(value, scratch));
        let value = value.map_err(|error| error.context(format_args!("`{}`", self.name)))?;
        scope.set(self.local, value);
        Ok(value)
    }
}
