//! A plugin written straight against the 1.0 boundary and its JSON, as a compiled one is. Like
//! frozen-1.0/, it must never change: it stands for the libraries that users already have.

use abi_stable::export_root_module;
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RResult, RStr, RString, RVec};
use jsonmill_abi::*;

#[export_root_module]
fn library() -> LibraryRef {
    Library {
        describe,
        plan,
        #[cfg(feature = "grown")]
        added: 8,
    }
    .leak_into_prefix()
}

extern "C" fn describe() -> RResult<RString, RString> {
    let unknown = r#"{"kind":"sink","name":"later","version":{}}"#;
    let step = r#"{"kind":"step","name":"double","version":"0.1.0","level":1,"options":{},"side_inputs":[],"examples":[],"later":0}"#;
    RResult::ROk(format!("[{unknown},{step}]").into())
}

extern "C" fn plan(_name: RStr<'_>, _request: RStr<'_>, host: HostMut<'_>) -> RResult<PlanBox, RString> {
    assert!(host.level() >= 1);
    #[cfg(feature = "grown")]
    assert_eq!(host.added(), 7);
    RResult::ROk(PlanBox::from_value(Double, TD_Opaque))
}

struct Double;

impl Plan for Double {
    fn layout(&self) -> RString {
        r#"{"order":"row_wise","group_by":[],"numbers_records":false,"reads":[[{"column":0}]],"document":null,"files":[],
            "ports":[{"name":"output","open":false,"members":null,"skippable":false,"key":[],"parent":null,"columns":[
                {"field":{"name":"n","type":"integer","untyped":false},"source":{"column":0}},
                {"field":{"name":"twice","type":"integer","untyped":false},"source":null}]}]}"#
            .into()
    }

    fn start(&self, _host: HostMut<'_>) -> RResult<WorkerBox, RString> {
        RResult::ROk(WorkerBox::from_value(Double, TD_Opaque))
    }

    fn close(&mut self) -> Delivery {
        Delivery::default()
    }

    #[cfg(feature = "grown")]
    fn added(&self) -> u32 {
        9
    }
}

impl Worker for Double {
    /// A negative number gets no value, which makes a batch of the wrong shape.
    fn process(&mut self, _input: u32, batch: &Batch, _host: HostMut<'_>) -> Delivery {
        let Values::Int64(numbers) = &batch.columns[0].values else { return Delivery::default() };
        let twice: Vec<_> = numbers.iter().filter(|number| **number >= 0).map(|number| number * 2).collect();
        let column = Column { values: Values::Int64(twice.into()), ..batch.columns[0].clone() };
        let emission = Emission {
            port: 0,
            parents: (0..numbers.len() as u32).collect(),
            origins: RVec::new(),
            columns: vec![column].into(),
        };
        Delivery {
            emissions: vec![emission].into(),
            notes: r#"{"warnings":[],"dropped":0,"failure":null}"#.into(),
        }
    }

    fn end_input(&mut self, _input: u32, _host: HostMut<'_>) -> Delivery {
        Delivery::default()
    }

    fn finish(&mut self, _host: HostMut<'_>) -> Delivery {
        Delivery::default()
    }

    fn close(&mut self) -> Delivery {
        Delivery::default()
    }
}
