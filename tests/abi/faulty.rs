//! Plugins that go wrong on request, in a library whose memory only it can free.
#![allow(unsafe_code, reason = "an allocator, to test the boundary with")]

use std::alloc::{GlobalAlloc, Layout, System};

use jsonmill_sdk::prelude::*;

/// Its pointers lie inside the system's blocks, so freeing one on the wrong side crashes.
struct Offset;

fn padded(layout: Layout) -> (Layout, usize) {
    Layout::new::<[u8; 64]>().extend(layout).unwrap()
}

// SAFETY: each block is a system block of the padded layout, entered at the same offset both ways.
unsafe impl GlobalAlloc for Offset {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (outer, offset) = padded(layout);
        // SAFETY: the padded layout is not empty, and holds the offset.
        unsafe { System.alloc_zeroed(outer).add(offset) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (outer, offset) = padded(layout);
        // SAFETY: undoes `alloc`.
        unsafe { System.dealloc(block.sub(offset), outer) }
    }
}

#[global_allocator]
static ALLOCATOR: Offset = Offset;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    panic_in: String,
}

struct Faulty {
    panic_in: String,
    port: Port,
    /// State that the plan doesn't declare.
    rows: usize,
}

impl Faulty {
    fn pass(&self, place: &str) {
        assert!(self.panic_in != place, "broke in {place}");
    }
}

impl Clone for Faulty {
    fn clone(&self) -> Self {
        self.pass("clone");
        Faulty { panic_in: self.panic_in.clone(), ..*self }
    }
}

impl Drop for Faulty {
    fn drop(&mut self) {
        self.pass("drop");
    }
}

impl Step for Faulty {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let port = plan.port("output", Columns::input().with("note", Type::String))?;
        Ok(Faulty { panic_in: options.panic_in, port, rows: 0 }).inspect(|step| step.pass("plan"))
    }

    fn row(&mut self, _row: &Row, out: &mut Output) -> Result<()> {
        self.pass("row");
        match &*self.panic_in {
            "the process" => std::process::abort(),
            "an exit" => std::process::exit(0),
            "a print" => println!("chatter"),
            "a loop" => {
                eprintln!("looping");
                loop {
                    std::thread::park();
                }
            }
            // Lets the other threads have rows too.
            _ => std::thread::sleep(std::time::Duration::from_micros(200)),
        }
        self.rows += 1;
        out.emit(self.port, [&format!("made by another allocator: {}", self.rows)])
    }

    fn finish(&mut self, _out: &mut Output) -> Result<()> {
        self.pass("finish");
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let last = std::env::var("FAULTY_EXAMPLE").unwrap_or("the process".to_owned());
    ["nothing", &last]
        .map(|place| Example::new(place, &format!("panic_in = '{place}'")).input(r#"{"a": 1}"#))
        .into()
}

register!("faulty", Faulty, examples);
