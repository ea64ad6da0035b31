//! Brings the tables of one kind of record up to date.
//!
//! The winning records are staged in a temporary table, and a few statements over that do the rest. Each finds its
//! rows by a key, so the time goes by the records that come, and not by those that are stored.
//!
//! A table is updated in one of two ways. *In place*, its rows are staged, and then updated or inserted by their key;
//! the records' own table always is. *By replacement*, the rows of the staged parents are deleted and the new ones
//! inserted. That is faster and has the same result, unless somebody else has a stake in the stored rows.

mod children;
mod deleted;
mod election;
mod fold;
mod key;
mod records;
mod replayed;
mod snapshot;
mod stage;
mod tree;

use children::ChildRows;
pub use deleted::respell_deleted_keys;
use election::Winners;
use key::Key;
pub use records::Records;
pub use replayed::hold_back_doubtful;
pub use snapshot::{check_snapshots_have_records, delete_absent};
pub use stage::own_columns;
use stage::{DELETES, KEPT, RECORD, Stage};
use tree::{Deletion, Tree};

use super::Outcome;
use super::rows::Span;
use super::shape::Prepared;
use super::site::Family;
use crate::Result;
use crate::load::database::SqlSession;
use crate::output::Writing;

/// What all attempts at one family share. Temporary tables are made once, as PostgreSQL keeps a lock on each until
/// the transaction ends.
pub struct Merge {
    tree: Tree,
    /// By table.
    ways: Vec<Way>,
    /// The key and version of every record, where the database has a say in which one wins.
    contenders: Option<Stage>,
    /// The records that are older than what is stored, in a merge by version.
    stale: Option<Stage>,
}

enum Way {
    InPlace(Stage),
    /// With a stage for its keys, if a row can come to belong to another parent.
    ByReplacement(Option<Stage>),
}

/// One attempt, at all records or some.
struct Pass<'p, 'l> {
    merge: &'p Merge,
    tables: &'p [Prepared<'l>],
    span: &'p Span,
    session: &'p mut SqlSession,
    writing: &'p Writing,
    /// By table.
    outcomes: Vec<Outcome>,
}

/// Whether deleting a child's row and inserting it again would lose something, or set something off.
fn has_stakes_in_children(family: &Family, session: &SqlSession) -> bool {
    let is_own =
        |name: &String| family.tables.iter().any(|table| session.is_same_name(&table.target.table, name));
    let has_stakes = |table: &Prepared| {
        !table.other_columns.is_empty()
            || !table.facts.referrers.iter().all(is_own)
            || family.unwritten.iter().any(|(_, link)| link.parent == table.target.table)
    };
    family.tables[1..].iter().any(has_stakes)
}

impl Merge {
    pub fn new(family: &Family, session: &mut SqlSession) -> Result<Merge> {
        let tree = Tree::new(family, session);
        let root = &family.tables[0];
        let wants_place = has_stakes_in_children(family, session);
        let mut ways = vec![Way::InPlace(Stage::for_records(root, session)?)];
        for (number, table) in family.tables.iter().enumerate().skip(1) {
            let target = table.target;
            let name = format!("_jsonmill_stage_{number}");
            let has_parent_in_place =
                tree.parent(number).is_some_and(|parent| matches!(ways[parent], Way::InPlace(_)));
            ways.push(
                if wants_place && !target.key.is_empty() && target.links_to_key && has_parent_in_place {
                    let stage =
                        Stage::new(&name, &[], table, &Vec::from_iter(0..table.columns.len()), session)?;
                    stage.index(&Key::of(table, session), session)?;
                    Way::InPlace(stage)
                } else if children::can_move(target) {
                    Way::ByReplacement(Some(Stage::new(
                        &name,
                        &[],
                        table,
                        &table.places_of(&target.key),
                        session,
                    )?))
                } else {
                    Way::ByReplacement(None)
                },
            );
        }
        let mut merge = Merge { tree, ways, contenders: None, stale: None };
        let has_versions = root.target.version.is_some();
        if Key::is_loose(root, session) || (has_versions && root.target.folds()) {
            merge.contenders = Some(Stage::for_contenders(root, session)?);
        }
        if has_versions {
            merge.stale = Some(Stage::for_stale(root, session)?);
        }
        Ok(merge)
    }

