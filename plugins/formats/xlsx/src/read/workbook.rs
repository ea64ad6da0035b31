//! What a workbook says of itself: its sheets, where its strings and styles are, and from when it counts days.

use std::collections::HashMap;

use jsonmill_sdk::{Error, Result, did_you_mean};
use quick_xml::events::BytesStart;

use super::package::{Package, XmlToken, attribute, damaged, required_attribute};
use super::serial::DateSystem;

pub struct Worksheet {
    pub name: String,
    pub part: String,
    is_hidden: bool,
}

pub struct Workbook {
    /// Without the sheets that are only a chart.
    sheets: Vec<Worksheet>,
    pub strings_part: Option<String>,
    pub styles_part: Option<String>,
    pub date_system: DateSystem,
    /// Its writer asks that all formulas be calculated when it is opened.
    pub needs_calculation: bool,
}

impl Workbook {
    pub fn read(package: &mut Package) -> Result<Workbook> {
        let main = package.relationships("")?.into_iter().find(|related| related.kind == "officeDocument");
        let main = main.ok_or_else(|| damaged("it has no main part"))?.part;
        let relationships = package.relationships(&main)?;
        let by_id = HashMap::<_, _>::from_iter(relationships.iter().map(|related| (&related.id, related)));
        let part_of_kind = |kind: &str| {
            let found = relationships.iter().find(|related| related.kind == kind);
            found.map(|related| related.part.clone())
        };

        let mut workbook = Workbook {
            sheets: Vec::new(),
            strings_part: part_of_kind("sharedStrings"),
            styles_part: part_of_kind("styles"),
            date_system: DateSystem::From1900,
            needs_calculation: false,
        };
        package.read_held_part(&main, |token| {
            match token {
                XmlToken::Start("workbookPr", tag) if is_set(tag, "date1904")? => {
                    workbook.date_system = DateSystem::From1904;
                }
                XmlToken::Start("calcPr", tag) => workbook.needs_calculation = is_set(tag, "fullCalcOnLoad")?,
                XmlToken::Start("sheet", tag) => {
                    let name = required_attribute(tag, "name")?;
                    let id = required_attribute(tag, "id")?;
                    let is_hidden = attribute(tag, "state")?.is_some_and(|state| state != "visible");
                    match by_id.get(&id) {
                        Some(related) if related.kind == "worksheet" => {
                            workbook.sheets.push(Worksheet { name, part: related.part.clone(), is_hidden });
                        }
                        // Excel lists old macro modules as hidden sheets without a part.
                        None if !is_hidden => return Err(damaged(format!("the sheet `{name}` has no part"))),
                        _ => {}
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(workbook)
    }

    /// Without a name, the first that a person sees.
    pub fn sheet(&self, name: Option<&str>) -> Result<&Worksheet> {
        let Some(name) = name else {
            let first = self.sheets.iter().find(|sheet| !sheet.is_hidden).or(self.sheets.first());
            return first.ok_or_else(|| Error::fail("the workbook has no sheet of cells"));
        };
        // Excel itself ignores case in these names.
        let lower_case = name.to_lowercase();
        self.sheets.iter().find(|sheet| sheet.name.to_lowercase() == lower_case).ok_or_else(|| {
            let hint = did_you_mean(name, self.sheets.iter().map(|sheet| &sheet.name));
            Error::fail(format!("there is no sheet `{name}`{hint}"))
        })
    }

    pub fn count_of_sheets(&self) -> usize {
        self.sheets.len()
    }
}

fn is_set(tag: &BytesStart, flag: &str) -> Result<bool> {
    Ok(matches!(attribute(tag, flag)?.as_deref(), Some("1" | "true")))
}
