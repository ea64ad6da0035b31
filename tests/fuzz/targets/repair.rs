//! Repair leaves valid JSON alone, and gives the same bytes wherever its input is cut.
#![no_main]

use jsonmill::repair::Repairer;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let repairer = || Repairer::new(Default::default(), None);
    let whole = repairer().whole(text);
    if serde_json::from_slice::<serde_json::Value>(text).is_ok() {
        assert_eq!(whole, text);
    }
    let mut in_parts = repairer();
    let mut mended = Vec::new();
    let taken = in_parts.mend(&text[..text.len() / 2], false, &mut mended);
    in_parts.mend(&text[taken..], true, &mut mended);
    assert_eq!(mended, whole);
});
