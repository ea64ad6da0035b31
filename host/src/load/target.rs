//! What a job asks of one table.

use crate::id::PortId;
use crate::job::JobIdentity;
use crate::job::load_options::IfExists;
use crate::job::revision::{Correction, Revision};
use crate::load::ledger::{Defined, Filling, ParentLink};
use crate::store::Identity;

/// The same for the tables that one output fills from the same records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FamilyId {
    /// The place of the `[[output]]` in the job.
    pub(super) output: usize,
    pub(super) root: PortId,
}

pub struct Target {
    pub table: String,
    /// The port's name, which `name_pattern` turns into the table's.
    pub port: String,
    pub name_pattern: String,
    /// The name of the table that has its records.
    pub data_set: String,
    pub family: FamilyId,
    /// How many ancestors it has in its family.
    pub depth: usize,
    /// Its family has more than one table.
    pub has_kin: bool,
    /// The tables of the same `[[output]]`.
    pub siblings: Vec<String>,

    pub if_exists: IfExists,
    /// The job says `replace`, and doesn't just leave `if_exists` out.
    pub is_asked_to_replace: bool,
    pub adds_columns: bool,
    pub key: Vec<String>,
    pub link: Option<ParentLink>,
    /// The link leads to the parent's key.
    pub links_to_key: bool,
    pub version: Option<String>,
    /// If absent records are deleted: the largest share of the stored ones that may be.
    pub max_deleted: Option<f64>,
    pub is_partial: bool,
    pub unchanged: Option<String>,
    pub fixes_timestamps: bool,
    /// In a lake: those columns of the option that this table has.
    pub partition_by: Vec<String>,

    /// If it merges columns that the data decides.
    pub job: Option<JobIdentity>,
    /// Those that the output's `drop` names.
    pub dropped_columns: Vec<String>,
    /// If `tabulate` has made the job.
    pub revision: Option<Revision>,
}

impl Target {
    /// Whether a version may say only part of a record.
    pub fn folds(&self) -> bool {
        self.is_partial || self.unchanged.is_some()
    }

    /// Whether it deletes the stored records that the run lacks.
    pub fn is_snapshot(&self) -> bool {
        self.max_deleted.is_some()
    }

    /// Whether a row's key leaves it free to belong to another parent.
    pub fn can_change_parent(&self) -> bool {
        let Some(link) = &self.link else { return false };
        !self.key.is_empty() && !link.own.iter().all(|name| self.key.contains(name))
    }

    /// Whether a person has written its definition, so that a column takes the type that they say.
    pub fn retypes(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.retypes)
    }

    /// How its rows have come by the end of the load.
    pub fn filling(&self) -> Filling {
        match self.if_exists {
            IfExists::Replace | IfExists::Truncate => Filling::Replaced,
            IfExists::Append => Filling::Appended,
            IfExists::Merge => Filling::Merged,
        }
    }

    pub fn table_of(&self, port: &str) -> String {
        self.name_pattern.replace("{port}", port)
    }

    pub fn defined(&self) -> Option<Defined> {
        let revision = self.revision.as_ref()?;
        Some(Defined { under: revision.name.clone(), table: self.port.clone() })
    }

    pub fn correction(&self) -> Option<&Correction> {
        self.revision.as_ref()?.corrections.get(&self.port)
    }

    /// Whether inference has named it after something in the data.
    pub fn is_named_by_data(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| !revision.given_names.contains(&self.port))
    }

    pub fn is_adopted(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.adopted.contains(&self.port))
    }

    /// How the ledger of this database names the job, if it needs to.
    pub fn writer(&self, database: &Identity) -> Option<String> {
        let file = match self.job.as_ref()? {
            JobIdentity::State(name) => return Some(format!("state {name}")),
            JobIdentity::File(file) => file,
        };
        // A folder that holds both a job and its database may move.
        let mut relative = file.as_path();
        if let Identity::Local(database) = database {
            relative = database.ancestors().find_map(|folder| file.strip_prefix(folder).ok()).unwrap_or(file);
        }
        Some(format!("job {:016x}", crate::digits::hash(&relative.to_string_lossy())))
    }
}
