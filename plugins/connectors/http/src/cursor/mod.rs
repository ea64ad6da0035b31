//! What one run tells the next: the value to ask from, and which records at or after it have been delivered.
//!
//! Two things can go wrong with a cursor. A record on an early page may change while a later page is read, and be
//! overtaken by a record there; so a cursor of times stays before the moment when the first page was asked for. And
//! a request brings the records at the cursor again, and those after it; so these are remembered and left out.

mod delivered;
mod identity;
mod value;

use std::time::UNIX_EPOCH;

use delivered::{Delivered, fingerprint};
use identity::Identity;
use jsonmill_sdk::connector::{Records, SourcePlan};
use jsonmill_sdk::json::{Kind, Node, Path};
use jsonmill_sdk::{Error, Literal, Result, parse_path};
use url::Url;
use value::{CursorValue, ValueKind};

use crate::pages::Page;
use crate::pages::next::{leads_into_nothing, scalar};
use crate::query::set_parameter;

/// The names of the positions in the state.
const CURSOR: &str = "cursor";
const DELIVERED: &str = "delivered";
const IDENTITY: &str = "source";
const PROVEN_NEXT: &str = "next";

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Where the values are in a page, such as `$.data[*].updated_at`.
    path: String,
    /// The parameter that takes the highest of them.
    param: String,
    /// What the first run sends. Default: nothing.
    start: Option<Literal>,
}

/// What becomes of a record that an earlier run has delivered.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    /// Each record is a row of its own, so it can be left out.
    LeftOut,
    /// It comes again with its page, and replaces itself.
    Merged,
    /// It would come again with its page, and stand twice in a table.
    Refused,
    /// It comes again with its page, in this run's own file or messages.
    Passed,
}

/// A record of a page, with the highest value in it.
struct Dated<'p> {
    record: Node<'p>,
    value: CursorValue,
}

pub struct Cursor {
    spelled: String,
    path: Path,
    identity: Identity,
    repeat: Repeat,
    /// Only a value of this kind can become the cursor. `None` until the first values show it.
    kind: Option<ValueKind>,
    starts_at_time: bool,
    has_warned_of_kind: bool,
    /// What the last run has stored.
    stored: Option<CursorValue>,
    /// Its delivered records, less those that have come again so far. Release 1.1 stored none.
    awaited: Option<Delivered>,
    /// What this run will store.
    highest: Option<CursorValue>,
    /// This run's records at or after that, by their fingerprints.
    recent: Vec<(CursorValue, u64)>,
    /// A time from this instant on doesn't move the cursor.
    horizon: Option<i64>,
    has_found_path: bool,
    /// This run may have missed records, so the next must ask for the same again.
    is_held: bool,
    /// The fingerprints of a held run's items that have no value of their own.
    undated: Vec<u64>,
    /// The path in `next`, if a page of an earlier run has had it.
    proven_next: Option<String>,
}

impl Cursor {
    /// Adds its parameter to `first`. With `has_items`, each record is a row.
    pub fn plan(options: Options, has_items: bool, first: &mut Url, plan: &mut SourcePlan) -> Result<Cursor> {
        let mut positions =
            plan.resume().ok_or_else(|| Error::option("cursor", "`cursor` needs a [state] section"))?;
        let stored = positions.remove(CURSOR);
        let identity = Identity::of(first, &options);
        // Release 1.1 stored none, so its cursor is taken on trust.
        if let Some(earlier) = positions.get(IDENTITY) {
            identity.verify(earlier)?;
        }
        let start = options.start.as_ref().and_then(|start| start.value().text());
        if let Some(since) = stored.as_deref().or(start.as_deref()) {
            set_parameter(first, &options.param, since);
        }
        let repeat = if has_items {
            Repeat::LeftOut
        } else if plan.all_outputs_merge() {
            Repeat::Merged
        } else if plan.appends_to_table() {
            Repeat::Refused
        } else {
            Repeat::Passed
        };
        let stored = stored.map(CursorValue::new);
        let starts_at_time =
            start.is_some_and(|start| CursorValue::new(start.to_string()).kind == ValueKind::Time);
        let kind = stored.as_ref().map(|stored| stored.kind);
        Ok(Cursor {
            identity,
            kind,
            starts_at_time,
            has_warned_of_kind: false,
            is_held: false,
            undated: Vec::new(),
            proven_next: positions.remove(PROVEN_NEXT),
            path: parse_path(&options.path)?,
            spelled: options.path,
            repeat,
            highest: stored.clone(),
            stored,
            awaited: positions.get(DELIVERED).map(|text| Delivered::parse(text)).transpose()?,
            recent: Vec::new(),
            horizon: None,
            has_found_path: false,
        })
    }

