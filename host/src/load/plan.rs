//! Checks what an `[[output]]` asks of one table: its keys, its parent, and how rows join those that it has.

use std::sync::Arc;

use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::{Field, Plan, Type};

use super::screen::Screen;
use super::sql_table::{SqlTable, TableDatabase};
use super::target::{FamilyId, Target};
use super::unchanged::Placeholder;
use crate::Result;
use crate::job::load_options::{Absent, IfExists, NewColumns};
use crate::load::ledger::ParentLink;
use crate::output::{Choice, Planned, Sibling, Wanted};
use crate::row_test::RowTest;

/// The share of the stored records that a snapshot may lack, unless the job says otherwise.
const DEFAULT_MAX_DELETED: f64 = 0.5;

impl<'a> Wanted<'a> {
    fn parent_of(&self, port: &Sibling) -> Option<&'a Sibling<'a>> {
        let parent = port.layout?.parent.as_deref()?;
        self.siblings.iter().find(|sibling| sibling.name == parent)
    }

    fn lineage(&self, port: &'a Sibling<'a>) -> impl Iterator<Item = &'a Sibling<'a>> {
        std::iter::successors(Some(port), |port| self.parent_of(port)).take(self.siblings.len())
    }

    /// As the port spells its columns.
    fn key_of(&self, port: &Sibling) -> Result<Vec<String>> {
        // The option is for the records' own table.
        if let Some(key) = &self.options.load.key
            && self.parent_of(port).is_none()
        {
            return key.as_slice().iter().map(|name| self.spelled(port, name, "key")).collect();
        }
        Ok(port.layout.map(|layout| layout.key.clone()).unwrap_or_default())
    }

    /// The name that a column will have in the table. A job may give it in another case.
    fn spelled(&self, port: &Sibling, name: &str, option: &str) -> Result<String> {
        let (source, field) = port.schema.find(name).map_err(|error| self.place.at(option).refuse(error))?;
        let is_listed = self.options.columns.iter().flatten().any(|listed| listed == name);
        Ok(if is_listed || matches!(source, ColumnSource::Member(_)) { name } else { field.name() }
            .to_owned())
    }

    fn link_of(&self, port: &'a Sibling<'a>) -> Result<Option<ParentLink>> {
        let Some(layout) = port.layout else { return Ok(None) };
        let Some(parent) = self.parent_of(port) else { return Ok(None) };
        let key = self.key_of(parent)?;
        // The step links its ports by the key that it has declared, whatever key the output has.
        let mut parents = match parent.layout {
            Some(declared) if !declared.key.is_empty() => declared.key.clone(),
            _ => key,
        };
        // A parent without a key is known by what ties it to its own parent.
        if parents.is_empty() && self.options.load.if_exists == Some(IfExists::Merge) {
            parents = self.link_of(parent)?.map(|link| link.own).unwrap_or_default();
        }
        let own = if layout.parent_key.is_empty() { parents.clone() } else { layout.parent_key.clone() };
        Ok(Some(ParentLink { own, parent: self.table(parent), parents }))
    }

    /// `tabulate` may make children that have no key to link them by, and they still belong to its records.
    fn data_set_of(&self, root: &Sibling) -> String {
        let records = self.tabulated.and_then(|tabulated| tabulated.root.as_ref());
        let records = self.siblings.iter().find(|port| Some(port.name) == records.map(String::as_str));
        self.table(records.unwrap_or(root))
    }
}

fn place_of(name: &str, schema: &Schema) -> Option<usize> {
    schema.fields.iter().position(|field| field.name() == name)
}

fn are_written(names: &[String], schema: &Schema) -> bool {
    !names.is_empty() && names.iter().all(|name| place_of(name, schema).is_some())
}

pub fn plan(wanted: &Wanted, database: TableDatabase, fixes_timestamps: bool) -> Result<Planned> {
    let if_exists = wanted.options.load.if_exists.unwrap_or(IfExists::Replace);
    check_options(wanted, if_exists)?;
    let mut target = plan_target(wanted, if_exists, fixes_timestamps)?;
    let choice = choose_columns(wanted, &target.key)?;
    target.partition_by = choose_partitions(wanted, &choice)?;
    let mut screen = None;
    if if_exists == IfExists::Merge {
        screen = Some(plan_screen(wanted, &target, &choice)?);
        if choice.schema.open {
            target.job = Some(wanted.job.clone());
        }
    }
    // Outside a merge, the job may leave out the columns of a key or a link, and the table then has none.
    if !are_written(&target.key, &choice.schema) {
        target.key.clear();
    }
    target
        .link
        .take_if(|link| link.own.len() != link.parents.len() || !are_written(&link.own, &choice.schema));
    let format = SqlTable { target: Arc::new(target), database };
    Ok(match screen {
        Some(screen) => Planned::merged(choice, format, screen),
        None => Planned::tables(choice, format),
    })
}

