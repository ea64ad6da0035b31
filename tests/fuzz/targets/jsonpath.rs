//! No path may panic, the extra spellings may not change an RFC path, and locations must lead back.
#![no_main]

use std::ops::ControlFlow;

use jsonmill_json::{Answer, Filter, Path, Pointer, Scanned, Segment};

const DOCUMENT: &str = r#"{"a":[1,2.50,"x",null,{"b":true}],"c":{"a":{},"é'\n":"a.*"}}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let document = Scanned::parse(DOCUMENT).unwrap();
    let root = document.root();
    let lenient = Path::parse(text);
    if let Ok(strict) = Path::parse_strict(text) {
        assert_eq!(lenient.as_ref(), Ok(&strict));
    }
    // Unions multiply the matches, which is the path's own wish.
    let has_few_unions = text.matches([',', '?']).count() < 8;
    if has_few_unions && let Ok(path) = lenient {
        let _ = Segment::visit_all(path.segments(), root, root, &mut |found| {
            assert_eq!(Path::parse_strict(&found.location()).unwrap().matches(root)[0].span(), found.span());
            ControlFlow::Break(())
        });
    }
    if has_few_unions && let Ok(filter) = Filter::parse(text) {
        filter.holds(&vec![Answer::One(root); filter.questions().len()], root);
    }
    if text.len() < 500
        && let Ok(pointer) = Pointer::parse(text)
        && let Ok(place) = pointer.place(root)
    {
        Scanned::parse(&(place.before + "0" + &place.after)).unwrap();
    }
});
