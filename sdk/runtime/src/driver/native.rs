//! Steps in a library, behind the traits that an engine knows.

use std::sync::Arc;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROption, RStr, RString};
use jsonmill_abi::{self as abi, Delivery, HostMut, LibraryRef, PartsRef, PlanBox, WorkerBox};

use super::assemble::{Assembler, Checks};
use super::{Assembled, Downstream, Nowhere, Planned, Rows, Worker};
use crate::batch::{Batch, Projection};
use crate::connector::calls::{Connect, Kind};
use crate::connector::{Sink, SinkPlan, Source, SourcePlan};
use crate::options::check_options;
use crate::protocol::{Description, Failure, Flow, Layout, Notes, Request, decode, encode};
use crate::{Error, Plan, Result, Settings, Step, export};

type Planner = Arc<dyn Fn(Request, Settings) -> Result<PlanBox> + Send + Sync>;
type Connecter = Arc<dyn Fn(Connect) -> Result<abi::Message> + Send + Sync>;

#[derive(Clone)]
pub struct Plugin {
    pub description: Description,
    pub kind: Kind,
    /// It was compiled into this program, with this very SDK.
    pub is_linked: bool,
    pub(super) library: LibraryRef,
    /// In place of the library's.
    planner: Option<Planner>,
    pub(super) connecter: Option<Connecter>,
}

impl Plugin {
    /// The plugins in a library, by name.
    pub fn list(library: LibraryRef) -> Result<Vec<Plugin>> {
        let described = library.describe()().into_result().map_err(|failure| Failure::error(&failure))?;
        let mut plugins = Vec::new();
        for plugin in decode::<Vec<serde_json::Value>>(&described)? {
            let is_usable = |kind: &Kind| *kind == Kind::Step || library.connect().is_some();
            if let Some(kind) = plugin["kind"].as_str().and_then(Kind::named).filter(is_usable) {
                plugins.push(Plugin {
                    description: decode(&plugin.to_string())?,
                    kind,
                    is_linked: false,
                    library,
                    planner: None,
                    connecter: None,
                });
            }
        }
        plugins.sort_by(|left, right| left.description.name.cmp(&right.description.name));
        Ok(plugins)
    }

    /// A step whose name and options are only known at run time. `make` stands in for its `plan`.
    pub fn of_step<S: Step>(
        description: Description,
        make: impl Fn(serde_json::Value, &mut Plan) -> Result<S> + Send + Sync + 'static,
    ) -> Plugin {
        let schema = description.options.clone();
        let planner = move |request, settings| {
            export::plan_with(request, settings, |mut options, plan| {
                check_options(&schema, &mut options)?;
                make(options, plan)
            })
        };
        Plugin { planner: Some(Arc::new(planner)), ..Plugin::without_library(description, Kind::Step) }
    }

    /// As [`of_step`](Self::of_step), for a source.
    pub fn of_source<S: Source>(
        description: Description,
        make: impl Fn(serde_json::Value, &mut SourcePlan) -> Result<S> + Send + Sync + 'static,
    ) -> Plugin {
        Plugin::of_connector(description, Kind::Source, move |request| export::source_with(request, &make))
    }

    /// As [`of_step`](Self::of_step), for a sink.
    pub fn of_sink<S: Sink>(
        description: Description,
        make: impl Fn(serde_json::Value, &SinkPlan) -> Result<S> + Send + Sync + 'static,
    ) -> Plugin {
        Plugin::of_connector(description, Kind::Sink, move |request| export::sink_with(request, &make))
    }

    fn of_connector(
        description: Description,
        kind: Kind,
        connect: impl Fn(Connect) -> Result<abi::Message> + Send + Sync + 'static,
    ) -> Plugin {
        let schema = description.options.clone();
        let connecter = move |mut request: Connect| {
            check_options(&schema, &mut request.options)?;
            connect(request)
        };
        Plugin { connecter: Some(Arc::new(connecter)), ..Plugin::without_library(description, kind) }
    }

