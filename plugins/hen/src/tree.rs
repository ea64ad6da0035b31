//! All drivers as one tree, so that a record is walked once however many tables it feeds.
//!
//! A level is the record, or the match of a segment that can match several times. Each field is
//! taken at the deepest level that its path shares with its driver, once for all rows below.

use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Extractor, Slot, did_you_mean};

use crate::spec::{self, Spec};

pub struct Tree {
    pub root: Level,
    pub tables: Vec<Table>,
}

pub struct Level {
    pub extractor: Extractor,
    /// The tables whose driver ends here, each with the names and indexes that end it.
    pub tables: Vec<(usize, Slot)>,
    pub branches: Vec<Branch>,
}

pub struct Branch {
    /// Names and indexes, then the one segment that may match several times.
    segments: Vec<Segment>,
    /// Where the names and indexes lead.
    pub container: Slot,
    pub level: Level,
}

pub struct Table {
    pub port: Port,
    pub outer: bool,
    pub fields: Vec<Field>,
    pub driver: Watch,
}

pub struct Field {
    /// The depth of its level, and its path from there. `None` is the record's number.
    pub source: Option<(usize, Slot)>,
    pub required: bool,
    pub watch: Watch,
    /// A `$` path as if it started at `@`, to tell whether that was meant.
    pub from_driver: Option<(Vec<Segment>, Watch)>,
}

/// Notes across all threads whether a path ever matched.
pub struct Watch {
    seen: AtomicBool,
    pub label: String,
}

impl Watch {
    fn new(label: String) -> Watch {
        Watch { seen: AtomicBool::new(false), label }
    }

    #[inline]
    pub fn is_seen(&self) -> bool {
        self.seen.load(Ordering::Relaxed)
    }

    /// Reads first, so that threads don't fight over the cache line.
    #[inline]
    pub fn see(&self) {
        if !self.is_seen() {
            self.seen.store(true, Ordering::Relaxed);
        }
    }
}

impl Branch {
    #[inline]
    pub fn last(&self) -> &[Segment] {
        &self.segments[self.segments.len() - 1..]
    }
}

impl Level {
    fn new(plan: &Plan) -> Level {
        Level { extractor: Extractor::new(plan), tables: Vec::new(), branches: Vec::new() }
    }

    /// The level that `segments` pass last, its depth, and how many of them lead there.
    fn descend(&mut self, segments: &[Segment], plan: &Plan) -> (&mut Level, usize, usize) {
        let Some(last) = segments.iter().position(|segment| !segment.is_singular()) else {
            return (self, 0, 0);
        };
        let (hop, rest) = segments.split_at(last + 1);
        let index = self.branches.iter().position(|branch| branch.segments == hop).unwrap_or_else(|| {
            let container = self.extractor.add(Path::new(hop[..last].to_vec(), Ending::Value));
            self.branches.push(Branch { segments: hop.to_vec(), container, level: Level::new(plan) });
            self.branches.len() - 1
        });
        let (level, depth, used) = self.branches[index].level.descend(rest, plan);
        (level, depth + 1, used + hop.len())
    }
}

impl Tree {
    pub fn new(spec: &Spec, keep: &[String], plan: &mut Plan) -> Result<Tree> {
        if spec.table_definitions.is_empty() {
            return Err(Error::option("spec", "no table is defined"));
        }
        let mut tree = Tree { root: Level::new(plan), tables: Vec::new() };
        for table in &spec.table_definitions {
            let names = || spec.table_definitions.iter().map(|other| &other.table_name);
            if let Some(parent) =
                table.parent_table.as_ref().filter(|parent| !names().any(|name| name == *parent))
            {
                let error =
                    Error::fail(format!("unknown parent table `{parent}`{}", did_you_mean(parent, names())));
                return Err(table.place.mark(error.about(parent)));
            }
            tree.add_table(table, keep, plan)?;
        }
        Ok(tree)
    }

    fn add_table(&mut self, table: &spec::Table, keep: &[String], plan: &mut Plan) -> Result<()> {
        let (name, each) = (&table.table_name, &table.table_driver_specification);
        let driver = parse_path(each).map_err(|error| table.place.mark(error))?;
        if driver.ending() != Ending::Value {
            return Err(table
                .place
                .mark(Error::fail("a driver can't end in `~` or `.length()`").about(each)));
        } else if table.field_definitions.is_empty() && keep.is_empty() {
            return Err(table.place.mark(Error::fail(format!("table `{name}` has no fields")).about(name)));
        }
        let (level, _, used) = self.root.descend(driver.segments(), plan);
        let end = level.extractor.add(Path::new(driver.segments()[used..].to_vec(), Ending::Value));
        level.tables.push((self.tables.len(), end));

        keep.iter().try_for_each(|column| plan.field(column).map(drop))?;
        let mut columns = keep.iter().fold(Columns::new(), |columns, column| columns.pass(column, column));
        let mut fields = Vec::new();
        for field in &table.field_definitions {
            let (planned, conversion) =
                self.add_field(field, driver.segments(), plan).map_err(|error| field.place.mark(error))?;
            columns = columns.with(&field.field_name, conversion);
            fields.push(planned);
        }
        let port = plan.port(name, columns.key(&table.primary_key, table.parent_table.as_deref()));
        let driver = Watch::new(format!("table `{name}`: the driver `{each}` matched nothing"));
        fields.iter_mut().for_each(|field| field.watch.label.insert_str(0, &format!("table `{name}`: ")));
        self.tables.push(Table {
            port: port.map_err(|error| table.place.mark(error))?,
            outer: table.outer,
            fields,
            driver,
        });
        Ok(())
    }

    fn add_field(
        &mut self,
        field: &spec::Field,
        driver: &[Segment],
        plan: &mut Plan,
    ) -> Result<(Field, Conversion)> {
        let text = field.field_specification_string.trim();
        let watch = Watch::new(format!("the field `{}` (`{text}`) matched nothing", field.field_name));
        let mut planned = Field { source: None, required: field.required, watch, from_driver: None };
        if text == "record()" {
            plan.number_records();
            return Ok((planned, field.field_type.unwrap_or(Type::Integer).into()));
        }
        let path = parse_path(&field.field_specification_string)?;
        let segments = [if path.is_relative() { driver } else { &[] }, path.segments()].concat();
        let binds = |(own, driver): &(&Segment, &Segment)| {
            own == driver || (own.is_wildcard() && driver.narrows_wildcard())
        };
        let shared = segments.iter().zip(driver).take_while(binds).count();
        let (level, depth, used) = self.root.descend(&driver[..shared], plan);
        planned.source =
            Some((depth, level.extractor.add(Path::new(segments[used..].to_vec(), path.ending()))));
        if shared < driver.len() {
            let relative =
                text.strip_prefix('$').map_or_else(|| format!("@.{text}"), |rest| format!("@{rest}"));
            planned.from_driver =
                Some((path.segments().to_vec(), Watch::new(format!("; did you mean `{relative}`?"))));
        }
        Ok((planned, Conversion::new(field.field_type, field.field_format.as_deref())?))
    }

    pub fn warnings(&self) -> Vec<String> {
        let field = |field: &Field| {
            let fix = field.from_driver.iter().map(|(_, fix)| fix).find(|fix| fix.is_seen());
            format!("{}{}", field.watch.label, fix.map_or("", |fix| &fix.label))
        };
        let table = |table: &Table| match table.driver.is_seen() {
            true => table.fields.iter().filter(|field| !field.watch.is_seen()).map(field).collect(),
            false => vec![table.driver.label.clone()],
        };
        self.tables.iter().flat_map(table).collect()
    }
}
