//! Names for tables and columns that collide neither with each other nor with what the destination has.

use std::collections::HashSet;

use super::Wishes;
use crate::Result;

/// The tables that the destination has already.
pub trait Neighbours {
    /// Whether a table that inference wants to make may have this name.
    fn judge(&self, name: &str, marks: &Marks) -> Result<Verdict>;
}

/// The columns by which a table that an earlier release has made for the same data can be known.
pub struct Marks<'a> {
    /// Those that name its parent's row.
    pub parent_key: &'a [String],
    /// Those that only inference makes up, such as `lines_index`.
    pub positions: &'a [String],
}

pub enum Verdict {
    Free,
    /// An earlier run has made it for these records.
    Own,
    /// No ledger lists it, but it has the parent key. It is certain if it has the positions too.
    Adopted {
        is_certain: bool,
    },
    /// By whom, in words.
    Taken(String),
}

/// Names that differ by more than case, as SQLite, Excel and some file systems need.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn besides<T: AsRef<str>>(taken: impl IntoIterator<Item = T>) -> Names {
        Names(taken.into_iter().map(|name| name.as_ref().to_lowercase()).collect())
    }

    /// The name itself, or else with the first free number from 2. `fit` cuts a name to a number of bytes.
    fn claim_fitted(&mut self, wanted: &str, most: usize, fit: fn(&str, usize) -> &str) -> String {
        let suffixes = std::iter::once(String::new()).chain((2..).map(|number| format!("_{number}")));
        let mut candidates = suffixes.map(|suffix| fit(wanted, most - suffix.len()).to_owned() + &suffix);
        candidates.find(|name| self.0.insert(name.to_lowercase())).unwrap_or_default()
    }

    pub fn claim_column(&mut self, wanted: &str) -> String {
        const LONGEST: usize = 1000;
        self.claim_fitted(wanted, LONGEST, head)
    }
}

fn head(name: &str, most: usize) -> &str {
    &name[..name.floor_char_boundary(most)]
}

/// The names of tables with the same ancestors differ only at their end. It starts at a whole word if it can.
fn tail(name: &str, most: usize) -> &str {
    if name.len() <= most {
        return name;
    }
    let start = name.ceil_char_boundary(name.len() - most);
    let rest = &name[start..];
    match rest.split_once('_') {
        Some((_, words)) if !name[..start].ends_with('_') && !words.is_empty() => words,
        _ => rest,
    }
}

fn safe(wanted: &str) -> String {
    let safe = wanted.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    match safe.trim_matches('_') {
        "" => "items".to_owned(),
        reserved if reserved.to_lowercase().starts_with("sqlite") => format!("_{reserved}"),
        safe => safe.to_owned(),
    }
}

/// How the new tables have come by their names.
#[derive(Default)]
pub struct Naming {
    /// The records' table, if it has the name that the user has asked for.
    pub given: Option<String>,
    pub fresh: Vec<String>,
    pub adopted: Vec<String>,
    /// One of those is certain to be jsonmill's, and so its records' table is too.
    pub has_certain_adoption: bool,
    pub notes: Vec<String>,
}

pub struct TableNames<'a> {
    wishes: &'a Wishes,
    neighbours: Option<&'a dyn Neighbours>,
    names: Names,
    pub naming: Naming,
}

impl<'a> TableNames<'a> {
    pub fn new(wishes: &'a Wishes, neighbours: Option<&'a dyn Neighbours>) -> Self {
        let old = wishes.old.iter().flat_map(|old| &old.tables).map(|table| table.name.as_str());
        // A port can't be named `rejected`, nor a sheet `history`.
        let names = Names::besides(old.chain(["rejected", "history"]));
        TableNames { wishes, neighbours, names, naming: Naming::default() }
    }

    /// For the records' own table, which keeps its name whatever the destination has.
    pub fn claim_given(&mut self) -> String {
        let name = self.claim_as_given(&self.wishes.name);
        self.naming.given = Some(name.clone());
        name
    }

    /// For another table that keeps its name so.
    pub fn claim_as_given(&mut self, wanted: &str) -> String {
        self.names.claim_fitted(&safe(wanted), self.wishes.name_length, head)
    }

    /// For a table that is named after the data. `positions` gives its made-up columns for a name.
    pub fn claim(
        &mut self,
        wanted: &str,
        driver: &str,
        parent_key: &[String],
        positions: impl Fn(&str) -> Vec<String>,
    ) -> Result<String> {
        let wanted = safe(wanted);
        let former =
            self.wishes.former.as_ref().and_then(|former| Some(&former.tables[former.find(driver)?].name));
        // A table that has had to take another name keeps it, also once the first one is free.
        let mut former =
            former.filter(|name| name.strip_prefix(&wanted).is_some_and(is_number_suffix)).cloned();
        let mut avoided = None;
        loop {
            let name = match former.take() {
                Some(name) if self.names.0.insert(name.to_lowercase()) => name,
                _ => self.names.claim_fitted(&wanted, self.wishes.name_length, tail),
            };
            let Some(neighbours) = self.neighbours else { return Ok(name) };
            match neighbours.judge(&name, &Marks { parent_key, positions: &positions(&name) })? {
                Verdict::Taken(owner) => {
                    avoided.get_or_insert(format!("`{name}` {owner}"));
                    continue;
                }
                Verdict::Free => self.naming.fresh.push(name.clone()),
                Verdict::Own => {}
                Verdict::Adopted { is_certain } => {
                    let note = format!(
                        "the table `{name}` has the columns that link it to these records, so it is taken for theirs"
                    );
                    self.naming.notes.push(note);
                    self.naming.adopted.push(name.clone());
                    self.naming.has_certain_adoption |= is_certain;
                }
            }
            self.naming
                .notes
                .extend(avoided.map(|why| format!("the table {why}, so the new one is `{name}`")));
            return Ok(name);
        }
    }
}

fn is_number_suffix(suffix: &str) -> bool {
    suffix.strip_prefix('_').is_some_and(|number| number.parse::<u32>().is_ok())
}

#[test]
fn a_long_name_loses_whole_words_from_its_front() {
    assert_eq!(tail("order_lines_tax_parts", 21), "order_lines_tax_parts");
    assert_eq!(tail("order_lines_tax_parts", 15), "lines_tax_parts");
    assert_eq!(tail("order_lines_tax_parts", 14), "tax_parts");
    assert_eq!(tail("äöüäöü", 5), "öü");
}
