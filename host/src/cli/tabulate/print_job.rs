//! `--print-job`: the job that `tabulate` has put together, as a file to go on from.

use jsonmill_json::text::quote;
use serde_json::{Map, Value as Json};

use crate::hen_file::{Definitions, SOURCE_TABLE, is_true, name_of};

/// The keys of a .hen file, and how a job spells each.
const INLINE_KEYS: [(&str, &str); 11] = [
    ("tableDriverSpecification", "each"),
    ("oneOrMany", "one_or_many"),
    ("primaryKey", "primary_key"),
    ("parentTable", "parent_table"),
    ("parentKey", "parent_key"),
    ("fieldSpecificationString", "path"),
    ("fieldType", "type"),
    ("fieldFormat", "format"),
    ("fieldExpression", "expr"),
    ("fieldZone", "zone"),
    ("onUnmapped", "on_unmapped"),
];
const SWITCHES: [&str; 5] = ["outer", "required", "truncate", "inferred", "cascade"];

fn inline(members: Map<String, Json>) -> Map<String, Json> {
    let mut inline = Map::new();
    for (key, value) in members {
        if SWITCHES.contains(&key.as_str()) {
            inline.insert(key, is_true(&value).into());
        } else if !["tableName", "fieldName", SOURCE_TABLE].contains(&key.as_str()) {
            let spelled =
                INLINE_KEYS.iter().find(|(own, _)| *own == key).map(|(_, spelled)| spelled.to_string());
            inline.insert(spelled.unwrap_or(key), value);
        }
    }
    inline
}

/// Puts the definitions into a `hen` step, unless they say something that only a .hen file can.
pub fn put_inline(definitions: &Definitions, step: &mut Json) -> bool {
    let checks_coverage = definitions.head.contains_key("onUnmapped") && definitions.left_out.is_some();
    if definitions.reads_arrays() || definitions.head.contains_key("jsonRecordStructure") || checks_coverage {
        return false;
    }
    let mut head = inline(definitions.head.clone());
    for option in ["cascade", "on_unmapped"] {
        if let Some(value) = head.shift_remove(option) {
            step[option] = value;
        }
    }
    for table in &definitions.tables {
        let mut members = Json::from(inline(table.members()));
        for field in &table.fields {
            members["fields"][name_of(field)] = inline(field.as_object().cloned().unwrap_or_default()).into();
        }
        step["tables"][&table.name] = members;
    }
    true
}

fn string(text: &str) -> String {
    // JSON's escapes are TOML's too, which wants one more.
    quote(text).replace('\u{7f}', "\\u007f")
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name.to_owned() } else { string(name) }
}

fn value(json: &Json) -> String {
    match json {
        // A job would take `${` for the start of a variable.
        Json::String(text) => string(&text.replace("${", "$${")),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(value)).join(", ")),
        Json::Object(members) => format!("{{ {} }}", pairs(members).join(", ")),
        other => other.to_string(),
    }
}

fn pairs<'a>(members: impl IntoIterator<Item = (&'a String, &'a Json)>) -> Vec<String> {
    let given = members.into_iter().filter(|(_, own)| !own.is_null());
    given.map(|(name, own)| format!("{} = {}", key(name), value(own))).collect()
}

/// A table's header and its members but one, which gets a section of its own.
fn section(header: &str, table: &Json, except: &str) -> String {
    let members = table.as_object().into_iter().flatten().filter(|(name, _)| *name != except);
    let mut lines = vec![header.to_owned()];
    lines.extend(pairs(members));
    lines.join("\n") + "\n"
}

pub fn to_toml(job: &Json) -> String {
    let mut sections = Vec::new();
    for kind in ["input", "step", "output"] {
        for table in job[kind].as_array().into_iter().flatten() {
            sections.push(section(&format!("[[{kind}]]"), table, "tables"));
            for (name, inner) in table["tables"].as_object().into_iter().flatten() {
                let path = format!("{kind}.tables.{}", key(name));
                sections.push(section(&format!("[{path}]"), inner, "fields"));
                sections.push(section(&format!("[{path}.fields]"), &inner["fields"], "\0"));
            }
        }
    }
    for kind in ["state", "rejects", "limits"] {
        if job[kind].as_object().is_some_and(|members| !members.is_empty()) {
            sections.push(section(&format!("[{kind}]"), &job[kind], "\0"));
        }
    }
    sections.join("\n")
}

/// A `postgresql://` URL without its secrets, if it has any.
pub fn without_password(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    // People leave `@`, `/` and `?` unescaped in passwords, so all up to the last `@` before the settings may be one.
    let is_setting = |at: usize| {
        rest[..at].rfind('?').is_some_and(|mark| rest[mark..at].contains('=') && rest[..mark].contains('/'))
    };
    let user_end = rest.match_indices('@').map(|(at, _)| at).rfind(|&at| !is_setting(at));
    let mut plain = format!("{scheme}://");
    if let Some(end) = user_end {
        plain += rest[..end].split(':').next().unwrap_or_default();
    }
    let rest = &rest[user_end.unwrap_or(0)..];
    let (address, settings) = rest.split_once('?').unwrap_or((rest, ""));
    plain += address;
    let is_secret = |setting: &str| {
        setting
            .split('=')
            .next()
            .is_some_and(|name| name.to_lowercase().contains("password") || name.contains('%'))
    };
    let kept =
        Vec::from_iter(settings.split('&').filter(|setting| !setting.is_empty() && !is_secret(setting)));
    if !kept.is_empty() {
        plain += &format!("?{}", kept.join("&"));
    }
    Some(plain).filter(|plain| plain != url)
}

#[test]
fn a_url_loses_its_passwords_and_nothing_else() {
    let plain = |url: &str| {
        without_password(&format!("postgresql://{url}")).map(|url| url["postgresql://".len()..].to_owned())
    };
    assert_eq!(plain("ann:a@b/c?d@host:5/db?sslmode=require").unwrap(), "ann@host:5/db?sslmode=require");
    assert_eq!(plain("host/db?password=a@b&user=ann&sslpassword=c").unwrap(), "host/db?user=ann");
    assert_eq!(plain("ann@host:5/db?sslmode=require"), None);
}