    pub fn apply(
        &self,
        family: &Family,
        span: &Span,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<Vec<Outcome>> {
        let outcomes = family.tables.iter().map(|_| Outcome::default()).collect();
        let mut pass = Pass { merge: self, tables: &family.tables, span, session, writing, outcomes };
        pass.run()?;
        Ok(pass.outcomes)
    }

    pub fn end(self, session: &mut SqlSession) -> Result<()> {
        let of_tables = self.ways.into_iter().filter_map(|way| match way {
            Way::InPlace(stage) => Some(stage),
            Way::ByReplacement(stage) => stage,
        });
        for stage in of_tables.chain(self.contenders).chain(self.stale) {
            stage.remove(session)?;
        }
        Ok(())
    }

    fn stage_in_place(&self, table: usize) -> Option<&Stage> {
        match self.ways.get(table) {
            Some(Way::InPlace(stage)) => Some(stage),
            _ => None,
        }
    }

    fn has_child_in_place(&self, table: usize) -> bool {
        self.tree.children(table).any(|child| self.stage_in_place(child).is_some())
    }
}

impl Pass<'_, '_> {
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

    fn run(&mut self) -> Result<()> {
        let merge = self.merge;
        let winners = self.on_table(0, Pass::merge_records)?;
        let mut children = ChildRows::new(self.tables, &merge.tree, self.span, &winners);
        for table in 1..self.tables.len() {
            self.on_table(table, |pass| pass.merge_child(table, &mut children, &winners))?;
        }
        // What has lost its parent goes only now, when the rows that move have left it.
        for table in (0..self.tables.len()).rev().filter(|&table| merge.has_child_in_place(table)) {
            self.on_table(table, |pass| pass.prune(table, &winners))?;
        }
        Ok(())
    }

    fn merge_records(&mut self) -> Result<Winners> {
        let root = &self.tables[0];
        let ballot = self.hold_ballot()?;
        let winners = if root.target.folds() {
            self.stage_folded(ballot)?
        } else {
            let mut winners = ballot.winners()?;
            winners.fills_empty_tables = matches!(self.span, Span::All)
                && self.tables.iter().all(|table| table.is_new)
                && winners.deleting.is_empty();
            if winners.fills_empty_tables {
                self.outcomes[0].changes.inserted = root.insert(self.session, &mut |take| {
                    root.rows.each(self.span, &mut |row| {
                        if winners.all.contains(row.record) { take(row.cells()) } else { Ok(()) }
                    })
                })?;
                return Ok(winners);
            }
            self.stage_winners(&mut winners)?;
            winners
        };
        self.update_in_place(0, &winners)?;
        if root.target.version.is_some() {
            self.remember_deletions(&winners)?;
        }
        Ok(winners)
    }

    fn merge_child(&mut self, number: usize, children: &mut ChildRows, winners: &Winners) -> Result<()> {
        let table = &self.tables[number];
        let way = &self.merge.ways[number];
        if !matches!(way, Way::ByReplacement(None)) {
            self.outcomes[number].notes.extend(children.settle_keys(number, self.writing)?);
        }
        children.find_orphans(number)?;
        match way {
            Way::InPlace(stage) if !winners.fills_empty_tables => {
                stage.fill(self.session, &mut |take| children.each(number, take))?;
                return self.update_in_place(number, winners);
            }
            // These rows may have belonged to other records until now.
            Way::ByReplacement(Some(stage)) if !winners.fills_empty_tables => {
                let places = table.places_of(&table.target.key);
                stage.fill(self.session, &mut |take| {
                    children
                        .each(number, &mut |cells| take(&Vec::from_iter(places.iter().map(|&at| cells[at]))))
                })?;
                let is_moved = Key::of(table, self.session).is_in(&stage.name, "");
                self.delete(number, &is_moved, Deletion::ToReplace)?;
            }
            _ => {}
        }
        self.outcomes[number].changes.inserted =
            table.insert(self.session, &mut |take| children.each(number, take))?;
        Ok(())
    }

