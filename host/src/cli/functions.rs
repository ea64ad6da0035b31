//! `jsonmill functions`: the declarations of the expression language, as a manual.

use std::fmt::Write;

use jsonmill_expr::{Function, GROUPS};
use jsonmill_sdk::did_you_mean;

use crate::{Error, Result};

fn entry(function: &Function) -> String {
    let others = match &function.names[1..] {
        [] => String::new(),
        others => format!(" Also `{}`.", others.join("`, `")),
    };
    let Function { signatures, about, example, result, .. } = function;
    format!("{}\n    {about}{others}\n    {example}  gives  {result}\n", signatures.join("\n"))
}

pub fn manual(name: Option<&str>) -> Result<String> {
    if let Some(name) = name {
        let near = || did_you_mean(name, Function::all().map(|function| function.names[0]));
        let function = Function::named(&name.to_lowercase());
        return function.map(entry).ok_or_else(|| Error::job(format!("unknown function `{name}`{}", near())));
    }
    let mut text = String::new();
    for group in &GROUPS {
        let entries: Vec<_> = group.functions.iter().map(entry).collect();
        let gap = if text.is_empty() { "" } else { "\n" };
        let _ = write!(text, "{gap}{}\n\n{}", group.title.to_uppercase(), entries.concat());
    }
    Ok(text)
}
