//! The plugin's side of the boundary: the library's one entry point, and the plugins behind it.

mod clones;
pub(crate) mod connectors;
mod counted_sink;
pub(crate) mod folder;
mod formats;
mod guard;
mod lakes;
mod opener;
mod worker;

pub(crate) use opener::Opener;

use std::sync::Arc;

use abi_stable::export_root_module;
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RResult, RStr, RString};
use clones::Clones;
pub(crate) use connectors::{sink_with, source_with};
pub(crate) use guard::{guard, guard_delivery};
use jsonmill_abi::{self as abi, Delivery, HostMut, Library, LibraryRef, Message, PlanBox, WorkerBox};
use worker::{Prepared, StepWorker};

use crate::connector::calls::{Connect, Kind};
use crate::protocol::{Description, Flow, Request, decode, encode};
use crate::{Error, Example, Plan, Result, Settings, Step, read_options};

/// What [`register!`](crate::register) hands to `inventory`.
pub struct Registration {
    name: &'static str,
    version: &'static str,
    examples: fn() -> Vec<Example>,
    describe: fn() -> Description,
    entry: EntryPoint,
}

enum EntryPoint {
    Step(fn(Request, Settings) -> Result<PlanBox>),
    Connector(Kind, fn(Connect) -> Result<Message>),
}

inventory::collect!(Registration);

impl Registration {
    /// Not for direct use.
    pub const fn new<S: Step>(
        name: &'static str,
        version: &'static str,
        examples: fn() -> Vec<Example>,
    ) -> Registration {
        Registration {
            name,
            version,
            examples,
            describe: describe_step::<S>,
            entry: EntryPoint::Step(plan_step::<S>),
        }
    }

    fn kind(&self) -> Kind {
        match self.entry {
            EntryPoint::Step(_) => Kind::Step,
            EntryPoint::Connector(kind, _) => kind,
        }
    }

    fn find(name: &str, kind: Kind) -> Option<&'static EntryPoint> {
        let found =
            inventory::iter::<Registration>().find(|plugin| plugin.name == name && plugin.kind() == kind);
        found.map(|plugin| &plugin.entry)
    }
}

/// It stands here once, so that any number of plugins can be linked into one library or host.
#[allow(unsafe_code, missing_docs, reason = "the macro exports a symbol by name")]
mod entry {
    use super::*;

    #[export_root_module]
    pub fn library() -> LibraryRef {
        Library { describe, plan, connect, take_secrets }.leak_into_prefix()
    }
}

pub use entry::library;

fn across<T>(work: impl FnOnce() -> Result<T>) -> RResult<T, RString> {
    guard(work).map_err(|error| encode(&error.0)).into()
}

extern "C" fn describe() -> RResult<RString, RString> {
    across(|| {
        let describe = |plugin: &Registration| Description {
            kind: plugin.kind().name().to_owned(),
            name: plugin.name.to_owned(),
            version: plugin.version.to_owned(),
            // An older host reads this first, and refuses the plugin in one line.
            level: abi::LEVEL,
            examples: (plugin.examples)(),
            ..(plugin.describe)()
        };
        let all = inventory::iter::<Registration>;
        let mut names = std::collections::HashSet::new();
        match all().find(|plugin| !names.insert((plugin.name, plugin.kind().name()))) {
            Some(twice) => Err(Error::fail(format!("`register!` is called twice for `{}`", twice.name))),
            None => Ok(encode(&all().map(describe).collect::<Vec<_>>())),
        }
    })
}

extern "C" fn plan(name: RStr<'_>, request: RStr<'_>, host: HostMut<'_>) -> RResult<PlanBox, RString> {
    across(|| {
        let Some(EntryPoint::Step(plan_step)) = Registration::find(&name, Kind::Step) else {
            return Err(Error::fail(format!("this library has no plugin `{name}`")));
        };
        plan_step(decode(&request)?, decode(&host.settings())?)
    })
}

