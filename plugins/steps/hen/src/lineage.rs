//! How the tables descend from one another.

use jsonmill_sdk::did_you_mean;
use jsonmill_sdk::json::Segment;
use jsonmill_sdk::prelude::*;

use crate::spec::{Spec, TableDefinition};

fn find(spec: &Spec, name: &str) -> Option<usize> {
    spec.table_definitions.iter().position(|table| table.table_name == name)
}

/// Refuses an unknown parent, and a `parent_key` that can't hold the parent's key.
pub fn check_parent(table: &TableDefinition, spec: &Spec) -> Result<()> {
    let Some(name) = &table.parent_table else {
        return match table.parent_key.first() {
            Some(field) => Err(Error::fail("`parent_key` needs `parent_table`").about(field)),
            None => Ok(()),
        };
    };
    let Some(parent) = find(spec, name) else {
        let near = did_you_mean(name, spec.table_definitions.iter().map(|other| &other.table_name));
        return Err(Error::fail(format!("unknown parent table `{name}`{near}")).about(name));
    };
    let own = table.parent_key.len();
    let wanted = spec.table_definitions[parent].primary_key.len();
    if own > 0 && wanted > 0 && own != wanted {
        let problem = format!("`parent_key` has {own} fields, but the key of `{name}` has {wanted}");
        return Err(Error::fail(problem).about(&table.parent_key[0]));
    }
    Ok(())
}

/// The table, its parent and so on. One walk must pass each parent's row on its way to the child's.
pub fn of(table: usize, spec: &Spec) -> Result<Vec<usize>> {
    let tables = &spec.table_definitions;
    let mut lineage = vec![table];
    let mut child = table;
    while let Some(parent) = tables[child].parent_table.as_ref().and_then(|name| find(spec, name)) {
        let own = &tables[child].table_name;
        let name = &tables[parent].table_name;
        let problem = if lineage.contains(&parent) {
            format!("table `{name}` descends from itself")
        } else if !levels(&tables[child])?.starts_with(&levels(&tables[parent])?) {
            format!(
                "for a merge or `cascade`, the driver of `{own}` must lead through that of its parent `{name}`"
            )
        } else {
            lineage.push(parent);
            child = parent;
            continue;
        };
        return Err(tables[child]
            .place
            .mark(Error::fail(problem).about(&tables[child].table_driver_specification)));
    }
    Ok(lineage)
}

/// The driver up to its last segment that can match several times.
fn levels(table: &TableDefinition) -> Result<Vec<Segment>> {
    let mut segments = parse_path(&table.table_driver_specification)?.segments().to_vec();
    while segments.pop_if(|segment| segment.is_singular()).is_some() {}
    Ok(segments)
}