    /// Has a table take in its staged rows, and deletes the old rows of the children that are replaced.
    fn update_in_place(&mut self, number: usize, winners: &Winners) -> Result<()> {
        let merge = self.merge;
        let Some(stage) = merge.stage_in_place(number) else { return Ok(()) };
        for child in merge.tree.children(number) {
            if let Some(Way::ByReplacement(_)) = merge.ways.get(child) {
                let belongs = self.belongs_to_staged(child);
                self.delete(child, &belongs, Deletion::ToReplace)?;
            }
        }
        // The sooner a row goes, the fewer values of a unique column are in another's way.
        if !merge.has_child_in_place(number) {
            self.prune(number, winners)?;
        }

        let table = &self.tables[number];
        let key = Key::of(table, self.session);
        let same_key = key.joins("stored", "staged");
        let stays = if number == 0 { format!("staged.{DELETES} = 0") } else { "1 = 1".to_owned() };
        let is_all_key = table.columns.len() == table.target.key.len();
        let mut settings = Vec::new();
        let mut staged = Vec::new();
        for (column, name) in table.names().into_iter().enumerate() {
            let is_key = table.target.key.iter().any(|key| key == name);
            let name = self.session.identifier(name);
            staged.push(format!("staged.{name}"));
            if is_key && !is_all_key {
                continue;
            }
            if number == 0 && table.target.folds() {
                let is_set = fold::is_set(&format!("staged.{KEPT}"), column);
                settings
                    .push(format!("{name} = CASE WHEN {is_set} THEN staged.{name} ELSE stored.{name} END"));
            } else {
                settings.push(format!("{name} = staged.{name}"));
            }
        }
        let sql = &table.sql;
        let stage = &stage.name;
        self.outcomes[number].changes.updated = self.execute(&format!(
            "UPDATE {sql} AS stored SET {} FROM {stage} AS staged WHERE {same_key} AND {stays}",
            settings.join(", ")
        ))?;
        // For a join, unlike `NOT EXISTS`, SQLite makes itself an index where the table has none.
        let new_rows = format!(
            "{stage} AS staged LEFT JOIN {sql} AS stored ON {same_key} WHERE {} AND {stays}",
            key.is_missing("stored")
        );
        if number == 0 && table.target.unchanged.is_some() {
            self.warn_of_unknown_values(&new_rows, winners)?;
        }
        let columns = self.session.listed(table.names());
        self.outcomes[number].changes.inserted = self.execute(&format!(
            "INSERT INTO {sql} ({columns}) SELECT {} FROM {new_rows}",
            staged.join(", ")
        ))?;
        Ok(())
    }

    /// The condition on a child's stored rows that their parent is staged, and brings all its rows of this table.
    fn belongs_to_staged(&self, child: usize) -> String {
        let tree = &self.merge.tree;
        let parent = tree.parent(child).unwrap_or_default();
        let above = &self.tables[parent];
        let stage = self.merge.stage_in_place(parent).map_or("", |stage| &stage.name);
        let mut filter = String::new();
        if parent == 0 && above.target.folds() {
            filter = format!("WHERE {}", fold::is_set(KEPT, fold::place_of_child(above, child)));
        }
        if self.tables[child].target.links_to_key {
            // The staged keys also find the children whose parent is no longer stored.
            tree.belongs(child, &format!("{stage} {filter}"))
        } else {
            let is_staged = Key::of(above, self.session).is_in(stage, &filter);
            tree.belongs(child, &format!("{} WHERE {is_staged}", above.sql))
        }
    }

    /// Deletes the rows of a table in place that should no longer be there, with their descendants.
    fn prune(&mut self, number: usize, winners: &Winners) -> Result<()> {
        let Some(stage) = self.merge.stage_in_place(number) else { return Ok(()) };
        let table = &self.tables[number];
        let key = Key::of(table, self.session);
        if winners.fills_empty_tables || (number == 0 && winners.deleting.is_empty()) {
            return Ok(());
        }
        let condition = if number == 0 {
            key.is_in(&stage.name, &format!("WHERE {DELETES} = 1"))
        } else {
            format!("{} AND {}", self.belongs_to_staged(number), key.is_not_in(&table.sql, &stage.name))
        };
        self.delete(number, &condition, Deletion::ForGood)
    }

    fn delete(&mut self, table: usize, condition: &str, deletion: Deletion) -> Result<()> {
        for (deleted, statement) in self.merge.tree.deletions(table, condition, deletion) {
            let rows = self.execute(&statement)?;
            if let Some(outcome) = self.outcomes.get_mut(deleted) {
                outcome.changes.deleted += rows;
            }
        }
        Ok(())
    }

    /// Stages the winners, and takes out those that are older than what is stored.
    fn stage_winners(&mut self, winners: &mut Winners) -> Result<()> {
        let root = &self.tables[0];
        let Some(stage) = self.merge.stage_in_place(0) else { return Ok(()) };
        let layout = stage::RecordLayout::of(root);
        stage.fill(self.session, &mut |take| {
            root.rows.each(self.span, &mut |row| {
                if !winners.all.contains(row.record) {
                    return Ok(());
                }
                layout.give(row.record, row.deletes(), None, row.cells(), take)
            })
        })?;

        let Some(stale_stage) = &self.merge.stale else { return Ok(()) };
        let stale = self.find_stale(stage, winners.all.emptied())?;
        if stale.is_empty() {
            return Ok(());
        }
        for record in stale.iter() {
            winners.all.remove(record);
        }
        stale_stage.fill(self.session, &mut |take| {
            stale.iter().try_for_each(|record| take(&[jsonmill_sdk::Value::Integer(record as i64)]))
        })?;
        self.outcomes[0].changes.stale = self.execute(&format!(
            "DELETE FROM {} WHERE {RECORD} IN (SELECT {RECORD} FROM {})",
            stage.name, stale_stage.name
        ))?;
        Ok(())
    }
}
