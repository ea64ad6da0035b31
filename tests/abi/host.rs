//! The real loader, with just enough of a host around it to send one batch through a plugin.

#[allow(dead_code)]
#[path = "../../host/src/plugins/load.rs"]
mod load;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::RStr;
use jsonmill_abi::*;

struct Bare;

impl Host for Bare {
    fn level(&self) -> u32 {
        LEVEL
    }

    fn settings(&self) -> RStr<'_> {
        "{}".into()
    }

    fn is_cancelled(&self) -> bool {
        false
    }

    fn emit(&mut self, _delivery: Delivery) -> bool {
        false
    }

    fn run_parts(&mut self, _count: u64, _parts: PartsRef<'_>) -> bool {
        false
    }
}

fn main() {
    let Ok(library) = load::open(std::env::args().nth(1).unwrap().as_ref()) else {
        panic!("the library was refused")
    };
    let plan = library.plan()("double".into(), "{}".into(), HostMut::from_ptr(&mut Bare, TD_Opaque)).unwrap();
    #[cfg(feature = "grown")]
    println!("field {:?}, method {}", library.added(), plan.added());

    let (validity, texts, documents) = Default::default();
    let column = Column {
        type_tag: 1,
        flags: 0,
        rows: 1,
        validity,
        values: Values::Int64(vec![21].into()),
        texts,
        documents,
    };
    let batch = Batch { origins: vec![Origin::default()].into(), columns: vec![column].into() };
    let mut worker = plan.start(HostMut::from_ptr(&mut Bare, TD_Opaque)).unwrap();
    if let Values::Int64(twice) =
        &worker.process(0, &batch, HostMut::from_ptr(&mut Bare, TD_Opaque)).emissions[0].columns[0].values
    {
        println!("twice {}", twice[0]);
    }
}
