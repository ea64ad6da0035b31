//! Writes elements as JSON text while they are read, by xmltodict's rules.
//!
//! Each child is written as a member when it comes. Only if a name turns out to be repeated are the members of that
//! element written again, with the repeats gathered in arrays. So there is no tree, and most text is written once.

use foldhash::HashMap;
use jsonmill_sdk::json::text::write_string;
use jsonmill_sdk::{Error, Result};

/// Some documents have their data in their names. Past this many, the names are forgotten between two records.
const MOST_NAMES_KEPT: usize = 1 << 14;

/// What is known of the name of an element or attribute.
struct KnownName {
    /// Its place in `JsonBuilder::always_arrays`.
    listed_at: Option<usize>,
    /// The last `JsonBuilder::round` in which it was met, and the child that had it then.
    round: u64,
    last_child: usize,
}

/// A name in the option `arrays`.
struct ListedName {
    name: String,
    /// An element of this name has been put into an array.
    is_met: bool,
}

struct OpenElement {
    name: usize,
    /// Where its key and its `{` stand in the JSON.
    key_at: usize,
    value_at: usize,
    /// Where its own part of `children` and of `text` begins.
    first_child: usize,
    text_at: usize,
}

/// A finished child of an open element. In the JSON it is `"name":value,`.
struct Child {
    name: usize,
    key_at: usize,
    value_at: usize,
    end: usize,
    is_repeat: bool,
    next_of_name: Option<usize>,
}

#[derive(Default)]
pub struct JsonBuilder {
    always_arrays: Vec<ListedName>,
    numbers: HashMap<Box<str>, usize>,
    names: Vec<KnownName>,
    /// Counts the searches for repeated names, so that none has to clear the marks of the one before.
    round: u64,
    json: String,
    open: Vec<OpenElement>,
    children: Vec<Child>,
    /// The text of all open elements, the innermost last.
    text: String,
    regrouped: String,
}

/// XML's rule for ASCII. Other characters are let pass. So a name needs no escapes in JSON.
pub fn check_name(name: &str) -> Result<()> {
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_:.-".contains(&byte) || !byte.is_ascii();
    let starts_well = name.starts_with(|first| !matches!(first, '0'..='9' | '.' | '-'));
    if starts_well && name.bytes().all(is_name_byte) {
        return Ok(());
    }
    let name = Error::excerpt(name);
    Err(Error::fail(format!("{name} is no valid name (a `<` in text must be written `&lt;`)")))
}

impl JsonBuilder {
    pub fn new(always_arrays: &[String]) -> JsonBuilder {
        let listed = always_arrays.iter().map(|name| ListedName { name: name.clone(), is_met: false });
        JsonBuilder { always_arrays: listed.collect(), ..JsonBuilder::default() }
    }

    /// The names in `arrays` that no element within a record has had.
    pub fn unmet_arrays(&self) -> Vec<&str> {
        let mut unmet = Vec::new();
        for listed in &self.always_arrays {
            // A name may be listed twice, and only its first place is marked.
            if !self.always_arrays.iter().any(|other| other.name == listed.name && other.is_met) {
                unmet.push(listed.name.as_str());
            }
        }
        unmet
    }

