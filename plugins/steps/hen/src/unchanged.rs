//! A merge's `unchanged`: the text by which a record says that a stored value stays.
//!
//! The text may stand for a whole object or array, so each step on the way to a field or a child table is looked at.

use jsonmill_sdk::Slot;
use jsonmill_sdk::json::text::quote;
use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;
use serde_json::json;

use crate::computed::Computed;
use crate::driver::{self, Hop, Route};
use crate::frame::Frame;
use crate::level::{Descent, Level};
use crate::spec::{Spec, TableDefinition};

/// The places where the text would leave something unchanged, each as the depth of a level and a path from there.
#[derive(Clone, Default)]
struct PlaceholderSites(Vec<(usize, Slot)>);

impl PlaceholderSites {
    /// Adds each step of the way that goes on from some hops with some segments, as far as it leads to one value.
    fn add(&mut self, root: &mut Level, hops: &[Hop], rest: &[Segment], plan: &Plan) {
        let Descent { level, depth, used } = root.descend(hops, "", plan);
        let way = [&driver::segments(&hops[used..]), rest].concat();
        for length in 1..=way.iter().take_while(|segment| segment.is_singular()).count() {
            self.0.push((depth, level.extractor.add(Path::new(way[..length].to_vec(), Ending::Value))));
        }
    }

    /// Whether the text stands at any of them.
    fn have(&self, text: &str, frame: &Frame) -> bool {
        self.0.iter().any(|&(depth, slot)| {
            let found = frame.at_depth(depth).and_then(|frame| frame.found.get(slot).document()?.in_memory());
            found.and_then(Node::as_str).is_some_and(|own| own == text)
        })
    }
}

/// Where one table looks for the text.
pub struct Lookout {
    text: String,
    /// The text as JSON, if other steps stand before the merge. They know nothing of the column that names what is
    /// unchanged, so each such field gets the text itself.
    passed_on: Option<String>,
    /// The table has that column after its fields.
    pub has_names: bool,
    fields: Vec<(String, PlaceholderSites)>,
    children: Vec<(String, PlaceholderSites)>,
    /// On the way from the record to this table's rows. The text there leaves the stored ones.
    branch: PlaceholderSites,
}

/// What one row leaves unchanged.
pub struct UnchangedParts {
    /// By field.
    pub fields: Vec<bool>,
    /// For [`Plan::UNCHANGED_COLUMN`], if it leaves anything.
    pub names: Option<String>,
}

fn parent<'s>(table: &TableDefinition, spec: &'s Spec) -> Option<&'s TableDefinition> {
    spec.table_definitions.iter().find(|other| Some(&other.table_name) == table.parent_table.as_ref())
}

fn way_from_parent(
    child: &TableDefinition,
    spec: &Spec,
    root: &mut Level,
    plan: &Plan,
) -> Result<PlaceholderSites> {
    let mut places = PlaceholderSites::default();
    let Some(parent) = parent(child, spec) else { return Ok(places) };
    let own = driver::of(child, spec)?;
    let above = driver::of(parent, spec)?;
    let shared = own.iter().zip(&above).take_while(|(own, above)| own == above).count();
    places.add(root, &own[..shared], &driver::segments(&own[shared..]), plan);
    Ok(places)
}

impl Lookout {
    /// The tables' lineage must have been checked.
    pub fn new(
        text: &str,
        table: &TableDefinition,
        spec: &Spec,
        root: &mut Level,
        plan: &Plan,
    ) -> Result<Lookout> {
        let hops = driver::of(table, spec)?;
        let mut fields = Vec::new();
        for field in &table.field_definitions {
            let name = &field.field_name;
            let mut places = PlaceholderSites::default();
            // In a key, the text is a value like any other.
            if !table.primary_key.contains(name) && !table.parent_key.contains(name) {
                for route in field.paths().iter().filter_map(|path| Route::parse(path, &hops).ok()) {
                    if route.climbs == 0 {
                        places.add(root, &hops[..route.shared], route.path.segments(), plan);
                    }
                }
            }
            fields.push((name.clone(), places));
        }

        let mut children = Vec::new();
        for child in &spec.table_definitions {
            if child.parent_table.as_ref() == Some(&table.table_name) {
                children.push((child.table_name.clone(), way_from_parent(child, spec, root, plan)?));
            }
        }
        // The ancestor directly below the root table, or this table itself if it is that.
        let mut top = table;
        while let Some(above) = parent(top, spec).filter(|above| above.parent_table.is_some()) {
            top = above;
        }
        let branch = way_from_parent(top, spec, root, plan)?;
        let is_merged_directly = plan.unchanged().is_some();
        Ok(Lookout {
            text: text.to_owned(),
            passed_on: if is_merged_directly { None } else { Some(quote(text)) },
            has_names: is_merged_directly && table.parent_table.is_none(),
            fields,
            children,
            branch,
        })
    }

    /// What an unchanged field holds.
    pub fn stand_in(&self) -> Value<'_> {
        self.passed_on.as_deref().map_or(Value::Null, |json| Value::Json(JsonText::trusted(json)))
    }

    /// Whether this row of a child table stands only for the stored ones, and so is not written.
    pub fn is_placeholder(&self, frame: &Frame) -> bool {
        self.branch.have(&self.text, frame)
    }

    /// The error rejects the row.
    pub fn look(&self, frame: &Frame, computed: Option<&Computed>) -> Result<UnchangedParts> {
        let mut fields = Vec::from_iter(self.fields.iter().map(|(_, places)| places.have(&self.text, frame)));
        if let Some(computed) = computed {
            computed.spread_unchanged(&mut fields)?;
        }
        if self.passed_on.is_some() {
            return Ok(UnchangedParts { fields, names: None });
        }
        let mut columns = Vec::new();
        for ((name, _), &is_unchanged) in self.fields.iter().zip(&fields) {
            if is_unchanged {
                columns.push(name);
            }
        }
        let unchanged = self.children.iter().filter(|(_, places)| places.have(&self.text, frame));
        let tables = Vec::from_iter(unchanged.map(|(name, _)| name));
        let names = match columns.first().or(tables.first()) {
            None => None,
            Some(_) if self.has_names => Some(json!({ "columns": columns, "tables": tables }).to_string()),
            Some(name) => {
                let problem = format!(
                    "`{name}` can't stay unchanged, since a record replaces the rows of its children"
                );
                return Err(Error::reject(Code::BAD_VALUE, problem));
            }
        };
        Ok(UnchangedParts { fields, names })
    }
}