/// A key among the columns that the data decides becomes a fixed one, and comes first.
fn choose_columns(wanted: &Wanted, key: &[String]) -> Result<Choice> {
    let is_open = |name: &&String| matches!(wanted.port.schema.find(name), Ok((ColumnSource::Member(_), _)));
    let open_keys = Vec::from_iter(key.iter().filter(is_open).cloned());
    let rest = wanted.choice_without(&Vec::from_iter(open_keys.iter().map(String::as_str)), &[])?;
    Ok(wanted.listed("key", &open_keys)?.followed_by(rest))
}

/// Those of `partition_by` that this table has. With `step.*`, each has to be in only one of the ports.
fn choose_partitions(wanted: &Wanted, choice: &Choice) -> Result<Vec<String>> {
    let place = wanted.place.at("partition_by");
    let mut chosen = Vec::new();
    for name in wanted.options.lake.iter().flat_map(|lake| &lake.partition_by) {
        if !wanted.siblings.iter().any(|port| port.schema.find(name).is_ok()) {
            wanted.port.schema.find(name).map_err(|error| place.refuse(error))?;
        }
        if wanted.port.schema.find(name).is_err() {
            continue;
        }
        let spelled = wanted.spelled(wanted.port, name, "partition_by")?;
        if place_of(&spelled, &choice.schema).is_none() {
            return Err(
                place.error(format!("`{name}` is no fixed column of the table; list it in `columns`"))
            );
        } else if chosen.contains(&spelled) {
            return Err(place.error(format!("`partition_by` has `{name}` twice")));
        }
        chosen.push(spelled);
    }
    if !chosen.is_empty() && chosen.len() == choice.schema.fields.len() && !choice.schema.open {
        let table = wanted.table(wanted.port);
        return Err(place.error(format!("`{table}` needs a column that is not in `partition_by`")));
    }
    Ok(chosen)
}

fn plan_target(wanted: &Wanted, if_exists: IfExists, fixes_timestamps: bool) -> Result<Target> {
    let options = &wanted.options.load;
    let port = wanted.port;
    let key = wanted.key_of(port)?;
    let link = wanted.link_of(port)?;
    let mut version = None;
    // A child's rows go with the version of their record.
    if let Some(name) = &options.version
        && link.is_none()
    {
        version = Some(wanted.spelled(port, name, "version")?);
    }
    let mut max_deleted = None;
    if options.absent == Some(Absent::Delete) {
        max_deleted = Some(options.max_deleted.unwrap_or(DEFAULT_MAX_DELETED));
    }

    let lineage = Vec::from_iter(wanted.lineage(port));
    let root = lineage.last().copied().unwrap_or(port);
    let parent_key = lineage.get(1).map(|parent| wanted.key_of(parent)).transpose()?;
    Ok(Target {
        table: wanted.table(port),
        port: port.name.to_owned(),
        name_pattern: wanted.table_pattern().to_owned(),
        data_set: wanted.data_set_of(root),
        family: FamilyId { output: wanted.number, root: root.id },
        depth: lineage.len() - 1,
        has_kin: wanted
            .siblings
            .iter()
            .any(|other| wanted.parent_of(other).is_some_and(|parent| parent.id == root.id)),
        siblings: wanted.siblings.iter().map(|port| wanted.table(port)).collect(),
        if_exists,
        is_asked_to_replace: options.if_exists == Some(IfExists::Replace),
        adds_columns: options.new_columns == Some(NewColumns::Add),
        key,
        links_to_key: link.as_ref().is_some_and(|link| Some(&link.parents) == parent_key.as_ref()),
        link,
        version,
        max_deleted,
        is_partial: options.partial == Some(true),
        unchanged: options.unchanged.clone(),
        fixes_timestamps,
        partition_by: Vec::new(),
        job: None,
        dropped_columns: wanted.options.drop.clone().unwrap_or_default(),
        revision: wanted.tabulated.and_then(|tabulated| tabulated.revision.clone()),
    })
}

fn check_options(wanted: &Wanted, if_exists: IfExists) -> Result<()> {
    let options = &wanted.options.load;
    let place = wanted.place;
    let of_merge = [
        ("key", options.key.is_some()),
        ("version", options.version.is_some()),
        ("delete_where", options.delete_where.is_some()),
        ("absent", options.absent.is_some()),
        ("partial", options.partial.is_some()),
        ("unchanged", options.unchanged.is_some()),
    ];
    if let Some((option, _)) = of_merge.iter().find(|(_, is_given)| *is_given && if_exists != IfExists::Merge)
    {
        return Err(place.at(option).error(format!("`{option}` needs `if_exists = \"merge\"`")));
    } else if options.new_columns.is_some() && if_exists == IfExists::Replace {
        return Err(place.at("new_columns").error("`new_columns` needs an `if_exists` that keeps the table"));
    } else if wanted.table(wanted.port).to_lowercase().starts_with("_jsonmill_") {
        return Err(place
            .at("table")
            .error("names that start with `_jsonmill_` are kept for jsonmill's own tables"));
    } else if options.max_deleted.is_some() && options.absent != Some(Absent::Delete) {
        return Err(place.at("max_deleted").error("`max_deleted` needs `absent = \"delete\"`"));
    } else if options.max_deleted.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
        return Err(place
            .at("max_deleted")
            .error("`max_deleted` is a share of the stored records, from 0 to 1"));
    } else if options.partial == Some(true) && wanted.port.has_children {
        let problem = format!(
            "`partial` can't tell an array of `{}` that is missing from one that is empty, so it takes no table with children",
            wanted.port.name
        );
        return Err(place.at("partial").error(problem));
    }
    if if_exists == IfExists::Merge { check_whole_family(wanted) } else { Ok(()) }
}

