//! Of each cell style, the one thing that changes a value: what it shows a number as.

use std::collections::HashMap;

use jsonmill_sdk::Result;
use quick_xml::events::BytesStart;

use super::package::{Package, XmlToken, attribute, damaged, required_attribute};
use super::serial::ShownAs;

fn format_number(tag: &BytesStart) -> Result<u32> {
    let number = attribute(tag, "numFmtId")?.map_or(Ok(0), |number| number.parse());
    number.map_err(|_| damaged("a format's number is invalid"))
}

/// In the order by which cells refer to them.
pub fn read_styles(package: &mut Package, part: &str) -> Result<Vec<ShownAs>> {
    let mut custom_formats = HashMap::new();
    let mut format_numbers = Vec::new();
    // Other lists, such as that for conditional formatting, have elements of the same names.
    let mut is_in_formats = false;
    let mut is_in_cell_styles = false;
    package.read_held_part(part, |token| {
        match token {
            XmlToken::Start("numFmts", _) => is_in_formats = true,
            XmlToken::End("numFmts") => is_in_formats = false,
            XmlToken::Start("cellXfs", _) => is_in_cell_styles = true,
            XmlToken::End("cellXfs") => is_in_cell_styles = false,
            XmlToken::Start("numFmt", tag) if is_in_formats => {
                let shown_as = ShownAs::of_code(&required_attribute(tag, "formatCode")?);
                custom_formats.insert(format_number(tag)?, shown_as);
            }
            XmlToken::Start("xf", tag) if is_in_cell_styles => format_numbers.push(format_number(tag)?),
            _ => {}
        }
        Ok(())
    })?;
    let shown_as = |number| custom_formats.get(&number).copied().unwrap_or(ShownAs::of_built_in(number));
    Ok(format_numbers.into_iter().map(shown_as).collect())
}
