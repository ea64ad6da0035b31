//! Whether a table that exists is a load's to change.
//!
//! A load changes only tables that are its own or that its job names. Unasked, it replaces only what it can rebuild.

use super::super::target::Target;
use super::{Existing, Prepared};
use crate::load::IfExists;
use crate::load::database::SqlSession;
use crate::load::ledger::{Filling, ListedTable};
use crate::{Error, Result};

/// Gives notes on what the load will drop, if it may go on.
pub fn check(table: &Prepared, existing: &Existing, session: &SqlSession) -> Result<Vec<String>> {
    let target = table.target;
    let owner = existing.listed.as_ref().filter(|listed| belongs_to_another(target, listed, session));
    if let Some(revision) = &target.revision
        && revision.fresh.contains(&target.port)
        && (owner.is_some() || existing.listed.is_none())
    {
        // It wasn't there when its name was chosen.
        return Err(revision.outdate());
    }
    match (target.if_exists, owner) {
        (IfExists::Replace, _) => {
            let mut losses = losses(existing, &table.names(), &target.key, target, session);
            losses.splice(..0, owner.map(|owner| format!("rows of {}", owner.owner())));
            allow_replacing(&existing.name, losses, target)
        }
        (IfExists::Append | IfExists::Merge, Some(owner)) => Err(Error::run(format!(
            "the table belongs to {}, and not to `{}`\n  {}",
            owner.owner(),
            target.data_set,
            advice_on_name(target, owner)
        ))),
        (IfExists::Append | IfExists::Merge, None)
            if target.revision.is_some() && existing.listed.is_none() =>
        {
            // `tabulate` names a child after the data, so the name alone doesn't make the table its own.
            if target.is_named_by_data() && !target.is_adopted() {
                return Err(Error::run(
                    "the table is not the one that jsonmill has made\n  rename it, or give this one another name with --hen",
                ));
            }
            Ok(Vec::new())
        }
        _ => Ok(Vec::new()),
    }
}

fn belongs_to_another(target: &Target, listed: &ListedTable, session: &SqlSession) -> bool {
    let is_same_data_set = session.is_same_name(&listed.data_set, &target.data_set);
    if let Some(revision) = &target.revision {
        return match &listed.defined {
            Some(defined) => !session.is_same_name(&defined.under, &revision.name),
            // A job has made it.
            None => !is_same_data_set || (target.is_named_by_data() && listed.link.is_none()),
        };
    }
    match (&target.link, &listed.link) {
        _ if is_same_data_set => false,
        // The rows of one parent would be taken for those of another.
        (Some(own), Some(theirs)) => !session.is_same_name(&own.parent, &theirs.parent),
        (Some(_), None) => listed.filling == Filling::Merged,
        // A job that names a child table may add to it.
        (None, Some(_)) => target.if_exists == IfExists::Replace,
        (None, None) => false,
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
    existing: &Existing,
    written: &[&str],
    key: &[String],
    target: &Target,
    session: &SqlSession,
) -> Vec<String> {
    let mut losses = Vec::new();
    if let Some(listed) = existing.listed.as_ref().filter(|listed| listed.filling != Filling::Replaced) {
        let loads = if listed.filling == Filling::Merged { "merges" } else { "appends" };
        losses.push(format!("the rows that {loads} have gathered for {}", listed.owner()));
    }

    let made = existing.listed.as_ref().filter(|listed| listed.is_made);
    let own_columns = match made {
        Some(listed) => {
            let made_here = listed.columns.iter().filter(|column| column.type_name.is_some());
            Vec::from_iter(made_here.map(|column| column.name.as_str()))
        }
        None => written.to_vec(),
    };
    let own_columns =
        std::collections::HashSet::<String>::from_iter(own_columns.iter().map(|name| session.folded(name)));
    for name in &existing.stored.all_names {
        if !own_columns.contains(&session.folded(name)) {
            losses.push(format!("the column `{name}`"));
        }
    }

    let facts = &existing.facts;
    let folded = |names: &[String]| Vec::from_iter(names.iter().map(|name| session.folded(name)));
    if !facts.key.is_empty() && folded(&facts.key) != folded(made.map_or(key, |listed| &listed.key)) {
        losses.push(format!("its primary key ({})", facts.key.join(", ")));
    }
    let parent = made.map_or(target.link.as_ref().map(|link| link.parent.as_str()), ListedTable::parent);
    for referred in &facts.referred {
        if !parent.is_some_and(|parent| session.is_same_name(parent, referred)) {
            losses.push(format!("its foreign key to `{referred}`"));
        }
    }
    let born_with = made.map_or(&[][..], |listed| &listed.born_with);
    losses.extend(facts.additions.iter().filter(|addition| !born_with.contains(addition)).cloned());
    losses
}

/// Gives the note on what is dropped, or refuses if nobody has asked for that.
pub fn allow_replacing(table: &str, losses: Vec<String>, target: &Target) -> Result<Vec<String>> {
    const LISTED: usize = 20;
    if losses.is_empty() {
        return Ok(Vec::new());
    }
    let mut lost = losses[..losses.len().min(LISTED)].join(", ");
    if losses.len() > LISTED {
        lost += &format!(" and {} more", losses.len() - LISTED);
    }
    if target.is_asked_to_replace {
        return Ok(vec![format!("replacing `{table}` dropped {lost}")]);
    }
    let advice = if target.revision.is_some() {
        "to drop that, add --replace; to keep the table and bring it up to date, add --merge"
    } else {
        "to drop that, set `if_exists = \"replace\"`; `truncate`, `append` and `merge` keep the table"
    };
    Err(Error::run(format!("replacing `{table}` would drop {lost}\n  {advice}")))
}
