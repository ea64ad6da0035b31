//! What one run tells the next: the value to ask from, and which records at or after it have been delivered.
//!
//! Two things can go wrong with a cursor. A record on an early page may change while a later page is read, and be
//! overtaken by a record there; so a cursor of times stays before the moment when the first page was asked for. And
//! a request brings the records at the cursor again, and those after it; so these are remembered and left out.

mod delivered;
mod identity;
mod repeats;
mod sections;
mod time;
mod value;

use std::collections::{BTreeMap, HashSet};
use std::time::UNIX_EPOCH;

use delivered::Delivered;
use identity::Identity;
use jsonmill_sdk::connector::{Positions, Records, SourcePlan};
use jsonmill_sdk::json::{Kind, Node};
use jsonmill_sdk::{Document, Error, Literal, Result, Value};
use repeats::{OnOlder, OnRepeat, Repeats};
use sections::{Section, for_each_section};
use time::TimeFormat;
use value::{CursorValue, ValueKind};

use crate::pages::path::{PagePath, for_each_match};
use crate::pages::{Items, Page};
use crate::request::{Request, Scalar, Target};
use crate::spool::RowSpool;

// The names of the positions in the state.
const CURSOR: &str = "cursor";
const DELIVERED: &str = "delivered";
/// With a lookback: the time from which on the list of delivered records is whole.
const DELIVERED_SINCE: &str = "delivered since";
const IDENTITY: &str = "source";
/// For a cursor that goes into a body: `number` or `string`.
const JSON_TYPE: &str = "type";
const PROVEN_NEXT: &str = "next";

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Cursor")]
pub struct Options {
    /// Where the values are in a page, such as `$.data[*].updated_at`.
    path: String,
    /// The parameter that takes the highest of them.
    param: Option<String>,
    /// Where that goes in the request's body, as a JSON Pointer, in place of `param`.
    body: Option<String>,
    /// What the first run sends. Default: nothing.
    start: Option<Literal>,
    /// Asks from so many seconds earlier, for records that show up late. It needs `items` or a merge.
    #[serde(default)]
    lookback_seconds: u32,
    /// How times are spelled in records and requests: `unix`, `unix_ms` or a strftime pattern. Default: ISO 8601.
    format: Option<String>,
}

pub struct Cursor {
    path: PagePath,
    target: Target,
    identity: Identity,
    format: TimeFormat,
    lookback_seconds: u32,
    /// The job has `format` or a lookback, which make sense for times alone.
    needs_times: bool,
    /// Only a value of this kind can become the cursor. `None` until the first values show it.
    kind: Option<ValueKind>,
    starts_at_time: bool,
    has_warned_of_kind: bool,
    /// What the last run has stored.
    stored: Option<CursorValue>,
    /// What this run sends.
    asked_from: Option<CursorValue>,
    /// What this run will store.
    highest: Option<CursorValue>,
    repeats: Repeats,
    /// Whether the state has the position `DELIVERED_SINCE`, or is to get it.
    stores_since: bool,
    /// A time from this instant on doesn't move the cursor.
    horizon: Option<i64>,
    has_found_path: bool,
    /// This run may have missed records, so the next must ask for the same again.
    is_held: bool,
    /// The path or header in `next`, if a page of an earlier run has had it.
    proven_next: Option<String>,
}

fn start_scalar(start: &Literal) -> Option<Scalar> {
    let is_number = matches!(start.value(), Value::Integer(_) | Value::Number(_));
    Some(Scalar { text: start.value().text()?.into_owned(), is_number })
}

/// The cursor or another value like it.
fn stored_value(positions: &Positions, name: &str, format: &TimeFormat) -> Option<CursorValue> {
    let is_number = positions.get(JSON_TYPE).is_some_and(|json_type| json_type == "number");
    Some(format.read(Scalar { text: positions.get(name)?.clone(), is_number }))
}

