//! All drivers as one tree, so that a record is walked once however many tables it feeds.
//!
//! Each field is taken at the deepest level that its path shares with its driver, once for all rows below.

use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;

use crate::computed::{Computed, ComputedPlanner};
use crate::coverage::Coverage;
use crate::driver::{self, Hop, Route};
use crate::field::PlannedField;
use crate::inferred::Inferred;
use crate::level::{Descent, Level};
use crate::lineage;
use crate::reach::{Reach, Rest, Way};
use crate::spec::{FieldDefinition, Spec, TableDefinition};
use crate::unchanged::Lookout;
use crate::watch::Watch;

pub struct Tree {
    pub root: Level,
    pub tables: Vec<PlannedTable>,
    pub coverage: Coverage,
    /// A record's rows are rejected all together or not at all.
    pub keeps_records_whole: bool,
}

pub struct PlannedTable {
    pub name: String,
    pub port: Port,
    /// If a rejection spreads: this table, its parent and so on.
    pub lineage: Vec<usize>,
    /// Whether a rejection spreads from it to other tables.
    pub has_children: bool,
    /// It gets a row also where its driver's last wildcard finds nothing.
    pub outer: bool,
    /// Those that have a path.
    pub fields: Vec<PlannedField>,
    pub computed: Option<Computed>,
    pub driver: Watch,
    /// If its merge has `unchanged`.
    pub lookout: Option<Lookout>,
}

impl Tree {
    pub fn new(spec: &Spec, keep: &[String], plan: &mut Plan) -> Result<Tree> {
        if spec.table_definitions.is_empty() {
            return Err(Error::option("spec", "no table is defined"));
        }
        let root = Level::new(plan);
        let keeps_records_whole = plan.is_merged();
        let mut tree = Tree { root, tables: Vec::new(), coverage: Coverage::default(), keeps_records_whole };
        for table in &spec.table_definitions {
            lineage::check_parent(table, spec).map_err(|error| table.place.mark(error))?;
            tree.add_table(table, &driver::of(table, spec)?, &[keep, &table.keep].concat(), plan)?;
        }
        for path in &spec.left_out {
            tree.coverage.add(&Vec::from_iter(parse_path(path)?.segments().iter().map(Hop::from)));
        }
        if keeps_records_whole {
            plan.keep_records_whole();
        }
        if keeps_records_whole || spec.cascade == Some(true) {
            for table in 0..tree.tables.len() {
                let lineage = lineage::of(table, spec)?;
                for &ancestor in &lineage[1..] {
                    tree.tables[ancestor].has_children = true;
                }
                tree.tables[table].lineage = lineage;
            }
            tree.root.sort(&Vec::from_iter(tree.tables.iter().map(|table| table.lineage.len())));
        }
        if let Some(text) = plan.unchanged().or(plan.placeholder()) {
            // This refuses a circle of parents, which a lookout would follow for ever.
            for table in 0..tree.tables.len() {
                lineage::of(table, spec)?;
            }
            for (planned, table) in tree.tables.iter_mut().zip(&spec.table_definitions) {
                planned.lookout = Some(Lookout::new(text, table, spec, &mut tree.root, plan)?);
            }
        }
        Ok(tree)
    }

    fn add_table(
        &mut self,
        table: &TableDefinition,
        driver: &[Hop],
        keep: &[String],
        plan: &mut Plan,
    ) -> Result<()> {
        let name = &table.table_name;
        let each = &table.table_driver_specification;
        if table.field_definitions.is_empty() && keep.is_empty() {
            return Err(table.place.mark(Error::fail(format!("table `{name}` has no fields")).about(name)));
        }
        let Descent { level, used, .. } = self.root.descend(driver, each, plan);
        let end = level.extractor.add(Path::new(driver::segments(&driver[used..]), Ending::Value));
        level.tables.push((self.tables.len(), end));

        let mut columns = Columns::new();
        for column in keep {
            // An unknown one is refused here, where the error points at the job and not at the table's definition.
            plan.field(column)?;
            columns = columns.pass(column, column);
        }
        let mut fields = Vec::new();
        let mut planner = ComputedPlanner::new(table, plan);
        for field in &table.field_definitions {
            if let Some(text) = &field.field_expression {
                let conversion =
                    planner.add_computed(field, text).map_err(|error| field.place.mark(error))?;
                columns = columns.with(&field.field_name, conversion);
                continue;
            }
            let (planned, conversion) =
                self.add_field(field, driver, each, plan).map_err(|error| field.place.mark(error))?;
            planner.add_found(field, &conversion);
            columns = columns.with(&field.field_name, conversion);
            if planned.is_record_number() {
                columns = columns.record_column(&field.field_name);
            }
            fields.push(planned);
        }
        if plan.unchanged().is_some() && table.parent_table.is_none() {
            columns = columns.with(Plan::UNCHANGED_COLUMN, Type::Json);
        }
        let columns = columns.key(&table.primary_key, table.parent_table.as_deref());
        let port = plan.port(name, columns.parent_key(&table.parent_key));
        let driver = Watch::new(format!("table `{name}`: the driver `{each}` matched nothing"));
        for field in &mut fields {
            field.watch.label.insert_str(0, &format!("table `{name}`: "));
        }
        self.tables.push(PlannedTable {
            port: port.map_err(|error| table.place.mark(error))?,
            name: name.clone(),
            lineage: Vec::new(),
            has_children: false,
            outer: table.outer,
            fields,
            computed: planner.finish(),
            driver,
            lookout: None,
        });
        Ok(())
    }