    /// As the job spells it.
    pub fn path(&self) -> &str {
        &self.spelled
    }

    pub fn proven_next(&self) -> Option<&str> {
        self.proven_next.as_deref()
    }

    /// Keeps the cursor where it was. The records of pages that are observed from now on are all remembered.
    pub fn hold(&mut self, out: &mut Records) {
        out.warn("the cursor stays, since records may have been missed");
        self.is_held = true;
        self.highest = self.stored.clone();
    }

    /// Takes note of a page, and takes those of its `items` out that an earlier run has delivered.
    pub fn observe<'p>(
        &mut self,
        page: &'p Page,
        items: &mut Vec<Node<'p>>,
        out: &mut Records,
    ) -> Result<()> {
        // Holding the cursor back brings records again, so it needs a job to which that does no harm.
        if page.number == 1 && matches!(self.repeat, Repeat::LeftOut | Repeat::Merged) {
            let asked_at = page.answer.asked_at.duration_since(UNIX_EPOCH).unwrap_or_default();
            self.horizon = i64::try_from(asked_at.as_micros()).ok();
        }
        let Some(root) = page.root() else {
            self.has_found_path = true;
            return Ok(());
        };
        let dated = self.advance(root, items, out)?;
        let mut repeated = self.repeated_without_value(items, &dated);
        for Dated { record, value } in dated {
            let may_be_old = value.is_reached_from(self.stored.as_ref());
            let may_come_again = value.is_reached_from(self.highest.as_ref());
            if !may_be_old && !may_come_again {
                continue;
            }
            let fingerprint = fingerprint(record);
            if may_be_old && self.is_left_out(&value, fingerprint, out)? {
                repeated.push(record.span().start);
            }
            if may_come_again {
                self.recent.push((value, fingerprint));
            }
        }
        repeated.sort_unstable();
        items.retain(|item| repeated.binary_search(&item.span().start).is_err());
        Ok(())
    }

    /// Where the cursor is a token of the page as a whole, items have no value, but come again after a held run.
    /// Gives the starts of those that were delivered.
    fn repeated_without_value(&mut self, items: &[Node], dated: &[Dated]) -> Vec<usize> {
        let mut repeated = Vec::new();
        if !self.is_held && self.awaited.as_ref().is_none_or(Delivered::is_empty) {
            return repeated;
        }
        for &item in items {
            let start = item.span().start;
            if dated.binary_search_by_key(&start, |dated| dated.record.span().start).is_ok() {
                continue;
            }
            let fingerprint = fingerprint(item);
            if self.awaited.as_mut().is_some_and(|awaited| awaited.strike(fingerprint)) {
                repeated.push(start);
            }
            if self.is_held {
                self.undated.push(fingerprint);
            }
        }
        repeated
    }

    /// Takes the cursor's kind from the first page that has values, and warns of a value of another.
    fn check_kinds(&mut self, values: &[(Node, CursorValue)], out: &mut Records) {
        if self.kind.is_none() {
            let values = Vec::from_iter(values.iter().map(|(_, value)| value));
            self.kind = match ValueKind::commonest(&values) {
                // The page has placeholders. Any other `start`, such as 0, may be just a word for the beginning.
                Some(ValueKind::Text) if self.starts_at_time => Some(ValueKind::Time),
                commonest => commonest,
            };
        }
        if !self.has_warned_of_kind
            && let Some(kind) = self.kind
            && let Some((node, odd)) = values.iter().find(|(_, value)| value.kind != kind)
        {
            self.has_warned_of_kind = true;
            out.warn(format!(
                "{} is {} and the cursor is {}, so such values don't move it; \
                 if the cursor is what is wrong, run `jsonmill state reset`",
                node.location(),
                odd.kind.name(),
                kind.name()
            ));
        }
    }

    /// Moves `highest` on, and gives the page's records that have a value, in the order of the text.
    fn advance<'p>(
        &mut self,
        root: Node<'p>,
        items: &[Node<'p>],
        out: &mut Records,
    ) -> Result<Vec<Dated<'p>>> {
        let matches = self.path.matches(root);
        self.has_found_path |= !matches.is_empty() || leads_into_nothing(&self.path, root);
        let mut values = Vec::new();
        for node in matches {
            if let Some(text) = scalar(node)? {
                values.push((node, CursorValue::new(text)));
            }
        }
        self.check_kinds(&values, out);

        let mut item_starts = Vec::from_iter(items.iter().map(|item| item.span().start));
        item_starts.sort_unstable();
        let is_record = |node: &Node| match self.repeat {
            Repeat::LeftOut => item_starts.binary_search(&node.span().start).is_ok(),
            _ => node.parent().is_some_and(|parent| parent.kind() == Kind::Array),
        };

        let mut records = Vec::new();
        let mut has_moved = false;
        for (node, value) in values {
            let is_settled =
                value.instant.zip(self.horizon).is_none_or(|(instant, horizon)| instant < horizon);
            let may_move = is_settled && !self.is_held && self.kind == Some(value.kind);
            if may_move && self.highest.as_ref().is_none_or(|highest| value.compare(highest).is_gt()) {
                self.highest = Some(value.clone());
                has_moved = true;
            }
            // A value of the page as a whole, such as a token for the next run, belongs to no record.
            let mut ancestry = std::iter::successors(Some(node), |node| node.parent());
            if let Some(record) = ancestry.find(is_record) {
                records.push(Dated { record, value });
            }
        }
        if has_moved {
            self.recent.retain(|(value, _)| value.is_reached_from(self.highest.as_ref()));
        }
        records.sort_by_key(|dated| dated.record.span().start);
        records.dedup_by(|later, kept| {
            let is_same_record = later.record.span() == kept.record.span();
            if is_same_record && later.value.compare(&kept.value).is_gt() {
                std::mem::swap(later, kept);
            }
            is_same_record
        });
        Ok(records)
    }

    /// Decides on a record at or after the stored cursor.
    fn is_left_out(&mut self, value: &CursorValue, fingerprint: u64, out: &mut Records) -> Result<bool> {
        let is_known = self.awaited.as_mut().is_some_and(|awaited| awaited.strike(fingerprint));
        let is_at_cursor = self.stored.as_ref().is_some_and(|stored| value.compare(stored).is_eq());
        match self.repeat {
            Repeat::Refused if is_known || is_at_cursor => Err(Error::fail(format!(
                "the API gives the records at `{}` again, and `append` would add them on every run; \
                 set `items`, so that they are left out, or have the outputs merge",
                value.text
            ))),
            Repeat::LeftOut if is_at_cursor && self.awaited.is_none() => {
                out.warn(format!(
                    "the state doesn't say which records at `{}` were delivered, so they are delivered once more",
                    value.text
                ));
                Ok(false)
            }
            Repeat::LeftOut => Ok(is_known),
            _ => Ok(false),
        }
    }

    /// Pages need not come in the cursor's order, so this is for after the last. `proven_next` is the path in
    /// `next`, if a page has ever had it.
    pub fn store(&self, proven_next: Option<&str>, out: &mut Records) {
        if !self.has_found_path {
            out.warn(format!(
                "no page has `{}`, so the cursor stays; see whether its path is right",
                self.spelled
            ));
        }
        let text = |value: &Option<CursorValue>| value.as_ref().map(|value| value.text.clone());
        let has_moved = text(&self.highest) != text(&self.stored);
        // A record that this run has missed can still come, as long as the same value is asked for.
        let mut delivered = if has_moved { None } else { self.awaited.clone() };
        for &(_, fingerprint) in &self.recent {
            delivered.get_or_insert_default().add(fingerprint);
        }
        for &fingerprint in &self.undated {
            delivered.get_or_insert_default().add(fingerprint);
        }
        // Until there is a cursor, the job may be edited freely.
        if let Some(highest) = &self.highest {
            out.reached(IDENTITY, self.identity.to_text());
            if let Some(path) = proven_next {
                out.reached(PROVEN_NEXT, path);
            }
            out.reached(CURSOR, &highest.text);
        }
        if has_moved || delivered.is_some() {
            out.reached(DELIVERED, delivered.unwrap_or_default().to_text());
        }
    }
}
