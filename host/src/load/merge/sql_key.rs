//! A table's key in SQL, compared as the table compares it.

use jsonmill_sdk::Type;

use crate::load::database::SqlSession;
use crate::load::ledger::ParentLink;
use crate::load::prepared::PreparedTable;

pub struct SqlKey(Vec<KeyColumn>);

struct KeyColumn {
    name: String,
    /// A `COLLATE` clause, or nothing.
    collate: String,
}

fn collation<'t>(table: &'t PreparedTable, name: &str, session: &SqlSession) -> Option<&'t String> {
    let (_, collation) =
        table.facts.collations.iter().find(|(column, _)| session.is_same_name(column, name))?;
    Some(collation)
}

impl KeyColumn {
    fn new(name: &str, collation: Option<&String>, session: &SqlSession) -> KeyColumn {
        let collate = collation.map(|collation| format!(" COLLATE {collation}")).unwrap_or_default();
        KeyColumn { name: session.identifier(name), collate }
    }
}

impl SqlKey {
    pub fn of(table: &PreparedTable, session: &SqlSession) -> SqlKey {
        let column = |name: &String| KeyColumn::new(name, collation(table, name, session), session);
        SqlKey(table.target.key.iter().map(column).collect())
    }

    /// A child's columns that name its parent, each compared as the parent compares its own, if that is known.
    pub fn of_link(link: &ParentLink, parent: Option<&PreparedTable>, session: &SqlSession) -> SqlKey {
        let mut columns = Vec::new();
        for (at, name) in link.own.iter().enumerate() {
            let collation = parent.and_then(|parent| collation(parent, link.parents.get(at)?, session));
            columns.push(KeyColumn::new(name, collation, session));
        }
        SqlKey(columns)
    }

    /// Whether the table may find keys equal that differ as they come, such as `1` and `"1"`, or two spellings of a UUID.
    pub fn is_loose(table: &PreparedTable, session: &SqlSession) -> bool {
        table.rows.key_places().into_iter().any(|at| {
            let column = &table.columns()[at];
            let is_declared =
                |is_key| session.declared(column, is_key).eq_ignore_ascii_case(&table.stored[at].declared);
            let has_our_type = is_declared(true) || is_declared(false);
            !has_our_type
                || column.stored_type() == Type::Json
                || collation(table, column.name(), session).is_some()
        })
    }

    fn spelled(&self, spell: impl Fn(&KeyColumn) -> String, joint: &str) -> String {
        Vec::from_iter(self.0.iter().map(spell)).join(joint)
    }

    /// For `PARTITION BY`, or to stand before `IN`.
    pub fn compared(&self) -> String {
        self.spelled(|KeyColumn { name, collate }| format!("{name}{collate}"), ", ")
    }

    pub fn joins(&self, left: &str, right: &str) -> String {
        self.spelled(
            |KeyColumn { name, collate }| format!("{left}.{name}{collate} = {right}.{name}"),
            " AND ",
        )
    }

    /// After a left join on the key: it has found no row.
    pub fn is_missing(&self, table: &str) -> String {
        format!("{table}.{} IS NULL", self.0[0].name)
    }

    /// `filter` is a `WHERE` clause on the stage, or nothing.
    pub fn is_in(&self, stage: &str, filter: &str) -> String {
        let names = self.spelled(|column| column.name.clone(), ", ");
        format!("({}) IN (SELECT {names} FROM {stage} {filter})", self.compared())
    }

    /// The stage needs an index. PostgreSQL would take quadratic time over `NOT IN`.
    pub fn is_not_in(&self, table: &str, stage: &str) -> String {
        format!("NOT EXISTS (SELECT 1 FROM {stage} WHERE {})", self.joins(table, stage))
    }
}