/// The rows of one record are merged together or not at all.
fn check_whole_family(wanted: &Wanted) -> Result<()> {
    let place = wanted.place;
    let port = wanted.port;
    let name = wanted.port.name;
    let has_parent = port.layout.is_some_and(|layout| layout.parent.is_some());
    if (has_parent || port.has_children) && wanted.siblings.len() == 1 {
        Err(place.at("from").error(format!(
            "`{name}` has a parent or children, which merge together; write `from = \"STEP.*\"`"
        )))
    } else if (has_parent || port.has_children) && !port.keeps_records_whole {
        Err(place.at("from").error(format!(
            "the step of `{name}` doesn't say which rows make one record, so its tables can't be merged"
        )))
    } else {
        Ok(())
    }
}

fn plan_screen(wanted: &Wanted, target: &Target, choice: &Choice) -> Result<Screen> {
    let port = wanted.port;
    let place = wanted.place;
    let table = &target.table;
    let linked = target.link.as_ref().map(|link| &link.own[..]).unwrap_or_default();
    match &target.link {
        None if target.key.is_empty() => {
            let problem = format!(
                "a merge into `{table}` needs a key; set `key`, or the `primary_key` of its `hen` table"
            );
            return Err(place.at("if_exists").error(problem));
        }
        Some(link) if link.parents.is_empty() || link.own.len() != link.parents.len() => {
            let problem = format!(
                "`{}` needs a `primary_key` that matches the `parent_key` of its child `{table}`",
                link.parent
            );
            return Err(place.at("if_exists").error(problem));
        }
        _ => {}
    }
    let written = |name: &String| {
        let place_in_row = place_of(name, &choice.schema).ok_or_else(|| {
            let advice = if linked.contains(name) {
                "; it ties the rows to their parent, unless `parent_key` names another"
            } else {
                ""
            };
            place.at("if_exists").error(format!(
                "the merge needs the column `{name}` in `{table}`, which doesn't get it{advice}"
            ))
        })?;
        Ok((place_in_row, choice.schema.fields[place_in_row].clone()))
    };
    let numbered = |name: &&String| {
        port.schema
            .find(name)
            .is_ok_and(|(_, field)| port.record_columns.iter().any(|own| own == field.name()))
    };
    if let Some(name) = target.key.iter().chain(linked).find(numbered) {
        let problem = format!(
            "`{name}` can't be a merge key: a number from `record()` or `record_column` starts again with each run"
        );
        return Err(place.at("key").error(problem));
    }
    let version = target.version.as_ref().map(written).transpose()?;
    let is_ordered = |field: &Field| {
        matches!(
            field.declared_type(),
            Some(Type::Integer | Type::Number | Type::BigNumber | Type::Date | Type::Timestamp)
        )
    };
    if let Some((_, field)) = version.as_ref().filter(|(_, field)| !is_ordered(field)) {
        let name = field.name();
        let found = field.column_type().name();
        return Err(place.at("version").error(format!(
            "`version` needs a numeric, date or timestamp column, and `{name}` is {found}; give it a `type`"
        )));
    }
    let keys: Vec<_> = target.key.iter().chain(linked).map(written).collect::<Result<_>>()?;
    let placeholder = target.unchanged.clone().map(|text| Placeholder {
        text,
        schema: choice.schema.clone(),
        keys: keys.iter().map(|&(place, _)| place).collect(),
        from_step: place_of(Plan::UNCHANGED_COLUMN, port.schema),
    });
    let mut deletes = None;
    if let Some(condition) = &wanted.options.load.delete_where
        && target.link.is_none()
    {
        let test = RowTest::plan(condition, port.schema, wanted.settings);
        deletes = Some(test.map_err(|error| place.at("delete_where").refuse(error))?);
    }
    Ok(Screen {
        family: target.family,
        has_kin: wanted.lineage(port).last().unwrap_or(port).has_children,
        is_snapshot: target.is_snapshot(),
        keys,
        version,
        deletes,
        placeholder,
        is_child: target.link.is_some(),
    })
}