impl Cursor {
    /// Puts its value into `first`. With `has_items`, each record is a row.
    pub fn plan(
        options: Options,
        has_items: bool,
        first: &mut Request,
        plan: &mut SourcePlan,
    ) -> Result<Cursor> {
        let positions =
            plan.resume().ok_or_else(|| Error::option("cursor", "`cursor` needs a [state] section"))?;
        let target = Target::plan("cursor", options.param, options.body)?;
        target.check(first)?;
        let identity = Identity::of(&first.url, &options.path, &target);
        // Release 1.1 stored none, so its cursor is taken on trust.
        if let Some(earlier) = positions.get(IDENTITY) {
            identity.verify(earlier)?;
        }
        let on_repeat = OnRepeat::in_job(has_items, plan);
        let looks_back = options.lookback_seconds > 0;
        if looks_back && !on_repeat.is_harmless() {
            let problem = "`lookback_seconds` brings records again; set `items`, or have all outputs merge";
            return Err(Error::option("cursor", problem));
        }

        let mut format = TimeFormat::plan(options.format.as_deref(), plan.settings())?;
        let needs_times = looks_back || options.format.is_some();
        let start = match options.start.as_ref().and_then(start_scalar) {
            Some(start) => Some(format.read_start(start)?),
            None => None,
        };
        let stored = stored_value(&positions, CURSOR, &format);
        if let Some(stored) = &stored
            && needs_times
            && stored.kind != ValueKind::Time
        {
            let problem = format!("the state's cursor {}, or run `jsonmill state reset`", no_time(stored));
            return Err(Error::option("cursor", problem));
        }

        let mut resumed_from = stored.clone();
        if let Some(stored) = &stored
            && looks_back
        {
            let earliest = if plan.all_outputs_merge() {
                // A `start` that was edited to lie after the cursor must not skip records.
                start.clone().filter(|start| start.instant <= stored.instant)
            } else {
                // A lookback that is new or has grown would reach records that were delivered but are not
                // remembered. So it grows only as the cursor moves on.
                stored_value(&positions, DELIVERED_SINCE, &format).or(Some(stored.clone()))
            };
            let earlier = format.earlier(stored, options.lookback_seconds)?;
            resumed_from = Some(earlier.not_before(earliest.as_ref()).clone());
        }
        let asked_from = resumed_from.clone().or(start.clone());
        if let Some(value) = &asked_from {
            target.set(first, &value.scalar)?;
        }

        let awaited = positions.get(DELIVERED).map(|text| Delivered::parse(text)).transpose()?;
        Ok(Cursor {
            path: PagePath::plan(&options.path)?,
            target,
            identity,
            format,
            lookback_seconds: options.lookback_seconds,
            needs_times,
            kind: stored.as_ref().map(|stored| stored.kind),
            starts_at_time: start.is_some_and(|start| start.kind == ValueKind::Time),
            has_warned_of_kind: false,
            highest: stored.clone(),
            stored,
            asked_from,
            repeats: Repeats::new(on_repeat, OnOlder::in_job(plan), resumed_from, awaited),
            stores_since: looks_back || positions.contains_key(DELIVERED_SINCE),
            horizon: None,
            has_found_path: false,
            is_held: false,
            proven_next: positions.get(PROVEN_NEXT).cloned(),
        })
    }

    pub fn path(&self) -> &PagePath {
        &self.path
    }

    pub fn proven_next(&self) -> Option<&str> {
        self.proven_next.as_deref()
    }

    /// Keeps the cursor where it was. The records of pages that are observed from now on are all remembered.
    pub fn hold(&mut self, out: &mut Records) -> Result<()> {
        out.warn("the cursor stays, since records may have been missed");
        self.is_held = true;
        self.move_to(self.stored.clone())
    }

    fn move_to(&mut self, highest: Option<CursorValue>) -> Result<()> {
        let next_from = match &highest {
            Some(highest) if self.lookback_seconds > 0 => {
                Some(self.format.earlier(highest, self.lookback_seconds)?)
            }
            other => other.clone(),
        };
        self.repeats.move_to(next_from);
        self.highest = highest;
        Ok(())
    }

    /// Takes note of a page, and adds those of its items to `rows` that no earlier run has delivered.
    pub fn observe(
        &mut self,
        page: &Page,
        items: Option<&Items>,
        rows: &mut RowSpool,
        out: &mut Records,
    ) -> Result<()> {
        // Holding the cursor back brings records again, so it needs a job to which that does no harm.
        if page.number == 1 && self.repeats.on_repeat.is_harmless() {
            let asked_at = page.answer.asked_at.duration_since(UNIX_EPOCH).unwrap_or_default();
            self.horizon = i64::try_from(asked_at.as_micros()).ok();
        }
        // An empty page, which `ok` has let pass, gives no cause to doubt the path.
        let Some(root) = page.answer.root() else {
            self.has_found_path = true;
            return Ok(());
        };
        if self.kind.is_none() {
            self.kind = self.choose_kind(root)?;
        }
        let path = self.path.clone();
        for_each_section(root, &path.segments, items, |section| self.observe_section(section, rows, out))?;
        self.has_found_path = self.has_found_path || path.leads_into_nothing(root)?;
        Ok(())
    }

    /// The kind of most values in the page, if it has any.
    fn choose_kind(&self, root: Document) -> Result<Option<ValueKind>> {
        // For each kind, how many there are and the first of them.
        let mut tally = BTreeMap::new();
        for_each_match(&self.path.segments, root, |found| {
            if let Some(scalar) = Scalar::of(found)? {
                let value = self.format.read(scalar);
                let (count, _) = tally.entry(value.kind).or_insert((0_u64, value));
                *count += 1;
            }
            Ok(())
        })?;
        let Some((_, commonest)) = tally.into_values().max_by_key(|(count, _)| *count) else {
            return Ok(None);
        };
        match commonest.kind {
            // The page has placeholders. Any other `start`, such as 0, may be just a word for the beginning.
            ValueKind::Text if self.starts_at_time => Ok(Some(ValueKind::Time)),
            ValueKind::Text | ValueKind::Number if self.needs_times => {
                Err(Error::fail(format!("the cursor's value {}", no_time(&commonest))))
            }
            kind => Ok(Some(kind)),
        }
    }

