//! The grammar and the type rules of filter expressions.

use super::parse::{LENGTH_CALL, Parsed, Parser};
use super::tree::{Expression, Operand, Pattern, Query, Segment};
use super::{Filter, PathError, Question};
use crate::memo::QueryId;
use crate::{Kind, Scanned, text};

/// Parsing and evaluation recurse once for each level.
const MOST_NESTING: usize = 32;

/// Something read before it is known how it will be used.
enum Term {
    Query(Query),
    Value(Operand),
    Test(Expression),
}

impl Filter {
    /// Reads an expression, with the extra spellings of [`Path::parse`](super::Path::parse).
    pub fn parse(text: &str) -> Result<Filter, PathError> {
        let mut parser = Parser::new(text.trim(), false);
        let expression = parser.expression()?;
        parser.end()?;
        Ok(Filter { expression, questions: parser.questions, root_paths: parser.root_paths })
    }
}

impl Parser<'_> {
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MOST_NESTING {
            return self.fail(format!("a filter nests more than {MOST_NESTING} levels"));
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    fn list<T>(&mut self, separator: &str, read: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![read(self)?];
        while self.eat_spaced(separator) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    pub fn expression(&mut self) -> Parsed<Expression> {
        let joined = |mut parts: Vec<Expression>, join: fn(_) -> _| {
            if parts.len() == 1 { parts.remove(0) } else { join(parts) }
        };
        let all = |parser: &mut Self| Ok(joined(parser.list("&&", Self::basic)?, Expression::All));
        self.nested(|parser| Ok(joined(parser.list("||", all)?, Expression::Any)))
    }

    fn basic(&mut self) -> Parsed<Expression> {
        let negated = self.eat_spaced("!");
        let inner = if self.eat_spaced("(") {
            let inner = self.expression()?;
            self.close(")")?;
            inner
        } else {
            let term = self.term()?;
            if negated { self.test(term)? } else { self.comparison(term)? }
        };
        Ok(if negated { Expression::Not(Box::new(inner)) } else { inner })
    }

    fn comparison(&mut self, term: Term) -> Parsed<Expression> {
        const OPERATORS: [&str; 9] = ["==", "!=", "<=", ">=", "<", ">", "=~", "in", "nin"];
        /// The first so many are the RFC's.
        const STRICT_OPERATORS: usize = 6;
        let known = if self.strict { &OPERATORS[..STRICT_OPERATORS] } else { &OPERATORS[..] };
        let Some(&operator) = known.iter().find(|operator| self.eat_spaced(operator)) else {
            return self.test(term);
        };
        let left = self.value(term)?;
        let positive = match operator {
            "=~" => Expression::Matches(left, self.slashed_pattern()?),
            "in" | "nin" => {
                let choices = self.choices()?.into_iter();
                Expression::Any(choices.map(|choice| Expression::Equal(left.clone(), choice)).collect())
            }
            _ => {
                let right = self.operand()?;
                self.note_compared(&left, &right);
                let or_equal = operator.ends_with('=');
                match operator {
                    "==" | "!=" => Expression::Equal(left, right),
                    "<" | "<=" => Expression::Less { left, right, or_equal },
                    _ => Expression::Less { left: right, right: left, or_equal },
                }
            }
        };
        Ok(if matches!(operator, "!=" | "nin") { Expression::Not(Box::new(positive)) } else { positive })
    }

    fn note_compared(&mut self, left: &Operand, right: &Operand) {
        // Inside brackets `@` is a child, and its queries are no questions to the caller.
        if self.filters > 0 {
            return;
        }
        for pair in [(left, right), (right, left)] {
            let (Operand::Value(Query { relative: true, number, .. }), other) = pair else { continue };
            let question = &mut self.questions[*number];
            question.needs_contents = matches!(other, Operand::Value(_));
            question.meets_number =
                matches!(other, Operand::Literal(literal) if literal.root().kind() == Kind::Number);
        }
    }

    fn choices(&mut self) -> Parsed<Vec<Operand>> {
        if !self.eat_spaced("[") {
            return self.fail("expected a list in `[ ]`");
        }
        let choices = if self.rest.starts_with(']') { Vec::new() } else { self.list(",", Self::literal)? };
        self.close("]")?;
        Ok(choices)
    }

    fn slashed_pattern(&mut self) -> Parsed<Pattern> {
        if !self.eat("/") {
            return self.fail("expected a pattern such as `/a.*/i`");
        }
        let mut source = String::new();
        while !self.eat("/") {
            let length = if self.rest.starts_with('\\') { 2 } else { 1 };
            let piece: String = self.rest.chars().take(length).collect();
            if piece.is_empty() {
                return self.fail("expected the closing `/`");
            }
            self.eat(&piece);
            source += &piece;
        }
        let flags = self.take_while(|flag| matches!(flag, 'i' | 'm' | 's' | 'x'));
        Pattern::slashed(&source, flags).map_or_else(|| self.fail("invalid regular expression"), Ok)
    }

    /// Notes that the query's matches are counted, and their values never looked at.
    fn counted(&mut self, query: Query) -> Query {
        if let Some(question) = self.questions.get_mut(query.number) {
            question.is_counted = true;
        }
        query
    }

    fn test(&mut self, term: Term) -> Parsed<Expression> {
        match term {
            Term::Query(query) => Ok(Expression::Exists(self.counted(query))),
            Term::Test(test) => Ok(test),
            Term::Value(_) => self.fail("expected a comparison such as `==` or `>`"),
        }
    }

    fn value(&self, term: Term) -> Parsed<Operand> {
        match term {
            Term::Value(operand) => Ok(operand),
            Term::Query(query) if query.segments.iter().all(Segment::is_singular) => {
                Ok(Operand::Value(query))
            }
            Term::Query(_) => {
                self.fail("a query that may match several values is not one value (try `count()`)")
            }
            Term::Test(_) => self.fail("`match` and `search` are tests, not values"),
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let term = self.term()?;
        self.value(term)
    }

    fn query(&mut self) -> Parsed<Query> {
        let relative = self.eat("@");
        if !relative && !self.eat("$") {
            return self.fail("expected a query that starts with `@` or `$`");
        }
        let segments = self.segments()?;
        let mut number = usize::MAX;
        if !relative {
            self.root_paths.push(segments.clone());
        } else if self.filters == 0 {
            number = self.questions.len();
            self.questions.push(Question {
                segments: segments.clone(),
                needs_contents: false,
                meets_number: false,
                is_counted: false,
            });
        }
        Ok(Query { relative, segments, number, id: QueryId::fresh() })
    }

    fn term(&mut self) -> Parsed<Term> {
        if self.rest.starts_with(['@', '$']) {
            let query = Term::Query(self.query()?);
            let measured = !self.strict && self.eat(LENGTH_CALL);
            return Ok(if measured {
                Term::Value(Operand::Length(Box::new(self.value(query)?)))
            } else {
                query
            });
        }
        let before = self.rest;
        let name = self.take_while(|next| next.is_ascii_lowercase() || next == '_');
        if name.is_empty() || !self.eat("(") {
            self.rest = before;
            return self.literal().map(Term::Value);
        }
        self.blank();
        let call = self.nested(|parser| parser.arguments(name))?;
        self.close(")")?;
        Ok(call)
    }

    fn arguments(&mut self, function: &str) -> Parsed<Term> {
        Ok(match function {
            "length" => Term::Value(Operand::Length(Box::new(self.operand()?))),
            "count" => {
                let query = self.query()?;
                Term::Value(Operand::Count(self.counted(query)))
            }
            "value" => Term::Value(Operand::Value(self.query()?)),
            "match" | "search" => {
                let subject = self.operand()?;
                self.close(",")?;
                self.blank();
                Term::Test(Expression::Matches(subject, Pattern::new(self.operand()?, function == "match")))
            }
            _ => {
                return self
                    .fail(format!("`{function}` is not one of length, count, match, search and value"));
            }
        })
    }

    fn literal(&mut self) -> Parsed<Operand> {
        let before = self.rest;
        let json = if self.rest.starts_with(['\'', '"']) {
            text::quote(&self.string()?)
        } else {
            self.take_while(|next| next.is_ascii_alphanumeric() || matches!(next, '-' | '+' | '.')).to_owned()
        };
        Scanned::parse(&json).map(|literal| Operand::Literal(Box::new(literal))).or_else(|_| {
            self.rest = before;
            self.fail("expected a query, a number, a string in quotes, `true`, `false` or `null`")
        })
    }
}
