//! Finds the shapes in one thread's share of the documents.

use std::ops::ControlFlow;
use std::sync::Arc;

use jsonmill_abi::DocumentRef;
use jsonmill_json::Kind;
use jsonmill_rows::debezium::Message;
use jsonmill_runtime::batch::{Batch, Raw};
use jsonmill_runtime::driver::{open_document, with_scanner};
use jsonmill_runtime::protocol::Failure;
use jsonmill_sdk::Document;

use super::Inference;
use super::records::{Census, Records, repeats_on_the_way, visit_one_or_many};
use super::shape::{DEEPEST, Lens, Shape};
use crate::input::{Decoded, Taker};
use crate::parallel::Pool;
use crate::{Error, Result};

pub struct Observer<'a> {
    pub inference: &'a Inference<'a>,
    pub pool: &'a Pool,
    /// Without them, it takes the shape of whole documents.
    pub records: Option<&'a Records>,
    /// All that counts of a change event which deletes.
    pub key_members: &'a [String],
    pub lens: Lens<'a>,
    pub census: Census,
    pub tried: Census,
}

impl Taker for Observer<'_> {
    fn try_out(&mut self, batch: &Batch) -> bool {
        let decoded = Decoded { batch: Some(batch.clone()), ..Decoded::default() };
        self.observe(decoded, false).map(|census| self.tried = census).is_ok()
    }

    fn take(&mut self, decoded: Decoded, _is_last: bool) -> Result<()> {
        let census = match decoded.was_tried {
            true => std::mem::take(&mut self.tried),
            false => self.observe(decoded, self.inference.skips_bad_records)?,
        };
        self.census.absorb(census)
    }
}

impl Observer<'_> {
    fn observe(&self, decoded: Decoded, skips_bad_records: bool) -> Result<Census> {
        let plan = self.inference.plan;
        let mut flaws: Vec<_> =
            decoded.refusals.into_iter().map(|refusal| (refusal.origin, refusal.error)).collect();
        let mut census =
            if self.records.is_some() { Census::default() } else { Census::of(Shape::default()) };
        let mut in_wrong_format = Vec::new();
        for (batch, row) in
            decoded.batch.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row)))
        {
            let observed = match batch.columns[0].raw(row) {
                Raw::Text(text) => self.scan(text, |document| self.unwrap(document, &mut census)),
                Raw::Document(large) if self.records.is_some() || self.inference.wishes.unwrap.is_some() => {
                    open_document(large, &Arc::new(plan.settings.clone()), |document| {
                        self.unwrap(document, &mut census)
                    })
                }
                Raw::Document(large) => match Failure::check(&large.failure()) {
                    Ok(()) => census.absorb(Census::of(self.observe_large(large, 0)?)).map(Ok)?,
                    flaw => flaw,
                },
                Raw::Null => Ok(()),
            };
            if let Err(error) = observed {
                flaws.push((batch.origins[row], error));
                if crate::input::is_in_wrong_format(batch, row) {
                    in_wrong_format.push(batch.origins[row]);
                }
            }
        }
        let is_fatal = |(_, error): &(_, jsonmill_sdk::Error)| !skips_bad_records || error.code().is_none();
        match flaws.into_iter().filter(is_fatal).min_by_key(|(origin, _)| *origin) {
            Some((origin, error)) => {
                let mut message = format!("{}: {error}", plan.place(origin).unwrap_or_default());
                // Where the format is wrong, every line would be set aside.
                let is_record_bad = error.code().is_some() && !in_wrong_format.contains(&origin);
                if is_record_bad && let Some(advice) = self.inference.advice_for_bad_record {
                    message += &format!("\n  {advice}");
                }
                Err(Error::run(message))
            }
            None => Ok(census),
        }
    }

    fn scan(
        &self,
        text: &str,
        work: impl FnOnce(Document) -> jsonmill_sdk::Result<()>,
    ) -> jsonmill_sdk::Result<()> {
        with_scanner(self.inference.plan.settings.depth, |scanner| {
            work(scanner.scan(text).map_err(|error| jsonmill_sdk::Error::invalid_json(error, text))?.into())
        })
    }

    fn unwrap(&self, document: Document, census: &mut Census) -> jsonmill_sdk::Result<()> {
        let Some(format) = self.inference.wishes.unwrap else { return self.count(document, census) };
        let settings = &self.inference.plan.settings;
        let mut plain = String::new();
        if let Some(wrappers) = format.wrappers() {
            wrappers.unwrap(document.node()?, settings.repairs, &mut plain)?;
        } else {
            let Message::Change(event) = Message::read(document.node()?)? else { return Ok(()) };
            event.write_row(self.key_members, settings.depth, &mut plain)?;
            census.source_tables.note(&event);
        }
        self.scan(&plain, |plain| self.count(plain, census))
    }

    fn count(&self, document: Document, census: &mut Census) -> jsonmill_sdk::Result<()> {
        let Some(records) = self.records else {
            return document.node().map(|node| census.groups[0].shape.observe(node, 0, &self.lens));
        };
        census.has_arrays |= document.kind() == Kind::Array;
        let is_single = records.is_lenient && !matches!(document.kind(), Kind::Array | Kind::Null);
        let segments = &records.segments[usize::from(is_single)..];
        let way = &segments[..segments.iter().take_while(|segment| segment.is_singular()).count()];
        census.documents_without_records += u64::from(document.follow(way)?.is_none());
        census.has_repeated_way |= repeats_on_the_way(document, way)?;
        let mut observe = |record: Document| {
            self.inference.plan.control.check().map_err(jsonmill_sdk::Error::fail)?;
            records.observe(record.node()?, document, census, self.lens).map(ControlFlow::Continue)
        };
        if records.takes_lone_elements {
            return visit_one_or_many(document, segments, &mut observe).map(drop);
        }
        document.visit(segments, document, &mut observe).map(drop)
    }

    fn observe_large(&self, document: &DocumentRef, depth: usize) -> Result<Shape> {
        let extent = document.extent();
        let mut shape = Shape::container(
            if extent.is_object { Kind::Object } else { Kind::Array },
            extent.children,
            depth,
        );
        let mut start = 0;
        while start < extent.parts && depth < DEEPEST {
            let part = document.part(start);
            if let Some(nested) = part.nested.as_ref().into_option() {
                let name = extent.is_object.then(|| jsonmill_json::text::unquote(&part.key));
                shape.absorb_child(name.as_deref(), self.observe_large(nested, depth + 1)?);
                start += 1;
                continue;
            }
            let mut runs = start
                ..(start..extent.parts)
                    .find(|&part| document.part(part).nested.is_some())
                    .unwrap_or(extent.parts);
            start = runs.end;
            let observe_run = |part| {
                self.inference.plan.control.check()?;
                let text = document.read_part(part).into_result().map_err(Error::run)?;
                let mut run = Shape::default();
                with_scanner(usize::MAX, |scanner| {
                    scanner
                        .scan(text.as_ref())
                        .map(|root| run.observe(root, depth, &self.lens))
                        .map_err(Error::run)
                })?;
                Ok(run)
            };
            let absorb = |run| {
                shape.absorb(run);
                Ok(())
            };
            self.pool.map_in_order(runs.clone().count(), || Ok(runs.next()), observe_run, absorb)?;
        }
        shape.make_one(self.lens);
        Ok(shape)
    }
}
