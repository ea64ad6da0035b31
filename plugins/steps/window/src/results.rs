//! Writes a row with its computed columns, once the window functions have their values.

use jsonmill_expr::{Expression, Local, Scope};
use jsonmill_sdk::prelude::*;
use jsonmill_sorting::RowPacker;

#[derive(Clone)]
pub struct ComputedColumn {
    pub name: String,
    pub expression: Expression,
    /// How later expressions reach it.
    pub local: Local,
}

#[derive(Clone)]
pub struct Results {
    columns: Vec<ComputedColumn>,
    /// For each fixed column of the input, the computed one that has its name and takes its place.
    replacements: Vec<Option<usize>>,
    /// The other computed columns, which follow those of the input.
    added: Vec<usize>,
    /// Those of all computed columns. Each replaces an open column of its name.
    names: Vec<String>,
    port: Port,
}

impl Results {
    pub fn plan(columns: Vec<ComputedColumn>, packer: &RowPacker, plan: &mut Plan) -> Result<Results> {
        let mut layout = packer.empty_port();
        let mut replacements = Vec::new();
        for field in packer.fields() {
            let replacement = columns.iter().position(|column| column.name == field.name());
            let conversion = match replacement {
                Some(index) => columns[index].expression.conversion(),
                None => field.conversion(),
            };
            layout = layout.with(field.name(), conversion);
            replacements.push(replacement);
        }
        let mut added = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            if !replacements.contains(&Some(index)) {
                layout = layout.with(&column.name, column.expression.conversion());
                added.push(index);
            }
        }
        let names = columns.iter().map(|column| column.name.clone()).collect();
        Ok(Results { columns, replacements, added, names, port: plan.port("output", layout)? })
    }

    /// A row that is rejected here has counted in the ranks and totals of others, as if a later step rejected it.
    pub fn write_or_reject<'a>(
        &'a self,
        scope: &mut Scope<'a>,
        packed_row: &[u8],
        out: &mut Output,
    ) -> Result<()> {
        let Err(error) = self.write(scope, packed_row, out) else { return Ok(()) };
        let (origin, values) = RowPacker::unpack(packed_row)?;
        out.reject_held(error, origin, &Vec::from_iter(values))
    }

    fn write<'a>(&'a self, scope: &mut Scope<'a>, packed_row: &[u8], out: &mut Output) -> Result<()> {
        let (origin, mut values) = RowPacker::unpack(packed_row)?;
        let computed = scope.room(self.columns.len());
        for (column, value) in self.columns.iter().zip(&mut *computed) {
            *value = scope
                .evaluate(&column.expression)
                .map_err(|error| error.context(format!("`{}`", column.name)))?;
            scope.set(column.local, *value);
        }

        let mut row = out.held_row(self.port, origin);
        for (replacement, own) in self.replacements.iter().zip(&mut values) {
            row.push(replacement.map_or(own, |index| computed[index]))?;
        }
        for &index in &self.added {
            row.push(computed[index])?;
        }
        if let Some(open_columns) = values.next() {
            row.members_except(open_columns, &self.names)?;
        }
        row.end()
    }
}
