//! Finds the tables in JSON by reading all of it.

mod maps;
mod shape;
mod tables;

use jsonmill_abi::DocumentRef;
use jsonmill_json::Kind;
use jsonmill_sdk::batch::{Batch, Raw};
use jsonmill_sdk::driver::with_scanner;
use jsonmill_sdk::protocol::Failure;
use shape::{DEEPEST, Shape};
use tables::Tables;

use crate::input::{Claim, Decoded, Reading, Taker};
use crate::parallel::Pool;
use crate::{Error, Plan, Result, RunOptions};

pub struct Inference<'a> {
    /// A plan of one JSON input.
    pub plan: &'a Plan,
    pub options: &'a RunOptions,
    /// Passes over records that a run would reject.
    pub skips_bad_records: bool,
}

impl Inference<'_> {
    /// `name` is that of the records' table, and no table's name is longer than `name_length`.
    /// `None` if it has skipped every record.
    pub fn tables(&self, name: &str, name_length: usize) -> Result<Option<Tables>> {
        let (input, context) = (self.plan.first_input(), self.options.context(self.plan));
        input.missing.clone().map_or(Ok(()), Err)?;
        let (reading, mut all, pool) = (Reading::new(input, &context), Shape::default(), &*context.pool);
        let observe = |claim: Claim| {
            let mut observer =
                Observer { inference: self, pool, shape: Shape::default(), tried: Shape::default() };
            claim.read(&mut observer).map(|()| observer.shape)
        };
        let absorb = |shape| {
            all.absorb(shape);
            Ok(())
        };
        pool.map_in_order(usize::MAX, || Ok(reading.claim()), observe, absorb)?;
        let records = reading.records();
        if all.kinds().is_empty() && self.skips_bad_records && records > 0 {
            return Ok(None);
        } else if all.kinds().is_empty() {
            return Err(Error::run("the input holds no JSON to make tables of"));
        }
        all.find_maps();
        Ok(Some(Tables::of(&all, name, records > 1, name_length)))
    }
}

/// Finds the shape of one claim's records.
struct Observer<'a> {
    inference: &'a Inference<'a>,
    pool: &'a Pool,
    shape: Shape,
    tried: Shape,
}

impl Taker for Observer<'_> {
    fn try_out(&mut self, batch: &Batch) -> bool {
        let decoded = Decoded { batch: Some(batch.clone()), ..Decoded::default() };
        self.observe(decoded, false).map(|shape| self.tried = shape).is_ok()
    }

    fn take(&mut self, decoded: Decoded, _is_last: bool) -> Result<()> {
        let shape = match decoded.was_tried {
            true => std::mem::take(&mut self.tried),
            false => self.observe(decoded, self.inference.skips_bad_records)?,
        };
        self.shape.absorb(shape);
        Ok(())
    }
}

impl Observer<'_> {
    fn observe(&self, decoded: Decoded, skips_bad_records: bool) -> Result<Shape> {
        let plan = self.inference.plan;
        let mut flaws: Vec<_> =
            decoded.refusals.into_iter().map(|refusal| (refusal.origin, refusal.error)).collect();
        let mut shape = Shape::default();
        for (batch, row) in
            decoded.batch.iter().flat_map(|batch| (0..batch.rows()).map(move |row| (batch, row)))
        {
            let observed = match batch.columns[0].raw(row) {
                Raw::Text(text) => with_scanner(plan.settings.depth, |scanner| {
                    let root =
                        scanner.scan(text).map_err(|error| jsonmill_sdk::Error::invalid_json(error, text))?;
                    shape.observe(root, 0);
                    Ok(())
                }),
                Raw::Document(document) => match Failure::check(&document.failure()) {
                    Ok(()) => {
                        shape.absorb(self.observe_large(document, 0)?);
                        Ok(())
                    }
                    flaw => flaw,
                },
                Raw::Null => Ok(()),
            };
            flaws.extend(observed.err().map(|error| (batch.origins[row], error)));
        }
        match flaws.into_iter().min_by_key(|(origin, _)| *origin).filter(|_| !skips_bad_records) {
            Some((origin, error)) => {
                Err(Error::run(format!("{}: {error}", plan.place(origin).unwrap_or_default())))
            }
            None => Ok(shape),
        }
    }

    fn observe_large(&self, document: &DocumentRef, depth: usize) -> Result<Shape> {
        let extent = document.extent();
        let mut shape = Shape::container(if extent.is_object { Kind::Object } else { Kind::Array }, depth);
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
                let (text, mut run) =
                    (document.read_part(part).into_result().map_err(Error::run)?, Shape::default());
                with_scanner(usize::MAX, |scanner| {
                    scanner.scan(text.as_ref()).map(|root| run.observe(root, depth)).map_err(Error::run)
                })?;
                Ok(run)
            };
            self.pool.map_in_order(
                runs.clone().count(),
                || Ok(runs.next()),
                observe_run,
                |run| {
                    shape.absorb(run);
                    Ok(())
                },
            )?;
        }
        shape.make_one();
        Ok(shape)
    }
}