    fn observe_section(&mut self, section: Section, rows: &mut RowSpool, out: &mut Records) -> Result<()> {
        self.has_found_path |= !section.values.is_empty();
        let mut values = Vec::new();
        for node in section.values {
            if let Some(scalar) = Scalar::of(node.into())? {
                let value = self.format.read(scalar);
                self.check_kind(node, &value, out);
                values.push((node, value));
            }
        }
        self.advance(&values)?;

        // Within a section, a node is known by where it starts.
        let mut left_out = HashSet::new();
        let mut dated = HashSet::new();
        for (record, value) in self.records_of(values, &section.items) {
            dated.insert(record.span().start);
            if self.repeats.is_left_out(record, value, out)? {
                left_out.insert(record.span().start);
            }
        }
        for item in section.items {
            let start = item.span().start;
            let is_left_out = if dated.contains(&start) {
                left_out.contains(&start)
            } else {
                self.repeats.is_undated_left_out(item, self.is_held)
            };
            if !is_left_out {
                rows.push(item)?;
            }
        }
        Ok(())
    }

    fn check_kind(&mut self, node: Node, value: &CursorValue, out: &mut Records) {
        if let Some(kind) = self.kind
            && kind != value.kind
            && !self.has_warned_of_kind
        {
            self.has_warned_of_kind = true;
            out.warn(format!(
                "{} is {} and the cursor is {}, so such values don't move it; \
                 if the cursor is what is wrong, run `jsonmill state reset`",
                node.location(),
                value.kind.name(),
                kind.name()
            ));
        }
    }

    /// Moves the cursor to the highest of the values that may become it.
    fn advance(&mut self, values: &[(Node, CursorValue)]) -> Result<()> {
        if self.is_held {
            return Ok(());
        }
        let mut higher: Option<&CursorValue> = None;
        for (_, value) in values {
            let is_unsettled = self.horizon.is_some() && value.instant >= self.horizon;
            let is_higher =
                higher.or(self.highest.as_ref()).is_none_or(|so_far| value.compare(so_far).is_gt());
            if is_higher && !is_unsettled && self.kind == Some(value.kind) {
                higher = Some(value);
            }
        }
        match higher {
            Some(value) => self.move_to(Some(value.clone())),
            None => Ok(()),
        }
    }

    /// The records that the values lie in, in the order of the text, each with its highest value.
    fn records_of<'p>(
        &self,
        values: Vec<(Node<'p>, CursorValue)>,
        items: &[Node<'p>],
    ) -> Vec<(Node<'p>, CursorValue)> {
        let item_starts = HashSet::<usize>::from_iter(items.iter().map(|item| item.span().start));
        let is_record = |node: &Node| match self.repeats.on_repeat {
            OnRepeat::LeftOut => item_starts.contains(&node.span().start),
            // Without `items`, the nearest array is taken for that of the records.
            _ => node.parent().is_some_and(|parent| parent.kind() == Kind::Array),
        };
        let mut records: BTreeMap<usize, (Node, CursorValue)> = BTreeMap::new();
        for (node, value) in values {
            // A value of the page as a whole, such as a token for the next run, belongs to no record.
            let mut ancestry = std::iter::successors(Some(node), |node| node.parent());
            let Some(record) = ancestry.find(is_record) else { continue };
            let start = record.span().start;
            if records.get(&start).is_none_or(|(_, earlier)| value.compare(earlier).is_gt()) {
                records.insert(start, (record, value));
            }
        }
        records.into_values().collect()
    }

    /// Pages need not come in the cursor's order, so this is for after the last. `proven_next` is the path or
    /// header in `next`, if a page has ever had it.
    pub fn store(&self, proven_next: Option<&str>, out: &mut Records) -> Result<()> {
        if !self.has_found_path {
            let path = &self.path.spelled;
            if self.stored.is_none() && self.repeats.would_be_appended() {
                return Err(Error::fail(format!(
                    "no page has `{path}`, so there is no cursor, and `append` would add these records on every run; \
                     see whether its path is right"
                )));
            }
            out.warn(format!("no page has `{path}`, so the cursor stays; see whether its path is right"));
        }
        // Until there is a cursor, the job may be edited freely.
        if let Some(highest) = &self.highest {
            out.reached(IDENTITY, self.identity.to_text());
            if let Some(signpost) = proven_next {
                out.reached(PROVEN_NEXT, signpost);
            }
            if let Target::Body { .. } = self.target {
                out.reached(JSON_TYPE, if highest.scalar.is_number { "number" } else { "string" });
            }
            if self.stores_since
                && let Some(next_from) = self.repeats.next_from()
            {
                out.reached(DELIVERED_SINCE, next_from.not_before(self.asked_from.as_ref()).text());
            }
            out.reached(CURSOR, highest.text());
        }
        let has_moved =
            self.highest.as_ref().map(CursorValue::text) != self.stored.as_ref().map(CursorValue::text);
        if let Some(delivered) = self.repeats.delivered(has_moved) {
            out.reached(DELIVERED, delivered.to_text());
        }
        Ok(())
    }
}

fn no_time(value: &CursorValue) -> String {
    format!(
        "{} is no time; say how times are spelled with `cursor.format`, such as `unix`",
        Error::excerpt(value.text())
    )
}
