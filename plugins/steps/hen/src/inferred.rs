//! Fields whose type was inferred from earlier data.
//!
//! Whoever declares `integer` wants `"007"` read as 7. Nobody has asked that of an inferred type, so such a
//! field takes only what it would give back as it came.

use jsonmill_sdk::json::Key;
use jsonmill_sdk::prelude::*;

use crate::spec::FieldDefinition;

pub struct Inferred {
    name: String,
    to: Type,
    /// Its path ends in `~`, and earlier records had an array there.
    is_position: bool,
    /// That position is the row's own, and not an ancestor's.
    is_own_position: bool,
}

impl Inferred {
    /// `None` if any value that converts will do.
    pub fn of(field: &FieldDefinition, driver: &str) -> Option<Inferred> {
        let to = field.field_type?.column_type;
        if field.inferred != Some(true) || field.field_format.is_some() || to == Type::Json {
            return None;
        }
        let is_position = to == Type::Integer && field.paths().iter().all(|path| path.trim().ends_with('~'));
        let is_own_position = is_position && field.paths() == [format!("{driver}~")];
        Some(Inferred { name: field.field_name.clone(), to, is_position, is_own_position })
    }

    /// The usual case, which needs no [`check`](Self::check).
    #[inline(always)]
    pub fn is_plainly_met_by(&self, node: Node) -> bool {
        matches!(
            (self.to, node.kind()),
            (Type::String | Type::Date | Type::Timestamp, Kind::String)
                | (Type::Integer | Type::Number | Type::BigNumber, Kind::Number)
                | (Type::Boolean, Kind::Boolean)
                | (_, Kind::Null)
        )
    }

    /// Whether it is the position of a row that is an array's element, and so needs no [`check`](Self::check).
    #[inline]
    pub fn is_index_of(&self, matched: Document) -> bool {
        self.is_own_position && matches!(matched.key(), Some(Key::Index(_)))
    }

    /// Rejects a value that the type would change, such as `"007"` for an integer.
    pub fn check(&self, cell: Cell) -> Result<()> {
        if let Some(document) = cell.document()
            && document.kind().is_container()
        {
            return Err(self.refusal(format_args!("an {}", document.kind().name())));
        }
        if self.to == Type::String || !cell.is_match() {
            return Ok(());
        }
        let mut given_scratch = String::new();
        let given = Conversion::from(Type::String).apply(cell, &mut given_scratch)?;
        let Some(text) = given.text() else { return Ok(()) };
        let kind = cell.document().map(Document::kind);
        let mut scratch = String::new();
        let is_kept = match Conversion::from(self.to).apply(cell, &mut scratch) {
            Ok(Value::Date(_) | Value::Timestamp(_)) => kind == Some(Kind::String),
            Ok(Value::Integer(_) | Value::Number(_) | Value::BigNumber(_)) if kind == Some(Kind::Number) => {
                true
            }
            // Any other value must read the same after its conversion.
            Ok(converted) => converted.text().as_ref() == Some(&text),
            Err(_) => false,
        };
        if is_kept {
            Ok(())
        } else if self.is_position {
            let found = Error::excerpt(&text);
            let message = format!(
                "`{}`: an object with the member {found} stands where earlier records had an array; if it is one element, set `one_or_many = true`",
                self.name
            );
            Err(Error::reject(Code::BAD_STRUCTURE, message))
        } else {
            Err(self.refusal(Error::excerpt(&text)))
        }
    }

    fn refusal(&self, found: impl std::fmt::Display) -> Error {
        let message = format!(
            "`{}`: {found} doesn't fit the inferred type {}; change the field's `type` in the job, or for `tabulate` edit what `jsonmill tables show` prints and pass it with --hen",
            self.name,
            self.to.name()
        );
        Error::reject(Code::BAD_VALUE, message)
    }
}
