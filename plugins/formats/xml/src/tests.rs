use jsonmill_sdk::testing::read_format;

fn rows(options: &str, xml: impl AsRef<[u8]>) -> Vec<String> {
    read_format("xml", options, xml.as_ref()).unwrap().rows
}

fn failure(options: &str, xml: impl AsRef<[u8]>) -> String {
    read_format("xml", options, xml.as_ref()).unwrap_err().to_string()
}

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}

#[test]
fn repeats_are_gathered_in_the_place_of_the_first_and_text_comes_last() {
    assert_eq!(
        rows("", "<a b='1'> x <b>1</b><c><b/></c>y<b k='\"'>2</b><b/> </a>"),
        [r##"{"a":{"@b":"1","b":["1",{"@k":"\"","#text":"2"},null],"c":{"b":null},"#text":"x y"}}"##]
    );
    assert_eq!(rows("arrays = ['a', 'b']", "<a><b/></a>"), [r#"{"a":[{"b":[null]}]}"#]);
    assert_eq!(rows("record = 'b'", "<a><b/><c><b>t</b></c></a>"), ["null", r#""t""#]);
}

#[test]
fn line_ends_and_attributes_are_normalized() {
    assert_eq!(
        rows("", "<a k='1\r\n2\t3&#10;&amp;lt;&lt;'>1\r\n2\r3&#13;4</a>"),
        [r##"{"a":{"@k":"1 2 3\n&lt;<","#text":"1\n2\n3\r4"}}"##]
    );
}

#[test]
fn the_encoding_comes_from_the_mark_the_option_or_the_declaration() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
    let expected = [r#"{"a":"é"}"#];
    assert_eq!(rows("", "\u{feff}<a>é</a>"), expected);
    assert_eq!(rows("", utf16("\u{feff}<?xml version='1.0' encoding='UTF-8'?><a>é</a>")), expected);
    assert_eq!(rows("", utf16("<?xml version='1.0' encoding='UTF-16'?><a>é</a>")), expected);
    assert_eq!(rows("", "<?xml version='1.0' encoding='utf-16'?><a>é</a>"), expected);
    assert_eq!(rows("", b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>"), expected);
    assert_eq!(rows("encoding = 'windows-1252'", b"<a>\xe9</a>"), expected);
    assert!(failure("", b"<a>\n\n\xe9</a>").contains("line 3: the text is not UTF-8"));
}

#[test]
fn the_doctype_gives_entities_and_defaults() {
    let xml = r#"<!DOCTYPE a SYSTEM "a[1].dtd" [
        <!-- <!ENTITY firm "no"> --> <!ELEMENT a (b | (c, d)*)>
        <!ENTITY firm "Nuts &amp; Bolts&#33;"> <!ENTITY firm "later"> <!ENTITY b '<b>&firm;</b>'>
        <!ATTLIST b unit (kg | g) "kg" id ID #IMPLIED v CDATA #FIXED '1'>
    ]><a by="&firm;">&b;<b unit="g"/></a>"#;
    let first = r##"{"@unit":"kg","@v":"1","#text":"Nuts & Bolts!"}"##;
    let expected = format!(r#"{{"a":{{"@by":"Nuts & Bolts!","b":[{first},{{"@unit":"g","@v":"1"}}]}}}}"#);
    assert_eq!(rows("", xml), [expected]);
}

#[test]
fn entities_neither_reach_out_nor_grow_without_bound() {
    let external = "<!DOCTYPE a [<!ENTITY x SYSTEM 'other.txt'>]>";
    assert!(failure("", format!("{external}<a>&x;</a>")).contains("never read"));
    assert!(failure("", format!("{external}<a k='&x;'/>")).contains("never read"));
    assert!(failure("", "<!DOCTYPE a [<!ENTITY x '&x;'>]><a>&x;</a>").contains("refers to itself"));

    let mut doctype = format!("<!DOCTYPE a [<!ENTITY e0 '{}'>", "ha".repeat(50));
    for level in 1..10 {
        doctype += &format!("<!ENTITY e{level} '{}'>", format!("&e{};", level - 1).repeat(10));
    }
    assert!(failure("", format!("{doctype}]><a>&e9;</a>")).contains("times as large"));
    assert!(failure("", format!("{doctype}]><a k='&e9;'/>")).contains("times as large"));
}

#[test]
fn a_fault_is_named_with_its_line() {
    let faults = [
        ("<b></c>", "expected `</b>`"),
        ("<!ELEMENT b ANY>", "no markup"),
        ("</a></a>", "closes no element"),
        ("1 & 2", "`&amp;`"),
        ("&nbsp;", "not declared"),
        ("<b k='1' k='2'/>", "twice"),
        ("<b k='1/><b k='/>", "a quote is missing"),
        ("<1/>", "no valid name"),
        ("\0\0", "U+0000"),
        ("</a><a>", "second document"),
        ("</a>more", "outside the root"),
        (&"<b>".repeat(1000), "raise `depth`"),
    ];
    // The padding takes the fault into a later chunk.
    let padding = format!("<!--{}-->\r\n", "x".repeat(1000)).repeat(70);
    for (fault, expected) in faults {
        let message = failure("", format!("<a>{padding}{fault}<z/></a>"));
        assert!(message.contains("line 71: ") && message.contains(expected), "{fault}: {message}");
    }
}

#[test]
fn no_part_of_a_document_passes_for_the_whole() {
    let xml = "<?xml version='1.0'?><!DOCTYPE a [<!ENTITY e 'é'>]><a><b k='1'>&e;<![CDATA[<]]></b><!-- c --><b/></a>";
    assert_eq!(rows("record = 'b'", xml).len(), 2);
    for length in 0..xml.len() {
        failure("record = 'b'", &xml.as_bytes()[..length]);
    }
}

#[test]
fn a_token_may_be_longer_than_the_window() {
    let long = "é>".repeat(70_000);
    let xml = format!("<!DOCTYPE a [<!--{long}-->]><a k='{long}'><!--{long}--><![CDATA[{long}]]>{long}</a>");
    assert_eq!(rows("", xml), [format!(r##"{{"a":{{"@k":"{long}","#text":"{long}{long}"}}}}"##)]);
}
