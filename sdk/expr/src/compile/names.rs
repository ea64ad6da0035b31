//! Columns, the step's own names, and the members of JSON.

use jsonmill_sdk::json::{Ending, Path, Segment};
use jsonmill_sdk::{Extractor, Field, Result, Type, did_you_mean};

use super::{Compilation, Meaning, Rank, Reach};
use crate::evaluate::DocumentSource;
use crate::functions::{ArrowKey, member_by_key};
use crate::syntax::{Form, Span, Syntax};
use crate::tree::{Expression, Node};
use crate::types::is_textual;

/// If `syntax` takes one member or element by a key that is written out: what it takes it from, and the key.
fn constant_step(syntax: &Syntax) -> Option<(&Syntax, Segment)> {
    match &syntax.form {
        Form::Member(base, key) => Some((base, key.as_segment()?)),
        Form::Call(call) if call.name == "->" => {
            let [base, key] = &call.operands[..] else { return None };
            match &key.form {
                Form::Text(text) if !matches!(ArrowKey::of(text), ArrowKey::Name) => None,
                _ => Some((base, key.as_segment()?)),
            }
        }
        _ => None,
    }
}

/// A name without what doesn't count when no name fits exactly.
fn loosely(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Compilation<'_> {
    /// The latest of exactly that name, or else one that differs only by case or outer spaces.
    fn defined(&self, name: &str, rank: Rank) -> Option<Meaning> {
        let ranked = || self.compiler.names.iter().rev().filter(|known| known.rank == rank);
        let found = ranked()
            .find(|known| known.name == name)
            .or_else(|| ranked().find(|known| loosely(&known.name) == loosely(name)));
        found.map(|known| known.meaning.clone())
    }

    fn meaning(&self, name: &str, span: &Span) -> Result<Meaning> {
        let field = self.plan.field(name);
        let defined = match self.reach {
            Reach::Group => self.defined(name, Rank::Group),
            Reach::Row if self.is_fixed_column(name) => self.defined(name, Rank::OverColumns),
            Reach::Row => {
                self.defined(name, Rank::OverColumns).or_else(|| self.defined(name, Rank::UnderColumns))
            }
            Reach::Window | Reach::WindowOperand if self.is_fixed_column(name) => None,
            Reach::Window | Reach::WindowOperand => self.defined(name, Rank::Group),
        };
        if self.reach == Reach::WindowOperand && defined.is_some() {
            let problem =
                "is computed by this step, so its window functions can't take it; add a second `window`";
            return Err(self.wrong(span, format!("`{name}` {problem}")));
        }
        match (defined, field) {
            (Some(meaning), _) => Ok(meaning),
            (None, Ok(_)) if self.reach == Reach::Group => Err(self.wrong(
                span,
                format!(
                    "`{name}` must be in `group_by`, or inside an aggregate function such as `first({name})`"
                ),
            )),
            (None, Ok(_)) => Ok(Meaning::Column(name.to_owned())),
            // The name fits several columns, and the error lists them.
            (None, Err(error)) if self.is_ambiguous(name) => Err(self.wrong(span, error)),
            (None, Err(_)) => Err(self.wrong(span, self.unknown(name, span))),
        }
    }

    /// A column of that name comes first, as in DuckDB. So does one in quotes, be it open.
    pub(super) fn means_current_date(&self, name: &str, span: &Span) -> bool {
        if !name.eq_ignore_ascii_case("current_date") || self.source[span.clone()].contains('"') {
            return false;
        }
        let is_defined = self.compiler.names.iter().any(|known| known.name.eq_ignore_ascii_case(name));
        !is_defined && !self.is_fixed_column(name)
    }

    /// Whether several columns differ from the name only by case or outer spaces.
    fn is_ambiguous(&self, name: &str) -> bool {
        self.plan.fields().iter().filter(|field| loosely(field.name()) == loosely(name)).count() > 1
    }

    fn is_fixed_column(&self, name: &str) -> bool {
        self.plan.field(name).is_ok_and(|field| self.plan.fields().contains(&field))
    }

    fn unknown(&self, name: &str, span: &Span) -> String {
        let own = self.compiler.names.iter().map(|known| known.name.as_str());
        let near = did_you_mean(name, self.plan.fields().iter().map(Field::name).chain(own));
        let hint = if self.source[span.clone()].starts_with('"') {
            format!(" (text goes in single quotes: '{name}')")
        } else if self.plan.field("json").is_ok() {
            format!(" (in the document it is `json.{name}`)")
        } else {
            String::new()
        };
        format!("unknown column `{name}`{near}{hint}")
    }

    pub(super) fn name(&mut self, name: &str, span: &Span) -> Result<Expression> {
        let value = match self.meaning(name, span)? {
            Meaning::Local(local, conversion) => {
                self.compiler.used[local.0] = true;
                self.compiler.mentions.push((local, Vec::new()));
                Expression::declared(Node::Local(local), &conversion)
            }
            Meaning::Column(name) => {
                let conversion = self.plan.field(&name)?.conversion();
                Expression::declared(Node::Column(self.plan.column(&name)?), &conversion)
            }
        };
        self.note_name_read(name, &value);
        Ok(value)
    }

    pub(super) fn member(&mut self, syntax: &Syntax) -> Result<Expression> {
        match &syntax.form {
            Form::Member(base, key) if key.as_segment().is_none() => self.member_by_key(base, key),
            _ => self.follow(syntax, Path::new(Vec::new(), Ending::Value)),
        }
    }

    fn member_by_key(&mut self, base: &Syntax, key: &Syntax) -> Result<Expression> {
        let operands = vec![self.json(base)?, self.computed_key(key)?];
        Ok(Expression::new(Node::Strict(member_by_key, operands), Some(Type::Json)))
    }

    pub(super) fn computed_key(&mut self, key: &Syntax) -> Result<Node> {
        let compiled = self.expression(key)?;
        let to = match compiled.gives {
            Some(Type::String | Type::Json) | None => None,
            Some(Type::Integer | Type::BigNumber) => Some(Type::Integer),
            Some(other) => {
                return Err(
                    self.wrong(&key.span, format!("a key is a string or an integer, not a {}", other.name()))
                );
            }
        };
        Ok(self.convert(compiled, to))
    }

    pub(super) fn json(&mut self, syntax: &Syntax) -> Result<Node> {
        let expression = self.expression(syntax)?;
        match expression.gives {
            Some(other) if !is_textual(other) => Err(self.wrong(
                &syntax.span,
                format!("{} is of type {}, and has no members", self.excerpt(&syntax.span), other.name()),
            )),
            _ => Ok(self.convert(expression, Some(Type::Json))),
        }
    }

    /// Follows `path` from `base`. Paths that start at one column are all found in one visit.
    pub(super) fn follow(&mut self, mut base: &Syntax, path: Path) -> Result<Expression> {
        let mut segments = path.segments().to_vec();
        // In a filter, `$` is where the path itself starts.
        if !segments.iter().any(Segment::needs_root) {
            while let Some((outer, segment)) = constant_step(base) {
                segments.insert(0, segment);
                base = outer;
            }
        }

        let path = Path::new(segments, path.ending());
        let node = match self.document(base)? {
            Some(document) => {
                self.note_member_read(document, &path);
                let slot = self.compiler.sources[document].extractor.add(path);
                Node::Member { document, slot, keeps_null: false }
            }
            None => {
                let operand = self.json(base)?;
                // A filter with `$` sees more than the path leads to.
                if let Node::Local(_) = operand
                    && !path.segments().iter().any(Segment::needs_root)
                    && let Some((_, followed)) = self.compiler.mentions.last_mut()
                {
                    *followed = path.segments().to_vec();
                }
                Node::Follow { operand: Box::new(operand), path, keeps_null: false }
            }
        };

        Ok(Expression::new(node, Some(Type::Json)))
    }

    /// Its place among the sources, if it is a JSON column.
    fn document(&mut self, syntax: &Syntax) -> Result<Option<usize>> {
        let Form::Name(name) = &syntax.form else { return Ok(None) };
        let Meaning::Column(name) = self.meaning(name, &syntax.span)? else { return Ok(None) };
        let field = self.plan.field(&name)?;
        if field.column_type() != Type::Json {
            return Ok(None);
        }
        let sources = &mut self.compiler.sources;
        if !sources.iter().any(|source| source.name == field.name()) {
            let column = self.plan.document(&name)?;
            let extractor = Extractor::new(self.plan);
            sources.push(DocumentSource { name: field.name().to_owned(), column, extractor });
        }
        Ok(sources.iter().position(|source| source.name == field.name()))
    }
}
