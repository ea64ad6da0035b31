//! Whether a table that exists is a load's to change.
//!
//! A load changes only tables that are its own or that its job names. Unasked, it replaces only what it can rebuild.

use std::collections::HashSet;

use super::existing::ExistingTable;
use crate::job::load_options::IfExists;
use crate::load::database::TableSession;
use crate::load::ledger::{Filling, ListedTable};
use crate::load::prepared::PreparedTable;
use crate::load::target::Target;
use crate::{Error, Result};

/// A message names no more losses than this.
const MOST_LOSSES: usize = 20;

/// Gives a note on what the load will drop, if it may go on.
pub fn check(
    table: &PreparedTable,
    existing: &ExistingTable,
    session: &TableSession,
) -> Result<Option<String>> {
    let target = table.target;
    let other_owner = existing.listed.as_ref().filter(|listed| belongs_to_another(target, listed, session));
    if let Some(revision) = &target.revision
        && revision.fresh.contains(&target.port)
        && (other_owner.is_some() || existing.listed.is_none())
    {
        // It wasn't there when its name was chosen.
        return Err(revision.outdate());
    }
    match target.if_exists {
        IfExists::Replace => {
            let mut lost = Vec::from_iter(other_owner.map(|owner| format!("rows of {}", owner.owner())));
            lost.extend(losses(existing, &table.rows.names(), &target.key, target, session));
            return allow_replacing(&existing.name, &lost, target);
        }
        // The job has asked for its rows to go, and all else stays.
        IfExists::Truncate => return Ok(None),
        IfExists::Append | IfExists::Merge => {}
    }
    if let Some(owner) = other_owner {
        return Err(Error::run(format!(
            "the table belongs to {}, and not to `{}`\n  {}",
            owner.owner(),
            target.data_set,
            advice_on_name(target, owner)
        )));
    }
    // `tabulate` names a child after the data, so the name alone doesn't make the table its own.
    if existing.listed.is_none() && target.is_named_by_data() && !target.is_adopted() {
        return Err(Error::run(
            "the table is not the one that jsonmill has made\n  rename it, or give this one another name with --hen",
        ));
    }
    Ok(None)
}

fn belongs_to_another(target: &Target, listed: &ListedTable, session: &TableSession) -> bool {
    let is_same_data_set = session.is_same_name(&listed.data_set, &target.data_set);
    if let Some(revision) = &target.revision {
        return match &listed.defined {
            Some(defined) => !session.is_same_name(&defined.under, &revision.name),
            // A job has made it.
            None => !is_same_data_set || (target.is_named_by_data() && listed.link.is_none()),
        };
    }
    if is_same_data_set {
        return false;
    }
    let Some(link) = &target.link else {
        // A job that names a child table may add to it.
        return listed.link.is_some() && target.if_exists == IfExists::Replace;
    };
    match listed.parent() {
        // The rows of one parent would be taken for those of another.
        Some(parent) => !session.is_same_name(&link.parent, parent),
        None => listed.filling == Filling::Merged,
    }
}

fn advice_on_name(target: &Target, owner: &ListedTable) -> String {
    let rename = match &target.revision {
        None => "give this one another name, in its step or with `table`",
        Some(_) if target.is_named_by_data() => "give this one another name with --hen",
        Some(revision) if revision.retypes => "give this one another name in the .hen file",
        Some(_) => "give the records another name with --name",
    };
    format!("{rename}, or drop the other with `jsonmill tables drop DATABASE {}`", owner.data_set)
}

/// What dropping a table would lose that the load can't rebuild. Of a table that the ledger doesn't list as
/// jsonmill's, these columns and this key count as ours.
pub fn losses(
    existing: &ExistingTable,
    written: &[&str],
    key: &[String],
    target: &Target,
    session: &TableSession,
) -> Vec<String> {
    let mut losses = Vec::new();
    if let Some(listed) = &existing.listed
        && listed.filling != Filling::Replaced
    {
        let loads = if listed.filling == Filling::Merged { "merges" } else { "appends" };
        losses.push(format!("the rows that {loads} have gathered for {}", listed.owner()));
    }

    // In SQL, a table that the ledger lacks may be one of ours from before there was a ledger.
    if existing.listed.is_none() && matches!(session, TableSession::Lake(_)) {
        losses.push("the rows that another program has written".to_owned());
    }

    let made = existing.listed.as_ref().filter(|listed| listed.is_made);
    let own_columns = match made {
        Some(listed) => {
            let made_here = listed.columns.iter().filter(|column| column.type_name.is_some());
            Vec::from_iter(made_here.map(|column| column.name.as_str()))
        }
        None => written.to_vec(),
    };
    let own_columns: HashSet<String> = own_columns.iter().map(|name| session.folded(name)).collect();
    for name in &existing.stored.all_names {
        if !own_columns.contains(&session.folded(name)) {
            losses.push(format!("the column `{name}`"));
        }
    }

    let facts = &existing.facts;
    let folded = |names: &[String]| Vec::from_iter(names.iter().map(|name| session.folded(name)));
    let own_key = made.map_or(key, |listed| &listed.key);
    if !facts.key.is_empty() && folded(&facts.key) != folded(own_key) {
        losses.push(format!("its primary key ({})", facts.key.join(", ")));
    }
    let own_link = made.map_or(&target.link, |listed| &listed.link);
    for referred in &facts.referred {
        if !own_link.as_ref().is_some_and(|link| session.is_same_name(&link.parent, referred)) {
            losses.push(format!("its foreign key to `{referred}`"));
        }
    }
    let born_with = made.map_or(&[][..], |listed| &listed.born_with);
    losses.extend(facts.additions.iter().filter(|addition| !born_with.contains(addition)).cloned());
    losses
}

/// Gives the note on what is dropped, or refuses if nobody has asked for that.
pub fn allow_replacing(table: &str, losses: &[String], target: &Target) -> Result<Option<String>> {
    if losses.is_empty() {
        return Ok(None);
    }
    let mut lost = losses[..losses.len().min(MOST_LOSSES)].join(", ");
    if losses.len() > MOST_LOSSES {
        lost += &format!(" and {} more", losses.len() - MOST_LOSSES);
    }
    if target.is_asked_to_replace {
        return Ok(Some(format!("replacing `{table}` dropped {lost}")));
    }
    let advice = if target.revision.is_some() {
        "to drop that, add --replace; to keep the table and bring it up to date, add --merge"
    } else {
        "to drop that, set `if_exists = \"replace\"`; `truncate`, `append` and `merge` keep the table"
    };
    Err(Error::run(format!("replacing `{table}` would drop {lost}\n  {advice}")))
}