extern "C" fn connect(request: RStr<'_>) -> RResult<Message, RString> {
    across(|| {
        let request: Connect = decode(&request)?;
        match Registration::find(&request.name, request.kind) {
            Some(EntryPoint::Connector(_, connect)) => connect(request),
            _ => Err(Error::fail(format!("this library has no {} `{}`", request.kind.name(), request.name))),
        }
    })
}

extern "C" fn take_secrets() -> abi_stable::std_types::RVec<RString> {
    crate::secret::take().into_iter().map(RString::from).collect()
}

/// The options that name side inputs, and for which the struct has no field.
fn unread_options<S: Step>() -> Vec<&'static str> {
    let schema = schemars::schema_for!(S::Options).to_value();
    S::SIDE_INPUTS.iter().copied().filter(|name| schema["properties"].get(name).is_none()).collect()
}

fn describe_step<S: Step>() -> Description {
    let mut options = schemars::schema_for!(S::Options).to_value();
    for name in unread_options::<S>() {
        options["properties"][name] =
            serde_json::json!({ "description": "The port to read as a side input.", "type": "string" });
    }
    Description {
        options,
        side_inputs: S::SIDE_INPUTS.iter().map(|name| name.to_string()).collect(),
        ..Description::default()
    }
}

fn plan_step<S: Step>(request: Request, settings: Settings) -> Result<PlanBox> {
    plan_with(request, settings, |mut options, plan| {
        if let Some(options) = options.as_object_mut() {
            let unread = unread_options::<S>();
            options.retain(|name, value| !(value.is_string() && unread.contains(&name.as_str())));
        }
        S::plan(read_options(options)?, plan)
    })
}

pub(crate) fn plan_with<S: Step>(
    request: Request,
    settings: Settings,
    make: impl FnOnce(serde_json::Value, &mut Plan) -> Result<S>,
) -> Result<PlanBox> {
    let mut plan = Plan::new(request.inputs, settings);
    plan.host_options = request.host;
    plan.is_merged = request.is_merged;
    plan.unchanged = request.unchanged;
    plan.placeholder = request.placeholder;
    plan.saved = request.saved;
    let step = make(request.options, &mut plan)?;
    if plan.is_contradictory {
        return Err(Error::fail(
            "its `plan` calls both `in_parallel()` and `look_ahead()`, and can have only one",
        ));
    }
    let Plan { inputs, mut layout, mut shapes, settings, is_merged, try_restoring, .. } = plan;
    // Each clone would start with all that was restored, and merging would count that many times.
    if layout.saves_state && layout.flow.merges() {
        layout.flow = Flow::InOrder { holds_rows: layout.flow.holds_rows() };
    }
    layout.keeps_records_whole &= is_merged;
    if layout.keeps_records_whole {
        for port in 0..shapes.len() {
            if let Some(root) = layout.root_of(port) {
                shapes[root].family.push(port);
            }
        }
    }
    layout.reads =
        inputs.iter().map(|input| input.list.iter().map(|read| read.source.clone()).collect()).collect();
    let prepared = Prepared {
        sides: inputs.len() - 1 + usize::from(layout.previews),
        inputs,
        shapes,
        settings: Arc::new(settings),
        is_row_wise: !layout.flow.keeps_state(),
        holds_past_the_run: request.has_state && layout.saves_state && layout.flow.holds_rows(),
        try_restoring,
    };
    let clones = Arc::new(Clones::new(step, layout.flow.merges()));
    Ok(PlanBox::from_value(
        StepPlan { clones, layout: encode(&layout), prepared: Arc::new(prepared) },
        TD_Opaque,
    ))
}

struct StepPlan<S> {
    clones: Arc<Clones<S>>,
    layout: RString,
    prepared: Arc<Prepared>,
}

impl<S: Step> abi::Plan for StepPlan<S> {
    fn layout(&self) -> RString {
        self.layout.clone()
    }

    fn start(&self, _host: HostMut<'_>) -> RResult<WorkerBox, RString> {
        across(|| {
            Ok(WorkerBox::from_value(StepWorker::new(self.clones.clone(), self.prepared.clone()), TD_Opaque))
        })
    }

    fn close(&mut self) -> Delivery {
        self.clones.close()
    }
}
