//! Finds the tables in JSON by reading all of it.

mod changes;
mod graph;
mod known;
mod literals;
mod maps;
mod naming;
mod observer;
mod records;
mod shape;
mod tables;

use std::collections::BTreeMap;

pub use changes::key_members;
pub use graph::graph;
use jsonmill_rows::UnwrapFormat;
use jsonmill_sdk::{JsonText, Value};
pub use literals::unquoted_columns;
pub use naming::{Marks, Naming, Neighbours, Verdict};
use observer::Observer;
use records::{Census, Group, Records};
use shape::Lens;
use tables::{Root, Tables};

use crate::hen_file::Definitions;
use crate::input::{Claim, Reading};
use crate::{Error, Plan, Result, RunOptions};

const REPEATED_COLUMN: &str = "a key repeats within an object that has columns, which take its last value";

/// What the user has said of the tables.
#[derive(Default)]
pub struct Wishes {
    /// That of the records' table.
    pub name: String,
    /// The longest name of a table.
    pub name_length: usize,
    pub each: Option<String>,
    pub split_by: Option<String>,
    pub key: Vec<String>,
    pub timestamps: bool,
    pub one_or_many: bool,
    pub unwrap: Option<UnwrapFormat>,
    /// The definitions to extend.
    pub old: Option<Definitions>,
    /// Later data may extend them again, so a field that has had no value gets no type yet.
    pub is_growing: bool,
    /// A field of `old` gets a wider type where a value needs one.
    pub widens: bool,
    /// The definitions of the tables that these replace.
    pub former: Option<Definitions>,
    /// The input's columns that the records' table gets too.
    pub keep: Vec<String>,
    /// The names that the database keeps for itself.
    pub reserved_columns: Vec<String>,
    /// Characters that the destination takes in no column's name.
    pub forbidden_in_names: String,
    /// By table: the columns that it has and `old` hasn't, so that they are somebody else's.
    pub foreign_columns: BTreeMap<String, Vec<String>>,
    /// The text that stands for a stored value.
    pub unchanged: Option<String>,
}

impl Wishes {
    pub fn has_change_events(&self) -> bool {
        self.unwrap == Some(UnwrapFormat::Debezium)
    }
}

pub struct Inference<'a> {
    /// A plan of one JSON input.
    pub plan: &'a Plan,
    pub options: &'a RunOptions,
    pub wishes: &'a Wishes,
    /// Passes over records that a run would reject.
    pub skips_bad_records: bool,
    /// What to add to the error for such a record, if it is not passed over.
    pub advice_for_bad_record: Option<&'a str>,
}

