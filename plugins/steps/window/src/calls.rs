//! The calls of window functions in a step, and the operands that each row gives them.
//!
//! A row's operands are packed in two parts, each in the order of the calls. The *early* ones are needed by
//! rows before it, so the sweep takes them as soon as the row comes out of the sorter. The *late* ones are
//! needed when the row itself is written.

use jsonmill_expr::{Local, Scope, Total, WindowCall, WindowFunction};
use jsonmill_sdk::prelude::*;
use jsonmill_sorting::damaged_file;

#[derive(Clone)]
pub struct Calls {
    pub all: Vec<NamedCall>,
    /// An aggregate function ends at the row at hand. Otherwise it covers the whole group.
    pub totals_are_running: bool,
}

#[derive(Clone)]
pub struct NamedCall {
    /// The column in whose expression it stands, for messages.
    pub column: String,
    pub function: WindowFunction,
    pub local: Local,
}

impl Calls {
    pub fn new(totals_are_running: bool) -> Calls {
        Calls { all: Vec::new(), totals_are_running }
    }

    pub fn add(&mut self, column: &str, calls: Vec<WindowCall>) {
        for WindowCall { function, local } in calls {
            self.all.push(NamedCall { column: column.to_owned(), function, local });
        }
    }

    /// How many later rows of its group must be seen before a row can be written.
    pub fn rows_ahead(&self) -> u64 {
        let rows_ahead = |call: &NamedCall| match &call.function {
            WindowFunction::Lead(neighbour) => neighbour.distance,
            WindowFunction::Total(_) if !self.totals_are_running => u64::MAX,
            _ => 0,
        };
        self.all.iter().map(rows_ahead).max().unwrap_or(0)
    }

    /// The error rejects the row.
    pub fn pack_operands<'a>(&'a self, scope: &Scope<'a>, record: &mut Vec<u8>) -> Result<()> {
        for call in &self.all {
            self.pack_early(&call.function, scope, record).map_err(|error| call.name_in(error))?;
        }
        for call in &self.all {
            self.pack_late(&call.function, scope, record).map_err(|error| call.name_in(error))?;
        }
        Ok(())
    }

    fn pack_early<'a>(
        &self,
        function: &'a WindowFunction,
        scope: &Scope<'a>,
        record: &mut Vec<u8>,
    ) -> Result<()> {
        match function {
            WindowFunction::Lead(neighbour) => scope.evaluate(&neighbour.value)?.pack(record),
            WindowFunction::Total(total) if !self.totals_are_running => {
                pack_contribution(total, scope, record)?
            }
            _ => {}
        }
        Ok(())
    }

    fn pack_late<'a>(
        &self,
        function: &'a WindowFunction,
        scope: &Scope<'a>,
        record: &mut Vec<u8>,
    ) -> Result<()> {
        match function {
            WindowFunction::OwnValue(value) => scope.evaluate(value)?.pack(record),
            WindowFunction::Lead(neighbour) => scope.evaluate(&neighbour.default)?.pack(record),
            WindowFunction::Lag(neighbour) => {
                scope.evaluate(&neighbour.value)?.pack(record);
                scope.evaluate(&neighbour.default)?.pack(record);
            }
            WindowFunction::Total(total) if self.totals_are_running => {
                pack_contribution(total, scope, record)?
            }
            _ => {}
        }
        Ok(())
    }
}

impl NamedCall {
    #[cold]
    pub fn name_in(&self, error: Error) -> Error {
        error.context(format!("`{}`", self.column))
    }
}

/// A byte tells whether there is one, since to `list` and `first` a null is a contribution too.
fn pack_contribution<'a>(total: &'a Total, scope: &Scope<'a>, record: &mut Vec<u8>) -> Result<()> {
    let contribution = total.operand(scope)?;
    record.push(contribution.is_some().into());
    if let Some(value) = contribution {
        value.pack(record);
    }
    Ok(())
}

/// Takes what a row gives an aggregate function, if anything, off the front of its record.
#[inline]
pub fn take_contribution<'r>(record: &mut &'r [u8]) -> Result<Option<Value<'r>>> {
    let is_present = *record.split_off_first().ok_or_else(damaged_file)? != 0;
    if is_present { take_value(record).map(Some) } else { Ok(None) }
}

/// Takes any other operand off the front of a record.
#[inline]
pub fn take_value<'r>(record: &mut &'r [u8]) -> Result<Value<'r>> {
    Value::unpack(record).ok_or_else(damaged_file)
}
