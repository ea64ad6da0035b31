//! An output's path, with `{port}` filled in and a place for each `{column}`.

use indexmap::IndexSet;
use jsonmill_sdk::batch::Array;
use jsonmill_sdk::{Code, Error, TemplatePart, Value, parse_template};

/// The longest file name that common file systems take.
const NAME_BYTES: usize = 255;

#[derive(Clone, Default)]
pub struct Template {
    /// One more than there are columns.
    texts: Vec<String>,
    pub columns: Vec<String>,
}

/// Which file each row of a batch goes to.
#[derive(Default)]
pub struct Files {
    /// By first appearance. There are none if the path is fixed.
    names: IndexSet<String, foldhash::fast::RandomState>,
    by_row: Vec<u32>,
}

impl Files {
    pub fn count(&self) -> usize {
        self.names.len().max(1)
    }

    /// The number of a row's file.
    #[inline]
    pub fn of(&self, row: usize) -> usize {
        self.by_row.get(row).map_or(0, |&file| file as usize)
    }

    pub fn name(&self, file: usize, path: &Template) -> String {
        path.fixed().unwrap_or_else(|| &self.names[file]).to_owned()
    }

    pub fn take(self, rows: &[u32]) -> Files {
        let mut taken = Files::default();
        for &file in rows.iter().filter_map(|&row| self.by_row.get(row as usize)) {
            taken.push(&self.names[file as usize]);
        }
        taken
    }

    fn push(&mut self, name: &str) {
        let file = self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.to_owned()).0);
        self.by_row.push(file as u32);
    }
}

impl Template {
    pub fn parse(path: &str, port: &str) -> Result<Template, &'static str> {
        let (mut template, mut text) = (Template::default(), String::new());
        for part in
            parse_template(path).map_err(|_| "a brace in the path has no partner; write a plain one twice")?
        {
            match part {
                TemplatePart::Text(plain) => text += plain,
                TemplatePart::Name("port") => text += port,
                TemplatePart::Name(column) => {
                    template.texts.push(std::mem::take(&mut text));
                    template.columns.push(column.to_owned());
                }
            }
        }
        template.texts.push(text);
        Ok(template)
    }

    /// `columns` has the values of the columns in the path.
    pub fn fill_all(&self, columns: &[Array], mut refuse: impl FnMut(usize, Error)) -> Files {
        let (mut files, mut path) = (Files::default(), String::new());
        for row in 0..columns.first().map_or(0, |column| column.0.rows) {
            if let Err(error) = self.fill(columns.iter().map(|column| column.get(row)), &mut path) {
                refuse(row, error);
            }
            files.push(&path);
        }
        files
    }

    /// The path, if no column is in it.
    pub fn fixed(&self) -> Option<&str> {
        self.texts.first().filter(|_| self.columns.is_empty()).map(String::as_str)
    }

    /// The path as messages show it.
    pub fn spelled(&self) -> String {
        self.with(|column| format!("{{{column}}}"), str::to_owned)
    }

    /// The path, with `filler` for each column.
    fn with(&self, filler: impl Fn(&str) -> String, text: impl Fn(&str) -> String) -> String {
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
    fn fill<'a>(&self, values: impl Iterator<Item = Value<'a>>, path: &mut String) -> Result<(), Error> {
        path.clear();
        for ((text, column), value) in self.texts.iter().zip(&self.columns).zip(values) {
            let value = value.text().unwrap_or_default();
            let problem = match &*value {
                "" => "it is null or empty".to_owned(),
                "." | ".." => format!("it is `{value}`"),
                _ if value.contains(['/', '\\', '\0']) || (cfg!(windows) && value.contains(':')) => {
                    format!("{} holds a path separator", Error::excerpt(&value))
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
                format!("the file name {} is over {NAME_BYTES} bytes", Error::excerpt(name)),
            )),
            None => Ok(()),
        }
    }
}
