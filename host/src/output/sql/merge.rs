//! Brings the tables of one kind of record up to date.
//!
//! The winning records are staged in a temporary table, and a few statements over that do the rest. Each
//! finds its rows by a key, so the time goes by the records that come, and not by those that are stored.

use jsonmill_json::Kind;
use jsonmill_json::text::quote;
use jsonmill_sdk::{Field, Type, Value};

use super::table::DELETED;
use super::winners::{Records, Winners, rank, record_of};
use super::{LEADING, Load};
use crate::arrow::Storage;
use crate::database::{Insertion, RowGiver, Session, StoredColumn};
use crate::output::Writing;
use crate::{Error, Result};

const STAGE: &str = "_jsonmill_stage";
const MOVED: &str = "_jsonmill_moved";
const STALE: &str = "_jsonmill_stale";
/// What a staged row has before its own columns. The last two are filled only for a merge by version.
const OWN: [(&str, Type); 4] = [
    ("_jsonmill_record", Type::Integer),
    ("_jsonmill_deletes", Type::Integer),
    ("_jsonmill_key", Type::String),
    ("_jsonmill_version", Type::String),
];

struct Merge<'a> {
    /// The root, and then each table after its parent.
    loads: &'a mut [Load],
    /// For each: where its columns go.
    targets: Vec<Vec<StoredColumn>>,
    winners: Winners,
    session: &'a mut dyn Session,
    writing: &'a Writing,
}

pub fn merge(loads: &mut [Load], session: &mut dyn Session, writing: &Writing) -> Result<()> {
    for placed in 0..loads.len() {
        let is_next = |load: &Load| {
            load.target
                .link
                .as_ref()
                .is_none_or(|link| loads[..placed].iter().any(|parent| parent.target.table == link.parent))
        };
        let next = loads[placed..].iter().position(is_next).unwrap_or(0);
        loads[placed..=placed + next].rotate_right(1);
    }
    let targets = loads
        .iter_mut()
        .map(|load| load.make_ready(session).map_err(|error| load.failure(error)))
        .collect::<Result<_>>()?;
    let winners = Winners::of(&loads[0], writing)?;
    let mut merge = Merge { loads, targets, winners, session, writing };
    let is_first_load =
        merge.loads.iter().all(|load| load.changes.table_added) && merge.winners.deleting.is_empty();
    for table in 0..merge.loads.len() {
        let done = match table {
            _ if is_first_load => merge.insert_winners(table),
            0 => merge.merge_root(),
            _ => merge.release_moved_rows(table).and_then(|()| merge.insert_winners(table)),
        };
        let load = &mut merge.loads[table];
        done.map_err(|error| load.failure(error))?;
        load.notes.extend(merge.session.take_notes());
    }
    Ok(())
}

/// The same text for all spellings of a key, as `_jsonmill_deleted` keeps it.
fn key_text<'a>(values: impl Iterator<Item = Value<'a>>) -> String {
    let text = |value: Value| {
        let is_number = matches!(value, Value::BigNumber(_))
            || matches!(value, Value::Json(json) if json.kind() == Kind::Number);
        let whole = value.to_i64().filter(|_| is_number).map(Value::Integer);
        quote(&whole.unwrap_or(value).text().unwrap_or_default())
    };
    format!("[{}]", Vec::from_iter(values.map(text)).join(","))
}

