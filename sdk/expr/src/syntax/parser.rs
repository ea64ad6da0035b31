//! Operators, by precedence climbing. They bind as in DuckDB and PostgreSQL.

use jsonmill_sdk::{Error, Result, declare_secret};

use super::token::{Token, TokenKind, tokens};
use super::{Call, Form, Span, Syntax, wrong};

/// It bounds the stack of all that walks a tree.
const MOST_LEVELS: usize = 200;

/// How tightly an operator holds its operands, from the loosest on.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Binding {
    Loosest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Like,
    Concatenation,
    Sum,
    Product,
    Sign,
}

pub(super) struct Parser<'s> {
    pub source: &'s str,
    tokens: Vec<Token>,
    next: usize,
    depth: usize,
}

pub fn parse(source: &str) -> Result<Syntax> {
    let mut parser = Parser { source, tokens: tokens(source)?, next: 0, depth: 0 };
    parser.declare_written_keys();
    let syntax = parser.expression()?;
    if parser.peek(0).kind == TokenKind::End { Ok(syntax) } else { Err(parser.expected("an operator")) }
}

impl<'s> Parser<'s> {
    /// Hides a key that is written out in a call of `hmac_sha256`, before any error can quote the expression.
    fn declare_written_keys(&self) {
        for (at, token) in self.tokens.iter().enumerate() {
            if self.text(&token.span).eq_ignore_ascii_case("hmac_sha256")
                && let Some(Token { kind: TokenKind::Text(key), .. }) = self.tokens.get(at + 2)
            {
                declare_secret(key);
                // That is how the expression spells a key with a quote in it.
                declare_secret(&key.replace('\'', "''"));
            }
        }
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    pub fn advance(&mut self) -> Token {
        let token = self.peek(0).clone();
        self.next += 1;
        token
    }

    pub fn text(&self, span: &Span) -> &'s str {
        &self.source[span.clone()]
    }

    /// Whether that keyword or symbol comes `ahead` tokens from here.
    pub fn is(&self, ahead: usize, spelling: &str) -> bool {
        self.text(&self.peek(ahead).span).eq_ignore_ascii_case(spelling)
    }

    pub fn eat(&mut self, spelling: &str) -> bool {
        let found = self.is(0, spelling);
        if found {
            self.next += 1;
        }
        found
    }