    fn without_library(description: Description, kind: Kind) -> Plugin {
        Plugin {
            description,
            kind,
            is_linked: true,
            library: export::library(),
            planner: None,
            connecter: None,
        }
    }

    /// With `thorough`, every byte that the plugin emits is checked.
    pub fn plan(&self, request: &Request, settings: &Settings, thorough: bool) -> Result<Box<dyn Planned>> {
        let name = self.description.name.as_str();
        let encoded = encode(settings);
        let plan = match &self.planner {
            Some(planner) => planner(request.clone(), settings.clone())?,
            None => without_rows(&encoded, |host| {
                self.library.plan()(name.into(), encode(request).as_rstr(), host)
            })
            .into_result()
            .map_err(|failure| Failure::error(&failure))?,
        };
        let inputs: Vec<_> = request.inputs.iter().map(|input| input.schema.clone()).collect();
        let checks = if thorough {
            Checks::Contents
        } else if self.is_linked {
            Checks::Layout
        } else {
            Checks::Shape
        };
        let assembler = Assembler::new(decode(&plan.layout())?, &inputs, checks)?;
        let reads = assembler.layout.reads.iter().map(|reads| Projection::new(reads.clone())).collect();
        Ok(Box::new(NativePlan { plan, settings: encoded, reads, assembler }))
    }
}

struct NativePlan {
    plan: PlanBox,
    /// As JSON.
    settings: RString,
    /// By input: the columns that the plugin asked for.
    reads: Vec<Projection>,
    assembler: Assembler,
}

fn outcome(delivery: Delivery) -> Result<()> {
    Notes::decode(&delivery.notes)?.failure.map_or(Ok(()), |failure| Err(Error(Box::new(failure))))
}

impl Planned for NativePlan {
    fn layout(&self) -> &Layout {
        &self.assembler.layout
    }

    fn start(&self) -> Result<Box<dyn Worker + '_>> {
        let worker = without_rows(&self.settings, |host| self.plan.start(host)).into_result();
        let worker = worker.map_err(|failure| Failure::error(&failure))?;
        Ok(Box::new(NativeWorker { plan: self, worker, has_looked_ahead: false }))
    }

    fn warnings(&self) -> Vec<String> {
        let projections = self.reads.iter().chain(&self.assembler.passed);
        let mut warnings: Vec<_> = projections.flat_map(Projection::warnings).collect();
        warnings.sort();
        warnings.dedup();
        warnings
    }

    fn close(&mut self) -> Result<()> {
        outcome(self.plan.close())
    }
}

impl NativePlan {
    /// A preview has the columns of the main input.
    fn select(&self, input: usize, batch: &Batch) -> Batch {
        self.reads.get(input).unwrap_or(&self.reads[0]).apply(batch)
    }

    fn call(
        &self,
        rows: Option<Rows<'_>>,
        downstream: &mut dyn Downstream,
        call: impl FnOnce(HostMut<'_>) -> Delivery,
    ) -> Result<Assembled> {
        let mut host = Host { settings: &self.settings, plan: Some(self), rows, downstream };
        let delivery = call(HostMut::from_ptr(&mut host, TD_Opaque));
        self.assemble(delivery, rows)
    }

    fn assemble(&self, delivery: Delivery, rows: Option<Rows<'_>>) -> Result<Assembled> {
        self.assembler.assemble(delivery, rows)
    }
}

pub(super) fn for_boundary(Batch { origins, columns }: Batch) -> abi::Batch {
    abi::Batch { origins, columns: columns.into_iter().map(|column| column.0).collect() }
}

struct NativeWorker<'p> {
    plan: &'p NativePlan,
    worker: WorkerBox,
    /// At the rows of the next `process`.
    has_looked_ahead: bool,
}