impl Merge<'_> {
    fn execute(&mut self, sql: &str) -> Result<u64> {
        self.writing.check()?;
        self.session.execute(sql, &[])
    }

    fn name(&self, table: usize) -> String {
        self.session.table(&self.loads[table].target.table)
    }

    fn key(&self, table: usize) -> String {
        self.session.listed(&self.loads[table].target.key)
    }

    fn insert_winners(&mut self, table: usize) -> Result<()> {
        let (load, winners) = (&self.loads[table], &self.winners);
        self.loads[table].changes.inserted = load.insert(self.session, &self.targets[table], |take| {
            load.rows(self.writing, |row| {
                if winners.is_written(record_of(row)) { take(&row[LEADING..]) } else { Ok(()) }
            })
        })?;
        Ok(())
    }

    /// Fills a temporary table with these columns of our own, and then these of a table, in its types.
    fn stage(
        session: &mut dyn Session,
        name: &str,
        own: &[(&str, Type)],
        like: (&Load, &[StoredColumn], &[usize]),
        rows: RowGiver,
    ) -> Result<()> {
        let (load, stored, places) = like;
        let (mut selected, mut columns, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for &(name, column_type) in own {
            let declared = if column_type == Type::Integer { "bigint" } else { "text" };
            selected.push(format!("CAST(NULL AS {declared}) AS {name}"));
            columns.push((Field::new(name, Some(column_type)), Storage::As(column_type)));
            targets.push(StoredColumn { name: name.to_owned(), declared: declared.to_owned() });
        }
        for &place in places {
            selected.push(session.identifier(&stored[place].name));
            columns.push(load.columns()[place].clone());
            targets.push(stored[place].clone());
        }
        let (selected, table) = (selected.join(", "), session.table(&load.target.table));
        session.execute(
            &format!("CREATE TEMPORARY TABLE {name} AS SELECT {selected} FROM {table} WHERE 1 = 0"),
            &[],
        )?;
        session.insert(&Insertion { table: name, columns: &columns, targets: &targets, key: &[] }, rows)?;
        let is_key = |name: &&str| load.target.key.iter().any(|key| key == name);
        let staged = places.iter().map(|&place| load.columns()[place].0.name()).filter(is_key);
        let measured = session.listed(own.iter().map(|&(name, _)| name).chain(staged));
        session.measure(name, &measured)
    }

    fn stage_winners(&mut self) -> Result<()> {
        let (root, winners) = (&self.loads[0], &self.winners);
        let (key, version) =
            (root.places_of(&root.target.key), root.places_of(root.target.version.as_slice()).pop());
        let all = Vec::from_iter(0..root.columns().len());
        Merge::stage(self.session, STAGE, &OWN, (root, &self.targets[0], &all), &mut |take| {
            root.rows(self.writing, |row| {
                let (record, own) = (record_of(row), &row[LEADING..]);
                if !winners.all.contains(record) {
                    return Ok(());
                }
                let deletes = winners.deleting.contains(record);
                let texts = version.map(|version| {
                    [
                        key_text(key.iter().map(|&column| own[column])).into(),
                        own[version].text().unwrap_or_default(),
                    ]
                });
                let mut staged = Vec::with_capacity(OWN.len() + own.len());
                staged.extend([row[0], Value::Integer(deletes.into())]);
                staged.extend(
                    texts
                        .as_ref()
                        .map_or([Value::Null; 2], |texts| texts.each_ref().map(|text| Value::String(text))),
                );
                staged.extend(own.iter().enumerate().map(|(column, &value)| {
                    if deletes && !key.contains(&column) { Value::Null } else { value }
                }));
                take(&staged)
            })
        })
    }

    fn merge_root(&mut self) -> Result<()> {
        let (target, table, key) = (self.loads[0].target.clone(), self.name(0), self.key(0));
        let pairs = |names: &mut dyn Iterator<Item = &str>, left: &str, joint: &str| {
            Vec::from_iter(
                names
                    .map(|name| self.session.identifier(name))
                    .map(|name| format!("{left}{name} = staged.{name}")),
            )
            .join(joint)
        };
        let names = Vec::from_iter(self.loads[0].columns().iter().map(|(field, _)| field.name()));
        let same_key = pairs(&mut target.key.iter().map(String::as_str), "stored.", " AND ");
        let is_set =
            |name: &&str| names.len() == target.key.len() || !target.key.iter().any(|key| key == name);
        let (settings, columns) =
            (pairs(&mut names.iter().copied().filter(is_set), "", ", "), self.session.listed(&names));

        self.stage_winners()?;
        if let Some(version) = &target.version {
            self.drop_stale(version, &same_key)?;
        }
        self.delete_descendants(0, &format!("({key}) IN (SELECT {key} FROM {STAGE})"))?;
        if !self.winners.deleting.is_empty() {
            let sql = format!(
                "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {STAGE} WHERE _jsonmill_deletes = 1)"
            );
            self.loads[0].changes.deleted = self.execute(&sql)?;
        }
        let sql = format!(
            "UPDATE {table} AS stored SET {settings} FROM {STAGE} AS staged WHERE {same_key} AND _jsonmill_deletes = 0"
        );
        self.loads[0].changes.updated = self.execute(&sql)?;
        self.loads[0].changes.inserted = self.execute(&format!(
            "INSERT INTO {table} ({columns}) SELECT {columns} FROM {STAGE} AS staged \
             WHERE _jsonmill_deletes = 0 AND NOT EXISTS (SELECT 1 FROM {table} AS stored WHERE {same_key})"
        ))?;
        if target.version.is_some() {
            self.remember_deletions()?;
        }
        self.execute(&format!("DROP TABLE {STAGE}")).map(drop)
    }

    /// Takes out the records that are older than what is stored, or than a deletion.
    fn drop_stale(&mut self, version: &String, same_key: &str) -> Result<()> {
        let (root, mut stale) = (&self.loads[0], Records::empty_like(&self.winners.all));
        let (field, _) = &root.columns()[root.places_of(std::slice::from_ref(version))[0]];
        let (table, column, has_deletions) =
            (self.name(0), self.session.identifier(version), self.session.has_table(DELETED)?);
        let mut compare = |row: &[Option<&str>]| {
            let [Some(record), Some(new), Some(old)] = *row else { return Ok(()) };
            let unreadable = || {
                Error::run(format!(
                    "the stored `{version}` has the value `{old}`, which is no {}",
                    field.column_type().name()
                ))
            };
            if rank(new, field.column_type()) < Some(rank(old, field.column_type()).ok_or_else(unreadable)?) {
                stale.add_from(&mut self.winners.all, record.parse().map_err(Error::run)?);
            }
            Ok(())
        };
        let staged = "SELECT _jsonmill_record, _jsonmill_version";
        self.session.query(&format!("{staged}, stored.{column} FROM {STAGE} AS staged CROSS JOIN {table} AS stored WHERE {same_key}"), &[], &mut compare)?;
        if has_deletions {
            let deleted = self.session.table(DELETED);
            let sql = format!(
                "{staged}, gone.version FROM {STAGE} CROSS JOIN {deleted} AS gone WHERE gone.name = $1 AND gone.key = _jsonmill_key"
            );
            self.session.query(&sql, &[&root.target.table], &mut compare)?;
        }
        if stale.is_empty() {
            return Ok(());
        }
        Merge::stage(self.session, STALE, &OWN[..1], (root, &[], &[]), &mut |take| {
            stale.iter().try_for_each(|record| take(&[Value::Integer(record as i64)]))
        })?;
        self.loads[0].changes.stale = self.execute(&format!(
            "DELETE FROM {STAGE} WHERE _jsonmill_record IN (SELECT _jsonmill_record FROM {STALE})"
        ))?;
        self.execute(&format!("DROP TABLE {STALE}")).map(drop)
    }

    fn remember_deletions(&mut self) -> Result<()> {
        let (deleted, name) = (self.session.table(DELETED), self.loads[0].target.table.clone());
        if !self.session.has_table(DELETED)? {
            if self.winners.deleting.is_empty() {
                return Ok(());
            }
            self.execute(&format!(
                "CREATE TABLE {deleted} (name TEXT, key TEXT, version TEXT NOT NULL, PRIMARY KEY (name, key))"
            ))?;
        }
        self.session.execute(
            &format!("DELETE FROM {deleted} WHERE name = $1 AND key IN (SELECT _jsonmill_key FROM {STAGE})"),
            &[&name],
        )?;
        let sql = format!(
            "INSERT INTO {deleted} SELECT CAST($1 AS TEXT), _jsonmill_key, _jsonmill_version FROM {STAGE} WHERE _jsonmill_deletes = 1"
        );
        self.session.execute(&sql, &[&name]).map(drop)
    }

    /// Deletes what descends from the rows of a table for which `condition` holds, the deepest first.
    fn delete_descendants(&mut self, parent: usize, condition: &str) -> Result<()> {
        for child in parent + 1..self.loads.len() {
            let (own, above) = (self.loads[child].target.clone(), &self.loads[parent].target);
            let Some(link) = own.link.as_ref().filter(|link| link.parent == above.table) else { continue };
            // The staged keys also find the children whose parent is no longer stored.
            let source = if parent == 0 && link.parents == above.key {
                STAGE.to_owned()
            } else {
                format!("{} WHERE {condition}", self.name(parent))
            };
            let belongs = format!(
                "({}) IN (SELECT {} FROM {source})",
                self.session.listed(&link.own),
                self.session.listed(&link.parents)
            );
            self.delete_descendants(child, &belongs)?;
            self.loads[child].changes.deleted +=
                self.execute(&format!("DELETE FROM {} WHERE {belongs}", self.name(child)))?;
        }
        Ok(())
    }

    /// A child with a key of its own may have belonged to another record until now.
    fn release_moved_rows(&mut self, table: usize) -> Result<()> {
        let (load, winners) = (&self.loads[table], &self.winners);
        let key = load.places_of(&load.target.key);
        if key.is_empty()
            || load.target.link.iter().flat_map(|link| &link.own).all(|name| load.target.key.contains(name))
        {
            return Ok(());
        }
        Merge::stage(self.session, MOVED, &[], (load, &self.targets[table], &key), &mut |take| {
            load.rows(self.writing, |row| match winners.is_written(record_of(row)) {
                true => take(&Vec::from_iter(key.iter().map(|column| row[LEADING + column]))),
                false => Ok(()),
            })
        })?;
        let is_moved = format!("({0}) IN (SELECT {0} FROM {MOVED})", self.key(table));
        self.delete_descendants(table, &is_moved)?;
        self.loads[table].changes.deleted +=
            self.execute(&format!("DELETE FROM {} WHERE {is_moved}", self.name(table)))?;
        self.execute(&format!("DROP TABLE {MOVED}")).map(drop)
    }
}