    fn add_field(
        &mut self,
        field: &FieldDefinition,
        driver: &[Hop],
        each: &str,
        plan: &mut Plan,
    ) -> Result<(PlannedField, Conversion)> {
        let name = &field.field_name;
        let text = Vec::from_iter(field.paths().iter().map(|path| path.trim())).join("`, `");
        let watch = Watch::new(format!("the field `{name}` (`{text}`) matched nothing"));
        let inferred = Inferred::of(field, each);
        let mut planned = PlannedField {
            source: None,
            reaches: Vec::new(),
            required: field.required,
            is_checked: field.required || inferred.is_some(),
            inferred,
            watch,
            from_driver: None,
        };
        if text == "record()" {
            plan.number_records();
            let conversion =
                Conversion::declared(field.field_type.or(Some(Type::Integer.into())), None, None)?;
            return Ok((planned, conversion));
        }
        if field.paths().is_empty() {
            return Err(
                Error::fail(format!("the field `{name}` has neither a path nor an expression")).about(name)
            );
        }
        for path in field.paths() {
            planned.reaches.push(self.add_route(Route::parse(path, driver)?, driver, plan)?);
        }
        // One plain path is the usual case, which the walk takes without a look at `reaches`.
        if let [Reach { depth, way: Way::Plain(slot) }] = planned.reaches[..]
            && let [path] = field.paths()
        {
            planned.source = Some((depth, slot));
            planned.reaches.clear();
            // A path that leaves the driver's way early may have been meant to start at the driver's match.
            if let Ok(plain) = Path::parse(path)
                && Route::parse(path, driver)?.shared < driver.len()
            {
                let relative =
                    text.strip_prefix('$').map_or_else(|| format!("@.{text}"), |rest| format!("@{rest}"));
                planned.from_driver =
                    Some((plain.segments().to_vec(), Watch::new(format!("; did you mean `{relative}`?"))));
            }
        }
        Ok((planned, field.conversion(field.field_type)?))
    }

    /// Has the right level find the path's value, and notes what the path covers.
    fn add_route(
        &mut self,
        Route { shared, climbs, path, after_position }: Route,
        driver: &[Hop],
        plan: &Plan,
    ) -> Result<Reach> {
        let Descent { level, depth, used } = self.root.descend(&driver[..shared], "", plan);
        let from_level =
            Path::new([&driver::segments(&driver[used..shared]), path.segments()].concat(), path.ending());
        // A path that ends in `~` or `.length()` takes no value, so it covers none.
        let mut cover = |start: &[Hop], parts: &[&[Segment]]| {
            if after_position.as_ref().unwrap_or(&path).ending() == Ending::Value {
                self.coverage
                    .add(&Vec::from_iter(start.iter().cloned().chain(parts.concat().iter().map(Hop::from))));
            }
        };
        let way = if let Some(rest) = &after_position {
            cover(&driver[..shared], &[path.segments(), &[Segment::wildcard()], rest.segments()]);
            level.parallels.push(level.extractor.add(from_level));
            let driver = driver.iter().filter(|hop| !hop.segment.is_singular()).count();
            Way::Parallel {
                container: level.parallels.len() - 1,
                driver,
                rest: Rest::new(rest.clone(), plan),
            }
        } else if climbs > 0 {
            // After a `..`, the parent of the match may lie at any depth.
            cover(&driver[..shared - 1], &[path.segments()]);
            cover(&driver[..shared - 1], &[parse_path("$..*")?.segments(), path.segments()]);
            Way::Above { climbs, rest: Rest::new(from_level, plan) }
        } else if from_level.segments().is_empty()
            && path.ending() == Ending::Key
            && driver[..shared].last().is_some_and(|hop| hop.is_lenient)
        {
            Way::Position
        } else {
            cover(&driver[..shared], &[path.segments()]);
            Way::Plain(level.extractor.add(from_level))
        };
        Ok(Reach { depth, way })
    }

    /// One for each driver that has matched nothing, and for each such field of the other tables.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for table in &self.tables {
            if !table.driver.is_seen() {
                warnings.push(table.driver.label.clone());
                continue;
            }
            for field in table.fields.iter().filter(|field| !field.watch.is_seen()) {
                let advice = match &field.from_driver {
                    Some((_, fix)) if fix.is_seen() => fix.label.as_str(),
                    _ => "",
                };
                warnings.push(format!("{}{advice}", field.watch.label));
            }
        }
        warnings
    }
}
