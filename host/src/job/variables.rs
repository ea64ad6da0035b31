//! `${name}` and `${env:NAME}` in a job's strings. They expand after parsing, so a value can never
//! change the job's structure.

use std::env::VarError;

use jsonmill_sdk::did_you_mean;
use serde_json::{Map, Value as Json};

use super::{JobOptions, JobText};
use crate::{Error, Result};

struct Variables<'a> {
    declared: Map<String, Json>,
    environment: Option<&'a [(String, String)]>,
}

impl Variables<'_> {
    fn environment(&self, name: &str) -> Result<String, VarError> {
        let given =
            |all: &[(String, String)]| all.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone());
        self.environment.map_or_else(|| std::env::var(name), |all| given(all).ok_or(VarError::NotPresent))
    }
}

pub fn expand(job: &mut Json, options: &JobOptions, source: &mut JobText) -> Result<()> {
    let overrides = &options.variables;
    let declared = job["vars"].as_object().cloned().unwrap_or_default();
    if let Some((name, _)) = overrides.iter().find(|(name, _)| !declared.contains_key(name)) {
        return Err(Error::job(format!(
            "the job declares no variable `{name}` under [vars]{}",
            did_you_mean(name, declared.keys())
        )));
    }
    let mut variables = Variables { declared: Map::new(), environment: options.environment.as_deref() };
    for (name, mut value) in declared {
        match overrides.iter().rfind(|given| given.0 == name) {
            Some((_, text)) => {
                value = typed_like(&value, text).map_err(|wanted| {
                    Error::job(format!(
                        "the variable `{name}` must be {wanted} like its default, not `{text}`"
                    ))
                })?
            }
            None => expand_value(&mut value, &variables, &mut vec!["vars".to_owned(), name.clone()], source)?,
        }
        variables.declared.insert(name, value);
    }
    for (key, value) in job.as_object_mut().into_iter().flatten() {
        match value {
            Json::Object(declared) if key == "vars" => declared.clone_from(&variables.declared),
            _ => expand_value(value, &variables, &mut vec![key.clone()], source)?,
        }
    }
    Ok(())
}

fn typed_like(default: &Json, text: &str) -> Result<Json, &'static str> {
    let parsed = || {
        text.parse().ok().or_else(|| Some(toml::from_str::<Json>(&format!("v = {text}")).ok()?["v"].take()))
    };
    match default {
        Json::Bool(_) => text.trim().to_lowercase().parse().map(Json::Bool).map_err(|_| "true or false"),
        Json::Number(number) if number.is_f64() => parsed().filter(Json::is_number).ok_or("a number"),
        Json::Number(_) => text.trim().parse::<i64>().map(Json::from).map_err(|_| "a whole number"),
        Json::Array(_) => parsed().filter(Json::is_array).ok_or("a list such as [1, 2]"),
        Json::Object(_) => parsed().filter(Json::is_object).ok_or("a table such as { a = 1 }"),
        _ => Ok(text.into()),
    }
}

fn expand_value(
    value: &mut Json,
    variables: &Variables,
    path: &mut Vec<String>,
    source: &mut JobText,
) -> Result<()> {
    let children: Vec<(String, &mut Json)> = match value {
        Json::String(text) if text.contains("${") => {
            let here = || path.iter().fold(source.root(), |place, key| place.at(key));
            let expanded = expand_text(text, variables).map_err(|problem| here().error(problem))?;
            let names = text.split("${env:").skip(1).filter_map(|rest| rest.split('}').next());
            source.environment.values.extend(names.filter_map(|name| variables.environment(name).ok()));
            *text = expanded;
            source.note_expansion(path, text);
            return Ok(());
        }
        Json::Array(items) => {
            items.iter_mut().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Json::Object(members) => members.iter_mut().map(|(key, member)| (key.clone(), member)).collect(),
        _ => Vec::new(),
    };
    for (key, child) in children {
        path.push(key);
        expand_value(child, variables, path, source)?;
        path.pop();
    }
    Ok(())
}

fn expand_text(mut rest: &str, variables: &Variables) -> Result<String, String> {
    // Each variable can double the one before it.
    const MOST_BYTES: usize = 16 << 20;
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text += before;
        if before.ends_with('$') {
            text.push('{');
            rest = after;
            continue;
        }
        let (name, after) =
            after.split_once('}').ok_or("`${` has no closing `}`; write `$${` for a plain one")?;
        text += &match (name.strip_prefix("env:"), variables.declared.get(name)) {
            (Some(name), _) => {
                variables.environment(name).map_err(|error| format!("can't expand `{name}`: {error}"))?
            }
            (_, Some(Json::String(value))) => value.clone(),
            (_, Some(value)) => value.to_string(),
            _ => {
                return Err(format!(
                    "the variable `{name}` is not declared under [vars]{}",
                    did_you_mean(name, variables.declared.keys())
                ));
            }
        };
        if text.len() > MOST_BYTES {
            return Err("this string expands to more than 16 MiB".to_owned());
        }
        rest = after;
    }
    Ok(text + rest)
}

#[test]
fn values_are_not_expanded_again() {
    let declared = Map::from_iter([("a".to_owned(), "${b}".into()), ("n".to_owned(), 7.into())]);
    let variables = Variables { declared, environment: None };
    assert_eq!(expand_text("$.x ${a} $${a} ${n}", &variables).unwrap(), "$.x ${b} ${a} 7");
    assert!(expand_text("${b}", &variables).is_err() && expand_text("${a", &variables).is_err());
}
