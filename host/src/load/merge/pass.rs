//! One attempt at merging a family: the statements that bring the staged rows into the stored tables.

use super::sql_key::SqlKey;
use super::stage::{DELETES, KEPT, Stage, is_marked_set};
use super::staging::{RecordStages, Staging};
use super::versions::remember_deletions;
use super::ways::{MergeWay, TableWays};
use crate::load::database::SqlSession;
use crate::load::election::{ChildRows, Mark, Winners};
use crate::load::family::Deletion;
use crate::load::prepared::PreparedTable;
use crate::load::rows::{RecordSpan, SpooledRows};
use crate::load::table_load::LoadOutcome;
use crate::output::Writing;
use crate::{Error, Result};

/// The place of the records' own table in its family.
const ROOT: usize = 0;

pub struct MergePass<'p, 'l> {
    ways: &'p TableWays,
    tables: &'p [PreparedTable<'l>],
    span: &'p RecordSpan,
    session: &'p mut SqlSession,
    writing: &'p Writing,
    /// The tables have no rows, and no record deletes, so there is nothing to stage.
    fills_empty_tables: bool,
    /// By table.
    outcomes: Vec<LoadOutcome>,
}

impl<'p, 'l> MergePass<'p, 'l> {
    pub fn new(
        ways: &'p TableWays,
        tables: &'p [PreparedTable<'l>],
        span: &'p RecordSpan,
        session: &'p mut SqlSession,
        writing: &'p Writing,
    ) -> Self {
        let outcomes = tables.iter().map(|_| LoadOutcome::default()).collect();
        MergePass { ways, tables, span, session, writing, fills_empty_tables: false, outcomes }
    }

    pub fn run(mut self, stages: &RecordStages) -> Result<Vec<LoadOutcome>> {
        let ways = self.ways;
        let rows = Vec::from_iter(self.tables.iter().map(|table| &table.rows));
        let winners = self.on_table(ROOT, |pass| pass.merge_records(stages, &rows))?;
        let mut children = ChildRows::new(&rows, &ways.tree.lineage, self.span, &winners);
        for table in 1..self.tables.len() {
            self.on_table(table, |pass| pass.merge_child(table, &mut children, &winners))?;
        }
        // What has lost its parent goes only now, when the rows that move have left it.
        for table in (0..self.tables.len()).rev() {
            if ways.has_child_in_place(table) {
                self.on_table(table, |pass| pass.prune(table, &winners))?;
            }
        }
        Ok(self.outcomes)
    }

    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.writing.check()?;
        self.session.execute(sql, &[])
    }

    /// Does some work on one table, and has its errors and notes name that.
    fn on_table<T>(&mut self, table: usize, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let done = work(self).map_err(|error| self.tables[table].load.failure(error))?;
        self.outcomes[table].notes.extend(self.session.take_notes());
        Ok(done)
    }

    fn stage_in_place(&self, table: usize) -> Result<&'p Stage> {
        self.ways.stage_in_place(table).ok_or_else(|| Error::run("internal error: the table has no stage"))
    }

    fn merge_records(&mut self, stages: &RecordStages, rows: &[&SpooledRows]) -> Result<Winners> {
        let root = &self.tables[ROOT];
        let stage = self.stage_in_place(ROOT)?;
        let mut staging = Staging { stages, root, span: self.span, stale_count: 0 };
        let ballot = staging.hold_ballot(self.session, &self.writing.settings)?;
        let mut winners;
        if root.target.folds() {
            winners = staging.stage_folded(ballot, rows, stage, self.session)?;
        } else {
            winners = ballot.winners()?;
            // After an attempt at some of the records, new tables are no longer empty.
            let are_empty =
                matches!(self.span, RecordSpan::All) && self.tables.iter().all(|table| table.is_new);
            if are_empty && winners.deleting.is_empty() {
                self.fill_empty_root(&winners)?;
                return Ok(winners);
            }
            staging.stage_winners(&mut winners, stage, self.session)?;
        }
        self.outcomes[ROOT].changes.stale = staging.stale_count;
        self.update_in_place(ROOT, &winners)?;
        if root.target.version.is_some() {
            remember_deletions(root, stage, !winners.deleting.is_empty(), self.session)?;
        }
        Ok(winners)
    }

    fn fill_empty_root(&mut self, winners: &Winners) -> Result<()> {
        let root = &self.tables[ROOT];
        self.fills_empty_tables = true;
        self.outcomes[ROOT].changes.inserted = root.insert(self.session, &mut |take| {
            root.rows.each(self.span, &mut |row| {
                if winners.all.contains(row.record) { take(row.cells()) } else { Ok(()) }
            })
        })?;
        Ok(())
    }

    fn merge_child(&mut self, number: usize, children: &mut ChildRows, winners: &Winners) -> Result<()> {
        let table = &self.tables[number];
        let way = self.ways.of(number);
        // Otherwise its key holds its parent's, and only one record of that key is written.
        if !matches!(way, Some(MergeWay::ByReplacement(None))) {
            self.outcomes[number].notes.extend(children.settle_keys(number, &self.writing.settings)?);
        }
        children.find_orphans(number)?;
        match way {
            _ if self.fills_empty_tables => {}
            Some(MergeWay::InPlace(stage)) => {
                stage.fill(self.session, &mut |take| children.each(number, &mut |row| take(row.cells())))?;
                return self.update_in_place(number, winners);
            }
            // These rows may have belonged to other records until now.
            Some(MergeWay::ByReplacement(Some(stage))) => {
                stage.fill_with_keys(&table.rows, self.session, &|visit| children.each(number, visit))?;
                let is_moved = SqlKey::of(table, self.session).is_in(&stage.name, "");
                self.delete(number, &is_moved, Deletion::ToReplace)?;
            }
            _ => {}
        }
        self.outcomes[number].changes.inserted =
            table.insert(self.session, &mut |take| children.each(number, &mut |row| take(row.cells())))?;
        Ok(())
    }

    /// Has a table take in its staged rows, and deletes the old rows of the children that are replaced.
    fn update_in_place(&mut self, number: usize, winners: &Winners) -> Result<()> {
        let ways = self.ways;
        for child in ways.tree.lineage.children(number) {
            if let Some(MergeWay::ByReplacement(_)) = ways.of(child) {
                let belongs = self.belongs_to_staged(child)?;
                self.delete(child, &belongs, Deletion::ToReplace)?;
            }
        }
        // The sooner a row goes, the fewer values of a unique column are in another's way.
        if !ways.has_child_in_place(number) {
            self.prune(number, winners)?;
        }

        let table = &self.tables[number];
        let sql = &table.sql;
        let stage = &self.stage_in_place(number)?.name;
        let key = SqlKey::of(table, self.session);
        let same_key = key.joins("stored", "staged");
        let stays = if number == ROOT { format!("staged.{DELETES} = 0") } else { "1 = 1".to_owned() };
        let assignments = self.assignments(number);
        self.outcomes[number].changes.updated = self.execute(&format!(
            "UPDATE {sql} AS stored SET {assignments} FROM {stage} AS staged WHERE {same_key} AND {stays}"
        ))?;

        // For a join, unlike `NOT EXISTS`, SQLite makes itself an index where the table has none.
        let is_new = key.is_missing("stored");
        let new_rows =
            format!("{stage} AS staged LEFT JOIN {sql} AS stored ON {same_key} WHERE {is_new} AND {stays}");
        if number == ROOT && table.target.unchanged.is_some() {
            self.warn_of_unknown_values(&new_rows, winners)?;
        }
        let names =
            Vec::from_iter(table.columns().iter().map(|column| self.session.identifier(column.name())));
        let columns = names.join(", ");
        let staged = Vec::from_iter(names.iter().map(|name| format!("staged.{name}"))).join(", ");
        self.outcomes[number].changes.inserted =
            self.execute(&format!("INSERT INTO {sql} ({columns}) SELECT {staged} FROM {new_rows}"))?;
        Ok(())
    }

    /// What follows `SET` when a table's rows are updated from its stage.
    fn assignments(&self, number: usize) -> String {
        let table = &self.tables[number];
        // `SET` needs some column, and the count of updated rows is wanted even then.
        let is_all_key = table.columns().len() == table.target.key.len();
        let mut assignments = Vec::new();
        for (at, column) in table.columns().iter().enumerate() {
            if table.is_key(at) && !is_all_key {
                continue;
            }
            let name = self.session.identifier(column.name());
            if number == ROOT && table.target.folds() {
                let is_set = is_marked_set(&format!("staged.{KEPT}"), at);
                assignments
                    .push(format!("{name} = CASE WHEN {is_set} THEN staged.{name} ELSE stored.{name} END"));
            } else {
                assignments.push(format!("{name} = staged.{name}"));
            }
        }
        assignments.join(", ")
    }

    /// `new_rows` gives, after `FROM`, the staged records that aren't stored.
    fn warn_of_unknown_values(&mut self, new_rows: &str, winners: &Winners) -> Result<()> {
        let query = format!(
            "SELECT count(*) FROM {new_rows} AND staged.{KEPT} LIKE '%{}%'",
            Mark::Unchanged.letter()
        );
        if self.session.count(&query)? + winners.with_unknown_values > 0 {
            let warning = "a new record leaves a value unchanged, so that value is null";
            self.outcomes[ROOT].warnings.push(warning.to_owned());
        }
        Ok(())
    }

    /// The condition on a child's stored rows that their parent is staged, and brings all its rows of this table.
    fn belongs_to_staged(&self, child: usize) -> Result<String> {
        let tree = &self.ways.tree;
        let parent = tree.lineage.parent(child).unwrap_or(ROOT);
        let above = &self.tables[parent];
        let stage = &self.stage_in_place(parent)?.name;
        let mut filter = String::new();
        if parent == ROOT && above.target.folds() {
            filter = format!("WHERE {}", is_marked_set(KEPT, Mark::place_of_child(&above.rows, child)));
        }
        if self.tables[child].target.links_to_key {
            // The staged keys also find the children whose parent is no longer stored.
            return Ok(tree.belongs(child, &format!("{stage} {filter}")));
        }
        let is_staged = SqlKey::of(above, self.session).is_in(stage, &filter);
        Ok(tree.belongs(child, &format!("{} WHERE {is_staged}", above.sql)))
    }

    /// Deletes the rows of a table in place that should no longer be there, with their descendants.
    fn prune(&mut self, number: usize, winners: &Winners) -> Result<()> {
        if self.fills_empty_tables || (number == ROOT && winners.deleting.is_empty()) {
            return Ok(());
        }
        let table = &self.tables[number];
        let stage = &self.stage_in_place(number)?.name;
        let key = SqlKey::of(table, self.session);
        let condition = if number == ROOT {
            key.is_in(stage, &format!("WHERE {DELETES} = 1"))
        } else {
            format!("{} AND {}", self.belongs_to_staged(number)?, key.is_not_in(&table.sql, stage))
        };
        self.delete(number, &condition, Deletion::ForGood)
    }

    fn delete(&mut self, table: usize, condition: &str, deletion: Deletion) -> Result<()> {
        for (deleted_from, statement) in self.ways.tree.deletions(table, condition, deletion) {
            let rows = self.execute(&statement)?;
            // A table that isn't written has no outcome.
            if let Some(outcome) = self.outcomes.get_mut(deleted_from) {
                outcome.changes.deleted += rows;
            }
        }
        Ok(())
    }
}