pub struct Inferred {
    pub definitions: Definitions,
    pub naming: Naming,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// A header alone says nothing of types, so even that is not enough to make a table of.
fn lack_of_values(records: u64) -> Error {
    let cause =
        if records == 0 { "the input has no records" } else { "the input has only null or empty values" };
    Error::run(format!("{cause}, so there is nothing to infer tables from"))
}

impl Inference<'_> {
    /// `None` if it has skipped every record. The neighbours are asked only once all the data has been read.
    pub fn tables(&self, neighbours: Option<&dyn Neighbours>) -> Result<Option<Inferred>> {
        let Wishes { each, split_by, key, old, one_or_many, .. } = self.wishes;
        let has_lone_elements = self.plan.first_input().implies_one_or_many();
        let records = Records::new(each.as_deref(), split_by.as_deref(), has_lone_elements)?;
        let picks_records = each.is_some() || split_by.is_some();
        let (mut census, documents) = self.census(picks_records.then_some(&records))?;
        if !records.is_split() {
            census.source_tables.check_is_one()?;
        }
        census.source_tables.check_namesakes()?;
        census.groups.retain(|_, group| group.shape.has_values());
        if census.groups.is_empty() && old.is_none() {
            return match each {
                Some(each) => Err(Error::run(format!("--each `{each}` matched nothing"))),
                None if self.skips_bad_records && documents > 0 => Ok(None),
                None => Err(lack_of_values(documents)),
            };
        }
        // With a key, each element of a top-level array is a record, as each line of JSON Lines is.
        let is_spread =
            !picks_records && !key.is_empty() && old.as_ref().is_none_or(|old| old.find("$").is_none());
        let mut warnings = records.warnings(&census);
        let mut tables = Tables::new(self.wishes, neighbours);
        for Group { kind, mut shape } in std::mem::take(&mut census.groups).into_values() {
            if self.wishes.has_change_events() {
                changes::forget_added_members(&mut shape, !key.is_empty());
            }
            if !picks_records && (is_spread || old.as_ref().is_some_and(Definitions::reads_arrays)) {
                shape.wrap();
                shape = *shape.elements.unwrap_or_default();
            }
            let driver = if picks_records || is_spread {
                records.driver(kind.as_deref(), &census)
            } else {
                "$".to_owned()
            };
            if old.is_some() {
                tables.definitions.mark(&driver, &mut shape, self.wishes.widens);
            }
            shape.is_known |= !key.is_empty();
            if !key.is_empty() {
                shape.keep_objects();
            }
            shape.settle(*one_or_many);
            shape.find_maps(*one_or_many);
            if shape.repeats_a_column() && !warnings.iter().any(|warning| warning == REPEATED_COLUMN) {
                warnings.push(REPEATED_COLUMN.to_owned());
            }
            if self.wishes.is_growing {
                shape.keep_news();
            }
            let name = kind.as_deref().and_then(|kind| Value::Json(JsonText::trusted(kind)).text());
            if shape.kinds().is_empty() {
                continue;
            }
            tables.add_root(Root {
                kind: name.as_deref().filter(|name| name.contains(char::is_alphanumeric)),
                driver,
                shape: &shape,
                is_lenient: records.is_lenient && (picks_records || is_spread),
                takes_lone_elements: records.takes_lone_elements,
                is_numbered: documents > 1,
                has_arrays: census.has_arrays,
                is_one_of_many: records.is_split(),
            })?;
        }
        if tables.definitions.tables.is_empty() {
            return Err(lack_of_values(documents));
        }
        let Tables { mut definitions, mut notes, names, .. } = tables;
        if self.wishes.is_growing {
            census.source_tables.bind(&mut definitions)?;
        }
        let mut naming = names.naming;
        notes.append(&mut naming.notes);
        Ok(Some(Inferred { definitions, naming, notes, warnings }))
    }

    /// For change events and a person's definitions: only checks and notes which source table each table copies.
    pub fn bind_source_tables(&self, definitions: &mut Definitions) -> Result<()> {
        let records = Records::new(None, self.wishes.split_by.as_deref(), false)?;
        let (census, _) = self.census(Some(&records))?;
        census.source_tables.check_namesakes()?;
        census.source_tables.bind(definitions)
    }

    /// Also gives the number of documents.
    fn census(&self, records: Option<&Records>) -> Result<(Census, u64)> {
        let input = self.plan.first_input();
        let context = self.options.context(self.plan);
        let wishes = self.wishes;
        input.missing.clone().map_or(Ok(()), Err)?;
        let reading = Reading::new(input, &context);
        let mut all = Census::default();
        let pool = &*context.pool;
        let keeps_variants = wishes.one_or_many || wishes.old.is_some() || !wishes.key.is_empty();
        let lens = Lens {
            timestamps: wishes.timestamps,
            keeps_variants,
            keeps_members: wishes.old.is_some() || !wishes.key.is_empty(),
            widens: wishes.widens,
            unchanged: wishes.unchanged.as_deref(),
        };
        let key_members = &key_members(wishes.key.iter().map(String::as_str));
        let observe = |claim: Claim| {
            let mut observer = Observer {
                inference: self,
                pool,
                records,
                key_members,
                lens,
                census: Census::default(),
                tried: Census::default(),
            };
            claim.read(&mut observer).map(|()| observer.census)
        };
        pool.map_in_order(usize::MAX, || Ok(reading.claim()), observe, |census| all.absorb(census))?;
        Ok((all, reading.records()))
    }
}
