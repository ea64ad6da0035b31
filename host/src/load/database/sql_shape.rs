//! The statements that make, change and drop a table in a SQL database.

use super::column::{LoadColumn, NewTable, Renamings};
use super::sql_session::SqlSession;
use crate::Result;

impl SqlSession {
    /// A column as `CREATE TABLE` and `ADD COLUMN` take it.
    fn definition(&self, column: &LoadColumn, is_key: bool) -> String {
        let mut definition = self.identifier(column.name());
        let declared = self.declared(column, is_key);
        if !declared.is_empty() {
            definition += &format!(" {declared}");
        }
        if is_key {
            definition += " NOT NULL";
        }
        definition
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.execute(sql, &[]).map(drop)
    }

    pub(super) fn create_table(&mut self, table: &NewTable) -> Result<()> {
        let mut parts = Vec::new();
        for column in table.columns {
            parts.push(self.definition(column, table.key.iter().any(|name| name == column.name())));
        }
        if !table.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", self.listed(table.key)));
        }
        if let Some(link) = &table.foreign_key
            && self.abilities().declares_foreign_keys
        {
            let own = self.listed(link.own);
            let parents = self.listed(link.parents);
            parts.push(format!("FOREIGN KEY ({own}) REFERENCES {} ({parents})", self.table(link.parent)));
        }
        self.run(&format!("CREATE TABLE {} ({})", self.table(table.name), parts.join(", ")))
    }

    pub(super) fn drop_table(&mut self, table: &str) -> Result<()> {
        self.run(&format!("DROP TABLE {}", self.table(table)))
    }

    pub(super) fn empty_table(&mut self, table: &str) -> Result<u64> {
        self.execute(&format!("DELETE FROM {}", self.table(table)), &[])
    }

    pub(super) fn add_column(&mut self, table: &str, column: &LoadColumn) -> Result<()> {
        self.run(&format!("ALTER TABLE {} ADD COLUMN {}", self.table(table), self.definition(column, false)))
    }

    pub(super) fn index_link(&mut self, table: &str, columns: &[String]) -> Result<()> {
        let index = self.identifier(&format!("_jsonmill_{table}_parent"));
        let columns = self.listed(columns);
        self.run(&format!("CREATE INDEX IF NOT EXISTS {index} ON {} ({columns})", self.table(table)))
    }

    pub(super) fn rename_table(&mut self, old: &str, new: &str) -> Result<()> {
        self.run(&format!("ALTER TABLE {} RENAME TO {}", self.table(old), self.identifier(new)))
    }

    /// It goes by way of names of our own, since two columns may be swapping theirs.
    pub(super) fn rename_columns(&mut self, table: &str, renamings: Renamings) -> Result<()> {
        for (number, (old, _)) in renamings.iter().enumerate() {
            self.rename_column(table, old, &format!("_jsonmill_{number}"))?;
        }
        for (number, (_, new)) in renamings.iter().enumerate() {
            self.rename_column(table, &format!("_jsonmill_{number}"), new)?;
        }
        Ok(())
    }

    fn rename_column(&mut self, table: &str, old: &str, new: &str) -> Result<()> {
        let old = self.identifier(old);
        let new = self.identifier(new);
        self.run(&format!("ALTER TABLE {} RENAME COLUMN {old} TO {new}", self.table(table)))
    }

    pub(super) fn has_values(&mut self, table: &str, column: &str) -> Result<bool> {
        let name = self.identifier(column);
        Ok(self.count(&format!("SELECT 1 FROM {} WHERE {name} IS NOT NULL LIMIT 1", self.table(table)))? > 0)
    }

    pub(super) fn each_value(
        &mut self,
        table: &str,
        column: &str,
        each: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let name = self.identifier(column);
        let query = format!("SELECT DISTINCT {name} FROM {} WHERE {name} IS NOT NULL", self.table(table));
        self.query(&query, &[], &mut |row| each(row[0].unwrap_or_default()))
    }
}
