//! Workbooks that are spelled out here. tests/interop reads those of openpyxl and LibreOffice.

use std::io::{Cursor, Write};

use jsonmill_sdk::testing::read_format;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const SHARED_STRINGS: &str = "<sst><si><t/></si>
    <si><r><t>a_x000D_&amp;</t></r><r><t> _x005F_x0041__xD83D__xDE00__x</t></r><rPh><t>hint</t></rPh></si></sst>";
/// The styles 1 to 3 show a date, a date and time, and a time of day.
const STYLES: &str = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="d.m.yy h:mm"/></numFmts>
    <cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>
    <cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="164"/><xf numFmtId="20"/></cellXfs></styleSheet>"#;

fn workbook_with(sheet: &str) -> Vec<u8> {
    let related = |id: &str, kind: &str, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="urn:example/{kind}" Target="{target}"/>"#)
    };
    let relationships = [
        related("1", "worksheet", "missing.xml"),
        related("2", "worksheet", "/xl/sheet.xml"),
        related("3", "styles", "../xl/styles.xml"),
        related("4", "sharedStrings", "sharedStrings.xml"),
    ];
    let sheets = r#"<w><sheet name="old" state="hidden" r:id="1"/><sheet name="Stock" r:id="2"/>
        <calcPr fullCalcOnLoad="1"/></w>"#;
    let parts = [
        ("_rels/.rels", &related("1", "officeDocument", "xl/workbook.xml")[..]),
        ("xl/_rels/workbook.xml.rels", &format!("<r>{}</r>", relationships.concat())),
        ("xl/workbook.xml", sheets),
        ("xl/styles.xml", STYLES),
        ("xl/SharedStrings.xml", SHARED_STRINGS),
        ("xl/sheet.xml", sheet),
    ];
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        archive
            .start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))
            .unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Rows of cells between `|`. Each is XML if it starts with `<`, and otherwise a number or a text.
fn workbook(rows: &[&str]) -> Vec<u8> {
    let cell = |cell: &str| match cell {
        _ if cell.starts_with('<') => cell.to_owned(),
        _ if cell.parse::<f64>().is_ok() => format!("<x:c><x:v>{cell}</x:v></x:c>"),
        _ => format!(r#"<c t="inlineStr"><is><t>{cell}</t></is></c>"#),
    };
    let rows = rows.iter().map(|row| format!("<row>{}</row>", String::from_iter(row.split('|').map(cell))));
    workbook_with(&format!("<worksheet><sheetData>{}</sheetData></worksheet>", String::from_iter(rows)))
}

fn rows(options: &str, rows: &[&str]) -> Vec<String> {
    read_format("xlsx", options, workbook(rows)).unwrap().rows
}

/// The values of a sheet of one column.
fn column(cells: &[&str]) -> String {
    let rows = rows("nulls = ['#N/A']", &[&["v"], cells].concat());
    Vec::from_iter(rows.iter().map(|row| &row[r#"{"v":"#.len()..row.len() - 1])).join(" ")
}

fn failure(options: &str, file: &[u8]) -> String {
    read_format("xlsx", options, file).unwrap_err().to_string()
}

#[test]
fn numbers_keep_their_digits_and_lose_excels_noise() {
    assert_eq!(column(&["19.899999999999999", "4", "1E+3"]), "19.9 4 1000");
    assert_eq!(column(&["9007199254740993", "0.5"]), "9007199254740993 0.5");
    assert_eq!(column(&["12345678901234567890.12", "1"]), "12345678901234567890.12 1");
    assert_eq!(column(&["1", r#"<c t="e"><v>#N/A</v></c>"#, r#"<c t="s"><v>0</v></c>"#, "2"]), "1 2");
    assert_eq!(
        column(&["1", r#"<c t="b"><v>1</v></c>"#, r#"<c t="e"><v>#REF!</v></c>"#]),
        r##""1" "true" "#REF!""##
    );
}

#[test]
fn a_style_makes_a_number_a_date() {
    let styled = |style: u8, serial: f64| format!(r#"<c s="{style}"><v>{serial}</v></c>"#);
    assert_eq!(
        column(&[&styled(1, 46053.0), r#"<c t="d"><v>2026-02-01</v></c>"#]),
        r#""2026-01-31" "2026-02-01""#
    );
    assert_eq!(column(&[&styled(2, 46053.0)]), r#""2026-01-31T00:00:00Z""#);
    let hidden_time = [styled(1, 46053.5), styled(1, 46054.0)];
    assert_eq!(
        column(&[&hidden_time[0], &hidden_time[1]]),
        r#""2026-01-31T12:00:00Z" "2026-02-01T00:00:00Z""#
    );
    assert_eq!(column(&[&styled(3, 0.75)]), r#""18:00:00""#);
}

#[test]
fn a_string_is_its_runs_without_escapes_and_hints() {
    assert_eq!(column(&[r#"<c t="s"><v>1</v></c>"#]), r#""a\r& _x0041_😀_x""#);
}

#[test]
fn the_header_is_found_below_titles_and_away_from_the_corner() {
    let expected = [r#"{"a":1,"column_3":null,"b":2}"#, r#"{"a":3,"column_3":4,"b":null}"#];
    let sheet = ["Stock of March", "", "|a||b", "|1||2", "", "|3|4"];
    assert_eq!(rows("", &sheet), expected);
    assert_eq!(rows("skip_rows = 2", &sheet), expected);
    assert_eq!(rows("header = false\nnames = ['a', 'column_3', 'b']\nskip_rows = 3", &sheet), expected);
    assert_eq!(rows("", &["|v", "x|1"]), [r#"{"column_1":"x","v":1}"#]);
    assert!(rows("", &[]).is_empty());
}

#[test]
fn a_row_that_would_lose_a_value_is_rejected() {
    let formulas = r#"<c><f>1+1</f><v>2</v></c>|<c t="str"><f>""</f><v/></c>"#;
    let sheet = workbook(&["a|b", formulas, "1|2|late", "1|<c><f>A4</f><v/></c>", "<c><f>1</f><v>0</v></c>"]);
    let read = read_format("xlsx", "", &sheet).unwrap();
    assert_eq!(read.rows, [r#"{"a":2,"b":null}"#]);
    assert!(read.rejects[0].contains("C3 has `late`"), "{:?}", read.rejects);
    assert!(read.rejects[2].contains("A5 was never calculated"), "{:?}", read.rejects);
    assert!(read.rejects[1].contains("B4 was never calculated"), "{:?}", read.rejects);
}

#[test]
fn a_cut_or_damaged_workbook_fails() {
    let file = workbook(&["a", "1234567"]);
    for length in (0..file.len()).step_by(7) {
        failure("", &file[..length]);
    }
    let mut changed = file.clone();
    changed[file.windows(7).position(|bytes| bytes == b"1234567").unwrap()] = b'7';
    assert!(failure("", &changed).contains("damaged"));

    assert!(failure("", &workbook_with("<worksheet><sheetData><row/>")).contains("ends early"));
    let message = failure("", &workbook(&["a", r#"<c t="s"><v>2</v></c>"#]));
    assert!(message.contains("sheet `Stock`, row 2: "), "{message}");
    assert!(failure("", &workbook(&[r#"<c r="B1"/><c r="A1"/>"#])).contains("out of order"));
    assert!(failure("", b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1").contains("password"));
    assert!(failure("sheet = 'Stok'", &file).contains("did you mean `Stock`?"));
}