impl NativeWorker<'_> {
    /// Gives the plugin rows that it can hold at once. `selected` has the columns that it reads.
    fn process_whole(
        &mut self,
        rows: Rows<'_>,
        selected: Batch,
        downstream: &mut dyn Downstream,
    ) -> Result<Assembled> {
        let selected = for_boundary(selected);
        let looks_ahead = rows.input == 0 && matches!(self.plan.layout().flow, Flow::LookingAhead { .. });
        if looks_ahead && !std::mem::take(&mut self.has_looked_ahead) {
            outcome(self.worker.look_ahead(&selected))?;
        }
        self.plan.call(Some(rows), downstream, |host| self.worker.process(rows.input as u32, &selected, host))
    }
}

impl Worker for NativeWorker<'_> {
    fn look_ahead(&mut self, batch: &Batch) -> Result<()> {
        let selected = self.plan.select(0, batch);
        // These will reach the plugin in several runs, and it can look at only one at a time.
        if selected.bounded_runs().is_some() {
            return Ok(());
        }
        self.has_looked_ahead = true;
        outcome(self.worker.look_ahead(&for_boundary(selected)))
    }

    fn process(&mut self, rows: Rows<'_>, downstream: &mut dyn Downstream) -> Result<Assembled> {
        let selected = self.plan.select(rows.input, rows.batch);
        let Some(runs) = selected.bounded_runs() else {
            return self.process_whole(rows, selected, downstream);
        };
        for run in runs {
            let batch = &rows.batch.take(&run);
            let position = rows.position + u64::from(run[0]);
            let mut given = self.process(Rows { batch, position, ..rows }, downstream);
            // The caller will go on from this row, which it counts in the whole batch.
            if let Ok(Assembled { notes, .. }) = &mut given
                && let Some(Failure { retry_row: Some(row), .. }) = &mut notes.failure
            {
                *row += run[0] as usize;
                return given;
            }
            if !downstream.emit(given) {
                break;
            }
        }
        Ok(Assembled::default())
    }

    fn end_input(&mut self, input: usize, downstream: &mut dyn Downstream) -> Result<Assembled> {
        self.plan.call(None, downstream, |host| self.worker.end_input(input as u32, host))
    }

    fn finish(&mut self, downstream: &mut dyn Downstream) -> Result<Assembled> {
        self.plan.call(None, downstream, |host| self.worker.finish(host))
    }

    fn save(&mut self) -> Result<Option<String>> {
        let saved = self.worker.save().into_result().map_err(|failure| Failure::error(&failure))?;
        Ok(saved.into_option().map(String::from))
    }

    fn close(&mut self) -> Result<()> {
        outcome(self.worker.close())
    }
}

/// What a plugin sees of its host during one call.
struct Host<'a> {
    settings: &'a str,
    plan: Option<&'a NativePlan>,
    rows: Option<Rows<'a>>,
    downstream: &'a mut dyn Downstream,
}

fn without_rows<T>(settings: &str, call: impl FnOnce(HostMut<'_>) -> T) -> T {
    call(HostMut::from_ptr(
        &mut Host { settings, plan: None, rows: None, downstream: &mut Nowhere::default() },
        TD_Opaque,
    ))
}

impl abi::Host for Host<'_> {
    fn level(&self) -> u32 {
        abi::LEVEL
    }

    fn settings(&self) -> RStr<'_> {
        self.settings.into()
    }

    fn is_cancelled(&self) -> bool {
        self.downstream.is_cancelled()
    }

    fn emit(&mut self, delivery: Delivery) -> bool {
        let Some(plan) = self.plan else { return false };
        // A panic must not unwind into the plugin.
        let assembled = crate::export::guard(|| plan.assemble(delivery, self.rows));
        self.downstream.emit(assembled)
    }

    fn run_parts(&mut self, count: u64, parts: PartsRef<'_>) -> bool {
        let Some(plan) = self.plan else { return false };
        let rows = self.rows;
        self.downstream
            .run_parts(count, &|part, downstream| plan.call(rows, downstream, |host| parts.run(part, host)))
    }

    fn position(&self) -> ROption<u64> {
        self.rows.map(|rows| rows.position).into()
    }
}
