//! What stands between operators: literals, names, calls, and the suffixes on them.

use jsonmill_sdk::{Result, Type, did_you_mean};

use super::parser::Parser;
use super::token::TokenKind;
use super::{Call, Case, Form, Period, Span, Syntax, Target, wrong};
use crate::Exact;

/// Words that can't be a bare column name, since they would make an expression ambiguous.
const RESERVED: [&str; 13] =
    ["and", "or", "not", "in", "is", "like", "ilike", "when", "then", "else", "end", "from", "as"];

/// Each type with its names: ours, and then SQL's.
const TYPES: [(Type, &[&str]); 8] = [
    (Type::String, &["string", "varchar", "text"]),
    (Type::Integer, &["integer", "bigint", "int"]),
    (Type::Number, &["number", "double"]),
    (Type::BigNumber, &["bignumber", "decimal", "numeric"]),
    (Type::Boolean, &["boolean", "bool"]),
    (Type::Date, &["date"]),
    (Type::Timestamp, &["timestamp", "timestamptz"]),
    (Type::Json, &["json"]),
];

impl Parser<'_> {
    pub fn primary(&mut self) -> Result<Syntax> {
        if self.is(0, "(") {
            self.parenthesized()
        } else if self.is(0, "case") {
            self.case()
        } else if self.peek(0).kind == TokenKind::Word && self.is(1, "(") && !self.is(0, "interval") {
            self.call()
        } else {
            self.atom()
        }
    }

    fn parenthesized(&mut self) -> Result<Syntax> {
        let start = self.advance().span.start;
        let inner = self.expression()?;
        let end = self.peek(0).span.end;
        self.expect(")")?;
        Ok(Syntax { span: start..end, ..inner })
    }

    fn atom(&mut self) -> Result<Syntax> {
        let token = self.peek(0).clone();
        let spelled = self.text(&token.span);
        let word = spelled.to_ascii_lowercase();
        let form = match (token.kind, word.as_str(), self.peek(1).kind.clone()) {
            (TokenKind::Numeral, ..) => Form::Numeral(word),
            (TokenKind::Text(text), ..) => Form::Text(text),
            (TokenKind::QuotedName(name), ..) => Form::Name(name),
            (TokenKind::Variable, ..) => Form::Variable(spelled[1..].to_owned()),
            (TokenKind::Symbol | TokenKind::End, ..) => return Err(self.expected("a value")),
            (_, "null", _) => Form::Null,
            (_, "true" | "false", _) => Form::Boolean(word == "true"),
            (_, "date" | "timestamp" | "timestamptz", TokenKind::Text(text)) => {
                self.advance();
                Form::Typed(if word == "date" { Type::Date } else { Type::Timestamp }, text)
            }
            (_, "interval", TokenKind::Text(_) | TokenKind::Numeral | TokenKind::Variable) => {
                return self.interval();
            }
            (_, "interval", _) if self.is(1, "(") => return self.interval(),
            _ if RESERVED.contains(&word.as_str()) => {
                return Err(
                    self.expected(&format!("a value (a column of this name is written \"{spelled}\")"))
                );
            }
            _ => Form::Name(spelled.to_owned()),
        };
        self.advance();
        self.node(token.span.start, form)
    }

    /// Casts and members, which bind tighter than any operator.
    pub fn suffixes(&mut self, mut operand: Syntax) -> Result<Syntax> {
        loop {
            let start = operand.span.start;
            let form = if self.eat("::") {
                Form::Cast(Box::new(operand), self.target()?)
            } else if self.eat("[") {
                let key = self.expression()?;
                self.expect("]")?;
                Form::Member(Box::new(operand), Box::new(key))
            } else if self.eat(".") {
                Form::Member(Box::new(operand), Box::new(self.name("a member's name")?))
            } else {
                return Ok(operand);
            };
            operand = self.node(start, form)?;
        }
    }

    /// A word, bare or in quotes, as text.
    fn name(&mut self, wanted: &str) -> Result<Syntax> {
        let token = self.peek(0).clone();
        let name = match token.kind {
            TokenKind::Word => self.text(&token.span).to_owned(),
            TokenKind::QuotedName(name) | TokenKind::Text(name) => name,
            _ => return Err(self.expected(wanted)),
        };
        self.advance();
        self.node(token.span.start, Form::Text(name))
    }

    fn word(&mut self, wanted: &str) -> Result<(String, Span)> {
        if self.peek(0).kind != TokenKind::Word {
            return Err(self.expected(wanted));
        }
        let span = self.advance().span;
        Ok((self.text(&span).to_lowercase(), span))
    }

    fn target(&mut self) -> Result<Target> {
        let (name, span) = self.word("a type")?;
        let Some(&(to, _)) = TYPES.iter().find(|(_, names)| names.contains(&name.as_str())) else {
            let near = did_you_mean(&name, TYPES.iter().flat_map(|(_, names)| *names));
            return Err(wrong(self.source, &span, format!("unknown type `{name}`{near}")));
        };
        if name == "double" {
            self.eat("precision");
        }
        if to != Type::BigNumber || !self.eat("(") {
            return Ok(Target::Plain(to));
        }
        let precision = self.count(1, Exact::MOST_DIGITS as u32)?;
        let scale = if self.eat(",") { self.count(0, precision)? } else { 0 };
        self.expect(")")?;
        Ok(Target::Decimal { precision, scale })
    }

    fn count(&mut self, least: u32, most: u32) -> Result<u32> {
        let count = self.text(&self.peek(0).span).parse().ok().filter(|count| (least..=most).contains(count));
        let count =
            count.ok_or_else(|| self.expected(&format!("a count of digits from {least} to {most}")))?;
        self.advance();
        Ok(count)
    }

    /// `interval 3 day`, `interval (n) day` or `interval '1 month 3 days'`.
    fn interval(&mut self) -> Result<Syntax> {
        // As many as there are units.
        const MOST_PERIODS: usize = 10;
        let start = self.advance().span.start;
        let count = self.primary()?;
        let periods = match &count.form {
            Form::Text(text) if text.contains(char::is_alphabetic) => {
                let words: Vec<_> = text.split_whitespace().collect();
                let (pairs, odd) = words.as_chunks();
                if !odd.is_empty()
                    || pairs.len() > MOST_PERIODS
                    || pairs.iter().any(|[count, _]| count.parse::<i64>().is_err())
                {
                    return Err(wrong(
                        self.source,
                        &count.span,
                        "an interval is whole counts and units, as in '1 month 3 days'",
                    ));
                }
                let period = |[number, unit]: &[&str; 2]| {
                    Ok(Period {
                        count: self.node(count.span.start, Form::Numeral(number.to_string()))?,
                        unit: unit.to_string(),
                    })
                };
                pairs.iter().map(period).collect::<Result<_>>()?
            }
            _ => vec![Period { count, unit: self.word("a unit such as `day`")?.0 }],
        };
        self.node(start, Form::Interval(periods))
    }

    fn case(&mut self) -> Result<Syntax> {
        let start = self.advance().span.start;
        let mut case = Box::<Case>::default();
        if !self.is(0, "when") {
            case.subject = Some(self.expression()?);
        }
        while case.whens.is_empty() || self.is(0, "when") {
            self.expect("when")?;
            case.whens.push(self.expression()?);
            self.expect("then")?;
            case.results.push(self.expression()?);
        }
        if self.eat("else") {
            case.results.push(self.expression()?);
        }
        self.expect("end")?;
        self.node(start, Form::Case(case))
    }

    fn call(&mut self) -> Result<Syntax> {
        let (name, name_span) = self.word("a function")?;
        self.advance();
        if name == "cast" || name == "try_cast" {
            return self.cast(&name, &name_span);
        }
        let start = name_span.start;
        let mut call = Box::new(Call { name, name_span, ..Call::default() });
        call.distinct = self.eat("distinct");
        call.operands = self.operands(&call.name)?;
        self.expect(")")?;
        if self.is(0, "filter") && self.is(1, "(") {
            self.advance();
            self.advance();
            self.eat("where");
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        if self.is(0, "over") {
            let problem = "`over (..)` is the work of the step `window`: there, write the function without it, \
                and give `partition by` as `group_by` and `order by` as `order_by`";
            return Err(wrong(self.source, &self.peek(0).span, problem));
        }
        self.node(start, Form::Call(call))
    }

    fn operands(&mut self, function: &str) -> Result<Vec<Syntax>> {
        if self.is(0, ")") || (function == "count" && self.eat("*")) {
            return Ok(Vec::new());
        } else if function == "extract" {
            let part = self.name("a part such as `year`")?;
            self.expect("from")?;
            return Ok(vec![part, self.expression()?]);
        }
        let mut operands = self.list()?;
        // SQL also writes `substring(text from 2 for 3)`.
        for (keyword, position) in [("from", 1), ("for", 2)] {
            if function == "substring" && operands.len() == position && self.eat(keyword) {
                operands.push(self.expression()?);
            }
        }
        Ok(operands)
    }

    fn cast(&mut self, name: &str, span: &Span) -> Result<Syntax> {
        let operand = Box::new(self.expression()?);
        self.expect("as")?;
        let target = self.target()?;
        self.expect(")")?;
        let cast = self.node(span.start, Form::Cast(operand, target))?;
        if name == "cast" { Ok(cast) } else { self.apply(span.start, "try", span, vec![cast]) }
    }
}
