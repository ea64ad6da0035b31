//! The calls in both directions. No panic may leave any of them.
#![allow(missing_docs, reason = "the items that the macros generate have none")]

use abi_stable::library::RootModule;
use abi_stable::sabi_types::{RMut, RRef, VersionStrings};
use abi_stable::std_types::{RArc, RBox, ROption, RResult, RSliceMut, RStr, RString, RVec};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings, sabi_trait};

use crate::{Batch, Emission, Text};

pub type HostMut<'a> = Host_TO<'a, RMut<'a, ()>>;
pub type PartsRef<'a> = Parts_TO<'a, RRef<'a, ()>>;
pub type PlanBox = Plan_TO<'static, RBox<()>>;
pub type WorkerBox = Worker_TO<'static, RBox<()>>;
pub type PeerBox = Peer_TO<'static, RBox<()>>;
pub type DocumentRef = Document_TO<'static, RArc<()>>;

/// What a plugin library exports.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = LibraryRef)), missing_field(option))]
pub struct Library {
    /// A JSON array with the description of each plugin, or a failure.
    pub describe: extern "C" fn() -> RResult<RString, RString>,
    /// Checks a JSON request (options and inputs) for the named plugin. The error is a JSON failure.
    #[sabi(last_prefix_field)]
    pub plan:
        extern "C" fn(name: RStr<'_>, request: RStr<'_>, host: HostMut<'_>) -> RResult<PlanBox, RString>,
    /// Checks a JSON request for a connector. The answer has its peer. Since level 2.
    pub connect: extern "C" fn(request: RStr<'_>) -> RResult<Message, RString>,
    /// The secrets that its plugins have declared since the last call. Any thread may ask at any time. Since level 3.
    pub take_secrets: extern "C" fn() -> RVec<RString>,
}

impl RootModule for LibraryRef {
    declare_root_module_statics! {LibraryRef}
    const BASE_NAME: &'static str = "jsonmill_plugin";
    const NAME: &'static str = "jsonmill_plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

/// What a call produced.
#[repr(C)]
#[derive(StableAbi, Default)]
pub struct Delivery {
    /// At most one for each port.
    pub emissions: RVec<Emission>,
    /// Empty, or a JSON object of warnings, counts and any failure.
    pub notes: RString,
}

/// A step whose options and inputs have been checked.
#[sabi_trait]
pub trait Plan: Send + Sync {
    /// JSON: the columns that it reads, its ports, and the order in which it needs its rows.
    fn layout(&self) -> RString;

    /// Makes an instance for one thread. The error is a JSON failure.
    fn start(&self, host: HostMut<'_>) -> RResult<WorkerBox, RString>;

    /// Drops the author's state, and tells of a panic there. Nothing is called afterwards.
    #[sabi(last_prefix_field)]
    fn close(&mut self) -> Delivery;
}

/// One instance of a step. Dropping it before `finish` aborts it.
#[sabi_trait]
pub trait Worker: Send {
    /// Takes rows of one input. Input 0 is the main one, and flows after all others have ended.
    fn process(&mut self, input: u32, batch: &Batch, host: HostMut<'_>) -> Delivery;

    /// No more rows of this side input will come.
    fn end_input(&mut self, input: u32, host: HostMut<'_>) -> Delivery;

    /// Called on one instance, after all instances have processed their last rows.
    fn finish(&mut self, host: HostMut<'_>) -> Delivery;

    /// Drops the author's state, and tells of a panic there. Nothing is called afterwards.
    #[sabi(last_prefix_field)]
    fn close(&mut self) -> Delivery;

    /// Shows main rows that the next `process` will get, before it is their turn. Since level 2.
    fn look_ahead(&mut self, batch: &Batch) -> Delivery {
        let _ = batch;
        Delivery::default()
    }

    /// The step's state after the rows so far, as JSON, if it saves any. The error is a JSON failure. Since level 3.
    fn save(&mut self) -> RResult<ROption<RString>, RString> {
        RResult::ROk(ROption::RNone)
    }
}

/// The host, for the length of one call.
#[sabi_trait]
pub trait Host {
    /// The [`LEVEL`](crate::LEVEL) that the host was built with.
    fn level(&self) -> u32;

    /// JSON: the job's folder and variables, the limits, the memory budget and the temporary folder.
    fn settings(&self) -> RStr<'_>;

    /// Whether the job is ending, so that further work is wasted.
    fn is_cancelled(&self) -> bool;

    /// Sends rows on before the call returns. It blocks while the outputs are behind, and `false`
    /// means stop.
    fn emit(&mut self, delivery: Delivery) -> bool;

    /// Runs `count` parts on any threads, and sends their rows on in part order. `false` means stop.
    #[sabi(last_prefix_field)]
    fn run_parts(&mut self, count: u64, parts: PartsRef<'_>) -> bool;

    /// How many rows of their input stand before those of this call. Since level 2.
    fn position(&self) -> ROption<u64> {
        ROption::RNone
    }
}

/// Work on one row that can be split.
#[sabi_trait]
pub trait Parts: Send + Sync {
    /// Does one part.
    #[sabi(last_prefix_field)]
    fn run(&self, index: u64, host: HostMut<'_>) -> Delivery;
}

/// The size of a [`Document`].
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Extent {
    pub is_object: bool,
    pub bytes: u64,
    /// Elements or members.
    pub children: u64,
    pub parts: u64,
}

/// A run of small children, or one child that is large itself.
#[repr(C)]
#[derive(StableAbi)]
pub struct Part {
    /// The position of its first child.
    pub first: u64,
    pub nested: ROption<DocumentRef>,
    /// The key of a nested member, as JSON.
    pub key: RString,
}

/// An array or object that is not in memory. The host has validated and indexed it.
#[sabi_trait]
pub trait Document: Clone + Send + Sync {
    /// Empty, or the JSON failure that says why this is no valid document. Then only `read_at` works.
    fn failure(&self) -> RStr<'_>;

    fn extent(&self) -> Extent;

    fn part(&self, index: u64) -> Part;

    /// A run of small children, as an array or object of its own. The error is a message.
    fn read_part(&self, index: u64) -> RResult<Text, RString>;

    /// Fills `buffer` with the source from `offset` on. The error is a message.
    #[sabi(last_prefix_field)]
    fn read_at(&self, offset: u64, buffer: RSliceMut<'_, u8>) -> RResult<(), RString>;

    /// How many lines below the start of the top-level value a part starts; without a part, this
    /// container. Since level 2.
    fn lines_down(&self, part: ROption<u64>) -> u64 {
        let _ = part;
        0
    }
}

/// A call to a [`Peer`], or its answer.
#[repr(C)]
#[derive(StableAbi, Default)]
pub struct Message {
    pub json: RString,
    pub rows: ROption<Batch>,
    pub bytes: RVec<u8>,
    pub peer: ROption<PeerBox>,
}

/// A connector, or something that it has begun, such as a transaction. Dropping it aborts that. Since level 2.
#[sabi_trait]
pub trait Peer: Send + Sync {
    /// The error is a JSON failure.
    #[sabi(last_prefix_field)]
    fn call(&self, message: &Message) -> RResult<Message, RString>;
}
