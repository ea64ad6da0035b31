//! An output's path, with `{port}` filled in and a place for each `{column}`.

use jsonmill_sdk::host::excerpt;
use jsonmill_sdk::{Code, Error, Value};

/// The longest file name that common file systems take.
const NAME_BYTES: usize = 255;

#[derive(Clone, Default)]
pub struct Template {
    /// One more than there are columns.
    texts: Vec<String>,
    pub columns: Vec<String>,
}

impl Template {
    /// `{{` and `}}` are plain braces.
    pub fn parse(mut path: &str, port: &str) -> Result<Template, &'static str> {
        let (mut template, mut text) = (Template::default(), String::new());
        while let Some(at) = path.find(['{', '}']) {
            let (brace, after) = path[at..].split_at(1);
            text += &path[..at];
            path = match (after.strip_prefix(brace), after.split_once('}').filter(|_| brace == "{")) {
                (Some(after), _) => {
                    text += brace;
                    after
                }
                (_, Some(("port", after))) => {
                    text += port;
                    after
                }
                (_, Some((column, after))) => {
                    template.texts.push(std::mem::take(&mut text));
                    template.columns.push(column.to_owned());
                    after
                }
                _ => return Err("a brace in the path has no partner; write a plain one twice"),
            };
        }
        template.texts.push(text + path);
        Ok(template)
    }

    /// The path, if no column is in it.
    pub fn fixed(&self) -> Option<&str> {
        self.texts.first().filter(|_| self.columns.is_empty()).map(String::as_str)
    }

    /// The path, with `filler` for each column.
    pub fn with(&self, filler: impl Fn(&str) -> String, text: impl Fn(&str) -> String) -> String {
        let fillers = self.columns.iter().map(|column| filler(column)).chain([String::new()]);
        self.texts.iter().zip(fillers).map(|(own, filler)| text(own) + &filler).collect()
    }

    pub fn to_glob(&self) -> String {
        self.fixed().map_or_else(
            || self.with(|_| "*".to_owned(), glob::Pattern::escape).replace("**", "*"),
            str::to_owned,
        )
    }

    /// Writes the path for one row. A value can never lead out of its folder.
    pub fn fill<'a>(&self, values: impl Iterator<Item = Value<'a>>, path: &mut String) -> Result<(), Error> {
        path.clear();
        for ((text, column), value) in self.texts.iter().zip(&self.columns).zip(values) {
            let value = value.text().unwrap_or_default();
            let problem = match &*value {
                "" => "it is null or empty".to_owned(),
                "." | ".." => format!("it is `{value}`"),
                _ if value.contains(['/', '\\', '\0']) || (cfg!(windows) && value.contains(':')) => {
                    format!("{} holds a path separator", excerpt(&value))
                }
                _ => {
                    path.extend([text, &*value]);
                    continue;
                }
            };
            return Err(Error::reject(
                Code::BAD_VALUE,
                format!("`{column}` can't be part of a file name: {problem}"),
            ));
        }
        path.push_str(self.texts.last().map_or("", String::as_str));
        match path.split(['/', '\\']).find(|name| name.len() > NAME_BYTES) {
            Some(name) => Err(Error::reject(
                Code::BAD_VALUE,
                format!("the file name {} is over {NAME_BYTES} bytes", excerpt(name)),
            )),
            None => Ok(()),
        }
    }
}
