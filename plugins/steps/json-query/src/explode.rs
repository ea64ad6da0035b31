//! `mode = "explode"`: a row for each match, or for each feature in it.

use std::sync::atomic::{AtomicU64, Ordering};

use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;

use crate::flatten::Flatten;
use crate::geo::{Collection, Feature, FeatureReader};
use crate::options::{Format, OnEmpty, Options};
use crate::query::{self, Matched, Term};

/// The match, `json_type` and `json_index`.
const MATCH_COLUMNS: usize = 3;
/// `geometry` and `feature_id`.
const FEATURE_COLUMNS: usize = 2;

#[derive(Clone)]
pub struct Explode {
    query: String,
    paths: Vec<Path>,
    on_empty: OnEmpty,
    /// The members of each match become columns.
    attributes: bool,
    flatten: Flatten,
    features: Option<FeatureReader>,
    port: Port,
    matched: Matched,
}

impl Explode {
    pub fn plan(options: Options, column: &str, plan: &mut Plan) -> Result<Explode> {
        let query = options.query.clone().ok_or_else(|| Error::option("mode", "explode needs `query`"))?;
        let paths = query::parse(&query)?.into_iter().map(|term| match term {
            Term::Structure(path) if path.ending() == Ending::Value => Ok(path),
            _ => Err(Error::option(
                "query",
                "explode takes structure only: no literal, `.type`, `.size`, `.length()` or `~`",
            )),
        });
        let attributes = options.extract_attributes.unwrap_or(false);
        let format = options.format.filter(|format| *format != Format::Json);
        let features = format.map(|format| FeatureReader {
            format,
            allow_projected: options.allow_projected.unwrap_or(false),
        });
        let mut columns = Columns::input().with(column, Conversion::untyped());
        columns = columns.with("json_type", Type::String).with("json_index", Conversion::untyped());
        if features.is_some() {
            columns = columns.with("geometry", Type::Json).with("feature_id", Conversion::untyped());
        }
        if attributes || features.is_some() {
            columns = columns.open();
        } else if options.recursive == Some(true) || options.prefix.is_some() {
            let key = if options.prefix.is_some() { "prefix" } else { "recursive" };
            return Err(Error::option(key, format!("`{key}` needs `extract_attributes = true`")));
        }
        Ok(Explode {
            paths: paths.collect::<Result<_>>()?,
            query,
            on_empty: options.on_empty.unwrap_or(OnEmpty::Drop),
            attributes,
            flatten: Flatten::new(&options),
            features,
            port: plan.port("exploded", columns)?,
            matched: Matched::default(),
        })
    }

    pub fn row(&self, document: Document, out: &mut Output) -> Result<()> {
        // The matches in a large document are taken on many threads.
        let empty_collections = AtomicU64::new(0);
        let take = |found: Document, out: &mut Output| {
            match self.take(found, out) {
                Ok(0) => _ = empty_collections.fetch_add(1, Ordering::Relaxed),
                Ok(_) => {}
                Err(error) => out.reject_part(error, found)?,
            }
            Ok(())
        };
        let matches =
            self.paths.iter().map(|path| document.for_each(path, out, take)).sum::<Result<u64>>()?;
        self.matched.note(|| matches > 0);
        // A collection without features is a match that gives no row, so it counts as none.
        if matches > empty_collections.into_inner() {
            return Ok(());
        }
        match self.on_empty {
            OnEmpty::Drop => out.count_dropped(),
            OnEmpty::Keep => {
                let width = MATCH_COLUMNS + if self.features.is_some() { FEATURE_COLUMNS } else { 0 };
                out.emit(self.port, vec![Value::Null; width])?
            }
            OnEmpty::Reject => {
                return Err(Error::reject(Code::NO_MATCH, format!("`{}` matched nothing", self.query)));
            }
        }
        Ok(())
    }

    pub fn warn_of_unmatched(&self, out: &mut Output) {
        if !self.matched.ever() {
            out.warn(&format!("the query `{}` matched nothing", self.query));
        }
    }

    /// Gives how many rows the match stands for.
    fn take(&self, found: Document, out: &mut Output) -> Result<u64> {
        let Some(reader) = &self.features else { return self.write(found, None, out).map(|()| 1) };
        let Some((features, collection)) = reader.collection(found, out)? else {
            return self.write_feature(reader, found, Collection::default(), out).map(|()| 1);
        };
        features.for_each_from(&[Segment::wildcard()], features, out, |feature, out| {
            self.write_feature(reader, feature, collection, out)
                .or_else(|error| out.reject_part(error, feature))
        })
    }

    fn write_feature(
        &self,
        reader: &FeatureReader,
        found: Document,
        within: Collection,
        out: &mut Output,
    ) -> Result<()> {
        let feature = reader.feature(found, within, out)?;
        self.write(found, feature, out)
    }

    fn write(&self, found: Document, feature: Option<Feature>, out: &mut Output) -> Result<()> {
        let members = if !self.attributes || found.kind() != Kind::Object {
            None
        } else if feature.is_some() {
            // Reading the feature has loaded it, and its coordinates make no columns to count.
            Some(found.node()?)
        } else {
            Some(self.flatten.load(found, out)?)
        };
        let mut row = out.row(self.port);
        row.push(found)?;
        row.push(found.kind().name())?;
        row.push(found.key())?;
        if self.features.is_some() {
            row.push(
                feature.as_ref().and_then(|feature| feature.geometry.as_deref()).map(JsonText::trusted),
            )?;
            row.push(feature.as_ref().and_then(|feature| feature.id))?;
        }
        if let Some(properties) = feature.as_ref().and_then(|feature| feature.properties) {
            self.flatten.write(properties, &[], &mut row)?;
        }
        if let Some(members) = members {
            self.flatten.write(members, feature.map_or(&[], |feature| feature.defined), &mut row)?;
        }
        row.end()
    }
}
