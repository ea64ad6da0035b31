//! A JSONPath filter that takes a row for an object, without building more of it than is asked about.
//!
//! A filter's *questions* are the paths in it that start at `@`. Each is answered from a `json` column's own
//! document, or from a small object of the other columns that the filter names.

use std::ops::ControlFlow;
use std::sync::Arc;

use jsonmill_sdk::did_you_mean;
use jsonmill_sdk::json::{Answer, Filter, Question, Scanned, Scanner, Segment, text};
use jsonmill_sdk::prelude::*;

/// What a question of the filter is about.
#[derive(Clone)]
enum Subject {
    /// The object of the row's other columns.
    Row,
    /// A date or timestamp in that object.
    Instant,
    /// A CSV cell without a type in that object.
    UntypedText,
    Document(DocumentColumn),
    /// Whether the row has this column, which the data decides. The second holds all such columns.
    Presence(DocumentColumn, Column),
}

#[derive(Clone)]
pub struct RowFilter {
    filter: Arc<Filter>,
    variables: Arc<Scanned>,
    /// For each question of the filter.
    subjects: Vec<Subject>,
    /// The other columns that the filter names, each with its key in quotes.
    members: Vec<(String, Column)>,
    open: Option<Column>,
    /// A buffer for the object of the row's columns.
    object: String,
    scanner: Scanner,
    pub warnings: Vec<String>,
}

impl RowFilter {
    pub fn plan(source: &str, plan: &mut Plan) -> Result<Self> {
        let wrong = |problem: String| Error::option("when", problem);
        let filter = Filter::parse(source).map_err(|error| wrong(format!("invalid condition: {error}")))?;
        let variables = Scanned::parse(&plan.settings().variables).map_err(Error::fail)?;
        if let Some(name) = filter
            .root_paths()
            .filter_map(|path| path.first()?.as_name())
            .find(|name| variables.root().get(name).is_none())
        {
            let near = did_you_mean(name, variables.root().children().filter_map(Node::name));
            return Err(wrong(format!(
                "`$` holds the job's variables (the row is `@`), and none is named `{name}`{near}"
            )));
        }
        let mut subjects = Vec::new();
        let mut names = Vec::new();
        let mut documents = Vec::new();
        let mut open = None;
        let mut warnings = Vec::new();
        for question in filter.questions() {
            let Some(name) = question.segments.first().and_then(Segment::as_name) else {
                // A path such as `@.*` may need any column.
                names.extend(plan.fields().iter().map(|field| field.name().to_owned()));
                open = plan.open_columns(&[]);
                subjects.push(Subject::Row);
                continue;
            };
            let hint = if plan.field("json").is_ok() {
                format!(" (in the document it is `@.json.{name}`)")
            } else {
                String::new()
            };
            let field = plan.field(name).map_err(|error| wrong(format!("{error}{hint}")))?;
            if field.column_type() == Type::String && !field.is_untyped_text() && question.meets_number {
                warnings.push(format!("`{name}` is text, which no number equals or exceeds; give it a type, as in `types = {{ {name} = \"number\" }}`"));
            }
            let known = documents.iter().find(|(known, _)| *known == field).map(|(_, column)| *column);
            subjects.push(match field.column_type() {
                Type::Json => {
                    let is_fixed = plan.fields().contains(&field);
                    let column = known.map_or_else(|| plan.document(name), Ok)?;
                    documents.push((field, column));
                    // An open column that a row lacks reads as null, which `@.name` alone must not take for present.
                    let tests_presence = !is_fixed && question.is_counted && question.segments.len() == 1;
                    let all_open = if tests_presence { plan.open_columns(&[]) } else { None };
                    match all_open {
                        Some(all) => Subject::Presence(column, all),
                        None => Subject::Document(column),
                    }
                }
                other => {
                    names.push(name.to_owned());
                    if matches!(other, Type::Date | Type::Timestamp) {
                        Subject::Instant
                    } else if field.is_untyped_text() {
                        Subject::UntypedText
                    } else {
                        Subject::Row
                    }
                }
            });
        }
        let names: indexmap::IndexSet<_> = names.into_iter().collect();
        let members =
            names.iter().map(|name| Ok((text::quote(name), plan.column(name)?))).collect::<Result<_>>()?;

        let filter = Arc::new(filter);
        let variables = Arc::new(variables);
        let scanner = Scanner::new().with_depth(usize::MAX);
        Ok(RowFilter { filter, variables, subjects, members, open, object: String::new(), scanner, warnings })
    }