    /// Those of the latest records' elements and attributes, in the order of the alphabet.
    pub fn known_names(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.numbers.keys().map(|name| &**name));
        names.sort_unstable();
        names
    }

    /// Whether a record has begun and not ended.
    #[inline]
    pub fn is_building(&self) -> bool {
        !self.open.is_empty()
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.json.len() + self.text.len()
    }

    /// The record, once its outermost element is closed.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The outermost element begins a new record, which is its content and so doesn't have its name.
    pub fn open_element(&mut self, name: &str) -> Result<()> {
        if !self.is_building() {
            self.begin_record();
        }
        let number = self.number_of(name)?;
        let key_at = self.json.len();
        if self.is_building() {
            self.json.push('"');
            self.json.push_str(name);
            self.json.push_str("\":");
        }
        self.open.push(OpenElement {
            name: number,
            key_at,
            value_at: self.json.len(),
            first_child: self.children.len(),
            text_at: self.text.len(),
        });
        self.json.push('{');
        self.round += 1;
        Ok(())
    }

    /// Adds it to the element that was just opened, unless that has one of this name. Says whether it did.
    pub fn add_attribute(&mut self, name: &str, value: &str) -> Result<bool> {
        let number = self.number_of(name)?;
        let known = &mut self.names[number];
        if known.round == self.round {
            return Ok(false);
        }
        known.round = self.round;
        self.json.push_str("\"@");
        self.json.push_str(name);
        self.json.push_str("\":");
        write_string(&mut self.json, value);
        self.json.push(',');
        Ok(true)
    }

    pub fn add_text(&mut self, text: &str) {
        let Some(element) = self.open.last() else { return };
        // Leading space would be trimmed in the end. Dropping it here keeps indentation from piling up.
        let is_first = self.text.len() == element.text_at;
        self.text.push_str(if is_first { text.trim_start() } else { text });
    }

    pub fn close_element(&mut self) {
        let Some(element) = self.open.pop() else { return };
        if self.link_repeats(element.first_child) {
            self.gather_arrays(element.first_child);
        }
        self.children.truncate(element.first_child);

        let text = self.text[element.text_at..].trim_end();
        let has_members = self.json.len() > element.value_at + 1;
        if has_members && !text.is_empty() {
            self.json.push_str("\"#text\":");
            write_string(&mut self.json, text);
            self.json.push('}');
        } else if has_members {
            // The last member's comma.
            self.json.pop();
            self.json.push('}');
        } else {
            self.json.truncate(element.value_at);
            if text.is_empty() {
                self.json.push_str("null");
            } else {
                write_string(&mut self.json, text);
            }
        }
        self.text.truncate(element.text_at);

        if self.is_building() {
            self.children.push(Child {
                name: element.name,
                key_at: element.key_at,
                value_at: element.value_at,
                end: self.json.len(),
                is_repeat: false,
                next_of_name: None,
            });
            self.json.push(',');
        }
    }

    fn begin_record(&mut self) {
        self.json.clear();
        if self.names.len() > MOST_NAMES_KEPT {
            self.names.clear();
            self.numbers.clear();
        }
    }

    fn number_of(&mut self, name: &str) -> Result<usize> {
        if let Some(&number) = self.numbers.get(name) {
            return Ok(number);
        }
        check_name(name)?;
        let number = self.names.len();
        let listed_at = self.always_arrays.iter().position(|listed| listed.name == name);
        self.names.push(KnownName { listed_at, round: 0, last_child: 0 });
        self.numbers.insert(name.into(), number);
        Ok(number)
    }

    /// Chains the children of each name, and says whether any needs an array.
    fn link_repeats(&mut self, first_child: usize) -> bool {
        self.round += 1;
        let mut needs_array = false;
        for index in first_child..self.children.len() {
            let name = &mut self.names[self.children[index].name];
            if name.round == self.round {
                self.children[name.last_child].next_of_name = Some(index);
                self.children[index].is_repeat = true;
                needs_array = true;
            }
            if let Some(place) = name.listed_at {
                self.always_arrays[place].is_met = true;
                needs_array = true;
            }
            name.round = self.round;
            name.last_child = index;
        }
        needs_array
    }

    /// Writes the children again, with all of one name in the place of the first.
    fn gather_arrays(&mut self, first_child: usize) {
        let regrouped = &mut self.regrouped;
        regrouped.clear();
        for first in self.children[first_child..].iter().filter(|child| !child.is_repeat) {
            if first.next_of_name.is_none() && self.names[first.name].listed_at.is_none() {
                regrouped.push_str(&self.json[first.key_at..first.end]);
                regrouped.push(',');
                continue;
            }
            regrouped.push_str(&self.json[first.key_at..first.value_at]);
            regrouped.push('[');
            regrouped.push_str(&self.json[first.value_at..first.end]);
            let mut item = first;
            while let Some(next) = item.next_of_name {
                item = &self.children[next];
                regrouped.push(',');
                regrouped.push_str(&self.json[item.value_at..item.end]);
            }
            regrouped.push_str("],");
        }
        self.json.truncate(self.children[first_child].key_at);
        self.json.push_str(regrouped);
    }
}
