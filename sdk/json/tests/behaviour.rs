use jsonmill_json::{Decimal, Ending, Fault, Path, Pointer, Scanned, Scanner, json5};

fn query(path: &str, json: &str) -> String {
    let scanned = Scanned::parse(json).unwrap();
    let found = Path::parse(path).unwrap().matches(scanned.root());
    found.iter().map(|node| node.source()).collect::<Vec<_>>().join(" ")
}

#[test]
fn extra_spellings_work_unless_strict() {
    for (path, json, wanted) in [
        ("$.first-name", r#"{"first-name":1}"#, "1"),
        ("$.@id", r#"{"@id":2}"#, "2"),
        ("@id", r#"{"@id":2}"#, "2"),
        ("$.['a']", r#"{"a":3}"#, "3"),
        ("$.a.[*]", r#"{"a":[4,5]}"#, "4 5"),
        ("a.b", r#"{"a":{"b":6}}"#, "6"),
        ("$[?@ =~ /a.C/i]", r#"["abc","xabc"]"#, r#""abc""#),
        ("$[?@ in [1, 'a']]", r#"[1.0,2,"a"]"#, r#"1.0 "a""#),
        ("$[?(@ nin [1])]", "[1,2]", "2"),
        ("$[?@.length() > 1]", "[[1],[1,2]]", "[1,2]"),
    ] {
        assert_eq!(query(path, json), wanted, "{path}");
        assert!(Path::parse_strict(path).is_err(), "{path}");
    }
    assert_eq!(Path::parse("$.a~").unwrap().ending(), Ending::Key);
    assert_eq!(Path::parse("$.a.length()").unwrap().ending(), Ending::Length);
}

#[test]
fn numbers_compare_by_all_their_digits() {
    assert_eq!(query("$[?@ == 9007199254740993]", "[9007199254740992,9007199254740993]"), "9007199254740993");
    assert_eq!(query("$[?@ > 0.1]", "[0.10,0.100000000000000000001]"), "0.100000000000000000001");
    let integer = |text| Decimal::parse(text).and_then(Decimal::to_i64);
    assert_eq!(
        ["+042", "4.2e1", "0e99", "-9223372036854775808"].map(integer),
        [42, 42, 0, i64::MIN].map(Some)
    );
    assert_eq!(["1.5", "9223372036854775808", "1e999999999999999999999", ".", "1e"].map(integer), [None; 5]);
}

#[test]
fn a_name_selects_the_last_of_a_repeated_key() {
    assert_eq!(query("$.a", r#"{"a":1,"\u0061":2}"#), "2");
}

#[test]
fn deep_input_is_refused_without_recursion() {
    let error = Scanner::new().validate(&"[".repeat(100_000)).unwrap_err();
    assert_eq!((error.fault, error.offset), (Fault::Depth(1000), 1000));
    assert!(Path::parse(&format!("$[?{}@", "(".repeat(100_000))).is_err());
    assert!(Path::parse(&".a".repeat(100_000)).is_err());
}

#[test]
fn errors_have_a_line_and_a_column() {
    let text = "{\n \"é\": tru }";
    assert_eq!(Scanner::new().validate(text).unwrap_err().position(text.as_bytes()), (2, 7));
    assert_eq!(Scanner::new().validate(r#""\ud800""#).unwrap_err().fault, Fault::Surrogate);
}

#[test]
fn json5_keeps_digits() {
    let respell =
        |text| Some(Scanned::parse(&json5::to_json(text).ok()?).ok()?.root().compact().into_owned());
    let source = "// c\n{a: +.50, 'b\"': [0x1F, 5., 'it\\'s \\x41',], /* d */ null: null,}";
    assert_eq!(respell(source).unwrap(), r#"{"a":0.50,"b\"":[31,5,"it's \u0041"],"null":null}"#);
    assert_eq!(["[,]", "NaN", "{a:b}", "010", "/* 1", "'a"].map(respell), [const { None }; 6]);
}

#[test]
fn a_pointer_splices_a_value_in() {
    let insert = |pointer, json| {
        let scanned = Scanned::parse(json).unwrap();
        Pointer::parse(pointer)
            .unwrap()
            .place(scanned.root())
            .map(|place| place.before + "9" + &place.after)
            .ok()
    };
    assert_eq!(insert("/a~1b/0", r#"{"z":1.50}"#).unwrap(), r#"{"z":1.50,"a/b":{"0":9}}"#);
    assert_eq!(insert("/a/-", r#"{"a":[]}"#).unwrap(), r#"{"a":[9]}"#);
    assert_eq!(insert("/1", "[1,2,3]").unwrap(), "[1,9,3]");
    assert_eq!(
        [insert("/3", "[1]"), insert("/a/b", r#"{"a":null}"#), insert("/a/-", "{}")],
        [None, None, None]
    );
    assert!(Pointer::parse("a").is_err() && Pointer::parse("/~2").is_err());
}

#[test]
fn only_whole_numbers_that_fit_give_an_integer() {
    let scanned = Scanned::parse(r#"[-7, 4.20e1, 1.5, 9223372036854775808, "7"]"#).unwrap();
    let integers = Vec::from_iter(scanned.root().children().map(|node| node.as_i64()));
    assert_eq!(integers, [Some(-7), Some(42), None, None, None]);
}

#[test]
fn a_scanned_text_outlives_its_scanner_its_moves_and_its_original() {
    /// It holds its bytes in place, so they move with it.
    #[derive(Clone)]
    struct InPlace([u8; 9]);

    impl AsRef<str> for InPlace {
        fn as_ref(&self) -> &str {
            std::str::from_utf8(&self.0).unwrap()
        }
    }

    let original = Box::new(Scanner::new().scan_owned(InPlace(*br#"{"a":[7]}"#)).unwrap());
    let copies = vec![*original.clone(); 3];
    drop(original);
    let source = std::thread::spawn(move || copies[2].root().get("a").unwrap().source().to_owned());
    assert_eq!(source.join().unwrap(), "[7]");
}