    pub fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.expected(&format!("`{spelling}`"))) }
    }

    pub fn expected(&self, wanted: &str) -> Error {
        let token = self.peek(0);
        let found = if token.kind == TokenKind::End {
            "the end".to_owned()
        } else {
            Error::excerpt(self.text(&token.span))
        };
        wrong(self.source, &token.span, format!("invalid expression: expected {wanted}, found {found}"))
    }

    fn too_deep(&self) -> Error {
        wrong(
            self.source,
            &self.peek(0).span,
            format!("the expression is nested more than {MOST_LEVELS} levels deep"),
        )
    }

    /// Completes a part that began at `start` and ends with the latest token.
    pub fn node(&self, start: usize, form: Form) -> Result<Syntax> {
        let height = form.height();
        let end = self.tokens[(self.next - 1).min(self.tokens.len() - 1)].span.end;
        if height > MOST_LEVELS {
            Err(self.too_deep())
        } else {
            Ok(Syntax { form, span: start..end, height })
        }
    }

    /// As `node`, for an operator, which is a call like any other from here on.
    pub fn apply(&self, start: usize, name: &str, name_span: &Span, operands: Vec<Syntax>) -> Result<Syntax> {
        let call = Call { name: name.to_owned(), name_span: name_span.clone(), operands, ..Call::default() };
        self.node(start, Form::Call(Box::new(call)))
    }

    pub fn expression(&mut self) -> Result<Syntax> {
        self.tighter_than(Binding::Loosest)
    }

    pub fn list(&mut self) -> Result<Vec<Syntax>> {
        let mut items = vec![self.expression()?];
        while self.eat(",") {
            items.push(self.expression()?);
        }
        Ok(items)
    }

    /// Reads an operand, and goes on over the operators that bind tighter than `floor`.
    fn tighter_than(&mut self, floor: Binding) -> Result<Syntax> {
        if self.depth > MOST_LEVELS {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let mut left = self.prefixed()?;
        while let Some(binding) = self.binding().filter(|&binding| binding > floor) {
            left = self.infix(left, binding)?;
        }
        self.depth -= 1;
        Ok(left)
    }

    /// That of the operator that comes next, if one does.
    fn binding(&self) -> Option<Binding> {
        let is_negated = self.is(0, "not");
        let binding = match self.text(&self.peek(usize::from(is_negated)).span).to_ascii_lowercase().as_str()
        {
            "in" | "between" | "like" | "ilike" => return Some(Binding::Like),
            "or" => Binding::Or,
            "and" => Binding::And,
            "is" => Binding::Is,
            "=" | "==" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => Binding::Comparison,
            "||" | "->" | "->>" => Binding::Concatenation,
            "+" | "-" => Binding::Sum,
            "*" | "/" | "//" | "%" => Binding::Product,
            _ => return None,
        };
        // Of the operators, `not` can stand only before those that have returned above.
        if is_negated { None } else { Some(binding) }
    }

    fn prefixed(&mut self) -> Result<Syntax> {
        if ["not", "-", "+"].iter().any(|operator| self.is(0, operator)) {
            return self.prefix();
        }
        let operand = self.primary()?;
        self.suffixes(operand)
    }

    fn prefix(&mut self) -> Result<Syntax> {
        let span = self.advance().span;
        let name = self.text(&span).to_ascii_lowercase();
        let operand = self.tighter_than(if name == "not" { Binding::Not } else { Binding::Sign })?;
        match operand.form {
            // The least integer has no positive twin.
            Form::Numeral(digits) if name == "-" && !digits.starts_with('-') => {
                self.node(span.start, Form::Numeral(format!("-{digits}")))
            }
            _ => self.apply(span.start, &name, &span, vec![operand]),
        }
    }

    fn infix(&mut self, left: Syntax, binding: Binding) -> Result<Syntax> {
        match binding {
            Binding::Is => return self.test(left),
            Binding::Like => return self.membership(left),
            _ => {}
        }
        let start = left.span.start;
        let span = self.advance().span;
        let name = self.text(&span).to_ascii_lowercase();
        let mut operands = vec![left, self.tighter_than(binding)?];
        // A long list of conditions or texts is not a deep one.
        while matches!(name.as_str(), "or" | "and" | "||") && self.eat(&name) {
            operands.push(self.tighter_than(binding)?);
        }
        if binding == Binding::Comparison && self.binding() == Some(binding) {
            return Err(self.expected("`and` between two comparisons"));
        }
        self.apply(start, &name, &span, operands)
    }

    /// All that starts with `is`.
    fn test(&mut self, left: Syntax) -> Result<Syntax> {
        let start = left.span.start;
        let span = self.advance().span;
        let mut is_negated = self.eat("not");
        let test = if self.eat("null") {
            self.apply(start, "is null", &span, vec![left])?
        } else if self.is(0, "true") || self.is(0, "false") {
            // `x is true` is `not (x is distinct from true)`.
            is_negated = !is_negated;
            let right = self.primary()?;
            self.apply(start, "is distinct from", &span, vec![left, right])?
        } else if self.eat("distinct") {
            self.expect("from")?;
            let right = self.tighter_than(Binding::Is)?;
            self.apply(start, "is distinct from", &span, vec![left, right])?
        } else {
            return Err(self.expected("`null`, `true`, `false` or `distinct from`"));
        };
        if is_negated { self.apply(start, "not", &span, vec![test]) } else { Ok(test) }
    }

    /// `in`, `between`, `like` and `ilike`.
    fn membership(&mut self, left: Syntax) -> Result<Syntax> {
        let is_negated = self.eat("not");
        let start = left.span.start;
        let span = self.advance().span;
        let name = self.text(&span).to_ascii_lowercase();
        let mut operands = vec![left];
        if name == "in" {
            self.expect("(")?;
            operands.extend(self.list()?);
            self.expect(")")?;
        } else {
            operands.push(self.tighter_than(Binding::Like)?);
            if name == "between" {
                self.expect("and")?;
            }
            if name == "between" || self.eat("escape") {
                operands.push(self.tighter_than(Binding::Like)?);
            }
        }
        let test = self.apply(start, &name, &span, operands)?;
        if is_negated { self.apply(start, "not", &span, vec![test]) } else { Ok(test) }
    }
}