    pub fn holds(&mut self, row: &Row, out: &mut Output) -> Result<bool> {
        let RowFilter { object, scanner, .. } = self;
        object.clear();
        // Beside the row stands a null, for columns that hold no document.
        object.push_str("[null,{");
        for (key, column) in &self.members {
            object.extend([key, ":"]);
            row.get(*column).write_json(object);
            object.push(',');
        }
        if let Some(Value::Json(members)) = self.open.map(|column| row.get(column)) {
            object.push_str(text::inside_quotes(members.as_str()));
        }
        object.truncate(object.trim_end_matches(',').len());
        object.push_str("}]");
        let pair = scanner.scan(object).map_err(Error::fail)?;
        let Some(null) = pair.at(0) else { return Ok(false) };
        let Some(whole_row) = pair.at(1) else { return Ok(false) };

        let root = self.variables.root();
        let count = self.subjects.len();
        // A match in a large document is only lent, so an answer that needs it keeps a copy here.
        let mut copies = vec![None; count];
        let mut answers = Vec::with_capacity(count);
        for ((question, subject), copy) in self.filter.questions().iter().zip(&self.subjects).zip(&mut copies)
        {
            let (start, segments) = match *subject {
                Subject::Row | Subject::Instant | Subject::UntypedText => {
                    (whole_row.into(), &question.segments[..])
                }
                Subject::Document(column) | Subject::Presence(column, _) => match row.document(column) {
                    Err(error) if error.code() == Some(Code::MISSING_JSON) => {
                        (null.into(), &question.segments[1..])
                    }
                    document => (document?, &question.segments[1..]),
                },
            };
            answers.push(match (answer(question, start, segments, root, copy)?, subject) {
                (Answer::One(text), Subject::Instant) => Answer::Instant(text),
                (Answer::One(text), Subject::UntypedText) => Answer::UntypedText(text),
                (Answer::One(found), Subject::Presence(_, all))
                    if found.kind() == Kind::Null && !has_member(row.get(*all), &question.segments[0]) =>
                {
                    Answer::Count(0)
                }
                (answer, _) => answer,
            });
        }
        let met_other_text = std::cell::Cell::new(false);
        let holds =
            self.filter.holds_with_instants(&answers, root, &|text| match Conversion::from(Type::Timestamp)
                .apply(text, &mut String::new())
            {
                Ok(Value::Timestamp(micros)) => Some(micros),
                _ => {
                    met_other_text.set(true);
                    None
                }
            });
        if met_other_text.get() {
            out.note(
                "a date or timestamp met text that is none, such as `2026-01`, and was compared as text",
            );
        }
        Ok(holds)
    }
}

/// Whether a row's open columns hold the one that `name` means, be it null.
fn has_member(columns: Value, name: &Segment) -> bool {
    let Value::Json(columns) = columns else { return false };
    let Some(name) = name.as_name() else { return false };
    // As in any column's name, case and outer spaces don't count.
    let is_meant = |member: Node| {
        member.name().is_some_and(|own| own.trim().to_lowercase() == name.trim().to_lowercase())
    };
    Scanner::new().with_depth(usize::MAX).scan(columns.as_str()).is_ok_and(|all| all.children().any(is_meant))
}

/// Answers without loading a large container, unless it is compared with another query's value.
fn answer<'a>(
    question: &Question,
    start: Document<'a>,
    segments: &[Segment],
    root: Node,
    copy: &'a mut Option<Scanned>,
) -> Result<Answer<'a>> {
    let is_opaque = |found: Document| found.in_memory().is_none() && !question.needs_contents;
    if segments.iter().all(Segment::is_singular) {
        return Ok(match start.follow(segments)? {
            Some(found) if is_opaque(found) => Answer::Container(found.length().unwrap_or(0)),
            Some(found) => Answer::One(found.node()?),
            None => Answer::Count(0),
        });
    }
    let mut count = 0;
    let mut length = 0;
    let _ = start.visit(segments, root.into(), &mut |found| {
        count += 1;
        if count == 1 && is_opaque(found) {
            length = found.length().unwrap_or(0);
        } else if count == 1 {
            let source = found.node()?.source().to_owned();
            *copy = Some(Scanner::new().with_depth(usize::MAX).scan_owned(source).map_err(Error::fail)?);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    if count != 1 {
        return Ok(Answer::Count(count));
    }
    Ok(match copy {
        Some(only) => Answer::One(only.root()),
        None => Answer::Container(length),
    })
}
