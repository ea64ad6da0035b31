//! What the ledger says of one table. This is a stored format: add with defaults, and never rename or remove.

use jsonmill_sdk::{Type, TypeName};
use serde::{Deserialize, Serialize};

use crate::hen_file::{self, Definitions, TableDefinition};
use crate::load::database::{Naming, spelled};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedTable {
    #[serde(skip)]
    pub name: String,
    /// The name of the table that has its records.
    #[serde(skip)]
    pub data_set: String,
    #[serde(skip)]
    pub filling: Filling,
    /// `false` for a table that jsonmill has only added rows to. Such a one is never retyped or dropped unasked.
    pub is_made: bool,
    pub key: Vec<String>,
    pub link: Option<ParentLink>,
    /// Those that a load has written.
    pub columns: Vec<ListedColumn>,
    /// If `tabulate` fills it.
    pub defined: Option<Defined>,
    /// What the database has added to it by itself when it was made, such as default grants.
    pub born_with: Vec<String>,
    /// The columns that it had when `tabulate` first came to it, and that no field had then. A later one may.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unclaimed: Vec<String>,
}

/// How a table has come by its rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Filling {
    /// They are all from one run, so another run can rebuild it.
    #[default]
    Replaced,
    Appended,
    Merged,
}

/// How a child's rows name their parent's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ParentLink {
    /// The child's columns.
    pub own: Vec<String>,
    /// The parent's table, and its columns that those stand for.
    pub parent: String,
    pub parents: Vec<String>,
}

/// Where `_jsonmill_tables` has a table's definition.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Defined {
    /// The name of the row there.
    pub under: String,
    /// The table's name in that row's text. The output's option `table` may give it another in the database.
    pub table: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedColumn {
    pub name: String,
    /// As a job spells it. A column that jsonmill hasn't made has none.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    /// Nobody has declared that type: it is the narrowest for the values so far.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_untyped: bool,
    /// Its SQL type. If the table has another by now, a person has taken the column over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<String>,
    /// The jobs that have written it as a column that their data decides.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writers: Vec<String>,
    /// For a key of timestamps that are stored as text: whether all have six digits of a fraction, or all as few as they need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub has_fixed_spelling: Option<bool>,
}

impl Filling {
    pub fn name(self) -> &'static str {
        match self {
            Filling::Replaced => "replaced",
            Filling::Appended => "appended",
            Filling::Merged => "merged",
        }
    }

    pub fn named(name: &str) -> Option<Filling> {
        [Filling::Replaced, Filling::Appended, Filling::Merged].into_iter().find(|known| known.name() == name)
    }
}

impl ListedColumn {
    /// One that jsonmill hasn't made.
    pub fn named(name: &str) -> ListedColumn {
        ListedColumn { name: name.to_owned(), ..ListedColumn::default() }
    }

    pub fn column_type(&self) -> Option<TypeName> {
        TypeName::try_from(self.type_name.clone()?).ok()
    }

    pub fn set_type(&mut self, to: TypeName) {
        self.type_name = Some(spelled(to));
    }
}

impl ListedTable {
    pub fn parent(&self) -> Option<&str> {
        self.link.as_ref().map(|link| link.parent.as_str())
    }

    pub fn column_mut(&mut self, name: &str, naming: Naming) -> Option<&mut ListedColumn> {
        // Nearly always the spelling is the same, and that is far quicker to find in a wide table.
        let exact = self.columns.iter().position(|column| column.name == name);
        let at =
            exact.or_else(|| self.columns.iter().position(|column| naming.is_same(&column.name, name)))?;
        Some(&mut self.columns[at])
    }

    /// How a message names its owner.
    pub fn owner(&self) -> String {
        match &self.defined {
            Some(defined) if defined.under != self.data_set => {
                format!("the data set `{}`, which `tabulate` fills as `{}`", self.data_set, defined.under)
            }
            _ => format!("the data set `{}`", self.data_set),
        }
    }

    /// The entry that a merge of release 1.1 would have made, had there been a ledger.
    pub fn of_definition(under: &str, all: &Definitions, table: &TableDefinition) -> ListedTable {
        let mut columns = Vec::new();
        for field in &table.fields {
            let mut column = ListedColumn::named(hen_file::name_of(field));
            column.set_type(hen_file::type_of(field).unwrap_or(Type::Json.into()));
            columns.push(column);
        }
        let mut link = None;
        if let Some(parent) = table.parent.clone()
            && let Some((own, parents)) = all.link_of(table)
        {
            link = Some(ParentLink { own, parent, parents });
        }
        ListedTable {
            name: table.name.clone(),
            data_set: all.root_of(table).name.clone(),
            filling: Filling::Merged,
            is_made: true,
            key: table.key.clone(),
            link,
            columns,
            defined: Some(Defined { under: under.to_owned(), table: table.name.clone() }),
            ..ListedTable::default()
        }
    }
}
