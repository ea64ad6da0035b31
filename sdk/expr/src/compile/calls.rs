//! Functions, operators and `case`.

use jsonmill_sdk::{Result, Type, Value, declare_secret, parse_path};

use super::Compilation;
use crate::functions::{self, Body, Function, Misfit, Ordering, Parameter, Signature, TimePart};
use crate::syntax::{Call, Case, Form, Period, Span, Syntax};
use crate::tree::{Branch, Expression, Node, Prepare};
use crate::types;

/// Values that have been brought to one type.
struct Alike {
    nodes: Vec<Node>,
    gives: Option<Type>,
    is_untyped_text: bool,
}

/// Operands in the types that a function takes.
pub(super) struct Fitted {
    pub nodes: Vec<Node>,
    pub parameters: Vec<Parameter>,
    pub gives: Option<Type>,
    /// The function gives one of its operands.
    pub chooses: bool,
}

/// Whether untyped text meets only its like, or JSON. A declared string or a literal makes all go as text.
fn orders_untyped_text(operands: &[Expression]) -> bool {
    let may_be_number =
        |operand: &Expression| operand.is_untyped_text() || matches!(operand.gives, None | Some(Type::Json));
    operands.iter().any(Expression::is_untyped_text) && operands.iter().all(may_be_number)
}

impl Compilation<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Result<Expression> {
        let function = self.function(call)?;
        if let Body::Total(kind) = function.body {
            return self.total(call, function, kind);
        }
        if let Body::Window(kind) = function.body {
            return self.window_call(call, function, kind);
        }
        if let Some(special) = self.special(call)? {
            return Ok(special);
        }
        let operands = match call.operands.split_first() {
            Some((key, others)) if call.name == "hmac_sha256" => {
                let mut operands = vec![self.secret_key(key)?];
                operands.extend(self.expressions(others)?);
                operands
            }
            _ => self.expressions(&call.operands)?,
        };
        self.apply(call, function, operands)
    }

    /// In a key such as `$key || ':email'` the secret is the variable, so each one counts as a key.
    fn secret_key(&mut self, syntax: &Syntax) -> Result<Expression> {
        let earlier_variables = self.variables.len();
        let key = self.expression(syntax)?;
        self.protect_key(&key, &syntax.span)?;
        for (variable, span) in &self.variables[earlier_variables..] {
            self.protect_key(variable, span)?;
        }
        Ok(key)
    }

    /// Has the host hide a key that is the same for all rows, as one from a variable is.
    fn protect_key(&self, key: &Expression, span: &Span) -> Result<()> {
        let Some(Value::String(key)) = key.node.as_constant() else { return Ok(()) };
        // It is what a variable gives that was set to nothing by mistake.
        if key.is_empty() {
            return Err(
                self.wrong(span, "the key of `hmac_sha256` is empty, so anyone could make the same masks")
            );
        }
        declare_secret(key);
        Ok(())
    }

    fn function(&self, call: &Call) -> Result<&'static Function> {
        let name = &call.name;
        let span = &call.name_span;
        let Some(function) = Function::named(name) else {
            let names = Function::all()
                .flat_map(|function| function.names)
                .filter(|name| name.starts_with(char::is_alphabetic));
            let near = jsonmill_sdk::suggest_near_name(name, names);
            let near = near.unwrap_or_else(|| "; `jsonmill functions` lists them all".to_owned());
            return Err(self.wrong(span, format!("unknown function `{name}`{near}")));
        };
        if (call.distinct || call.filter.is_some()) && !matches!(function.body, Body::Total(_)) {
            return Err(self.wrong(
                span,
                format!("`distinct` and `filter` are for aggregate functions, and `{name}` is none"),
            ));
        }
        Ok(function)
    }

    /// The calls whose operands are no plain values.
    fn special(&mut self, call: &Call) -> Result<Option<Expression>> {
        match (call.name.as_str(), &call.operands[..]) {
            ("now", []) => self.now().map(Some),
            ("current_date", []) => self.current_date().map(Some),
            ("->", [base, key]) => self.arrow_to_json(base, key).map(Some),
            ("->>", [base, key]) => self.arrow_to_text(base, key).map(Some),
            ("json_value", [base, Syntax { form: Form::Text(path), span, .. }]) => {
                let path = parse_path(path).map_err(|error| self.wrong(span, error))?;
                self.follow(base, path).map(Some)
            }
            ("+" | "-", [time, Syntax { form: Form::Interval(periods), span, .. }])
            | ("+", [Syntax { form: Form::Interval(periods), span, .. }, time]) => {
                self.shift(time, periods, span, if call.name == "-" { -1 } else { 1 }).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn apply(&mut self, call: &Call, function: &Function, operands: Vec<Expression>) -> Result<Expression> {
        if let Body::Ordering(ordering) = function.body
            && orders_untyped_text(&operands)
        {
            return self.order_untyped(call, function, ordering, operands);
        }
        // `nullif` gives its first operand, whatever the second is.
        let candidates = if function.names[0] == "nullif" { 1 } else { operands.len() };
        let is_untyped =
            Vec::from_iter(operands.iter().map(|operand| Expression::are_untyped_text([operand])));
        let Fitted { nodes, parameters, gives, chooses } = self.fit(call, function, operands)?;
        let gives_untyped_text = chooses
            && gives == Some(Type::String)
            && (0..candidates).all(|at| parameters[at] != Parameter::Alike || is_untyped[at]);
        let node = match function.body {
            Body::Ordering(ordering) => (ordering.node)(ordering.typed, nodes),
            Body::Arithmetic(run, in_words) if gives == Some(Type::BigNumber) && nodes.len() == 2 => {
                Node::Arithmetic(run, in_words, nodes)
            }
            Body::Strict(run) | Body::Arithmetic(run, _) => Node::Strict(run, nodes),
            Body::Lenient(run) => Node::Lenient(run, nodes),
            Body::Form(build) => build(nodes).map_err(|error| self.wrong(&call.name_span, error))?,
            Body::Prepared(prepare) => self.prepare(call, prepare, nodes, &parameters)?,
            Body::Syntax | Body::Total(_) | Body::Window(_) => {
                return Err(self.wrong(&call.name_span, function.usage()));
            }
        };
        // The one part that has a fraction, and so not the signature's type.
        let is_epoch = function.names[0] == "extract"
            && matches!(&call.operands[0].form, Form::Text(part) if part.eq_ignore_ascii_case("epoch"));
        Ok(Expression::chosen(node, if is_epoch { Some(Type::Number) } else { gives }, gives_untyped_text))
    }

    /// The operands stay as they are, so that a JSON number can still be told from a JSON string.
    fn order_untyped(
        &self,
        call: &Call,
        function: &Function,
        ordering: Ordering,
        operands: Vec<Expression>,
    ) -> Result<Expression> {
        let is_all_text = Expression::are_untyped_text(&operands);
        let nodes = operands.iter().map(|operand| operand.node.clone()).collect();
        let Fitted { gives, chooses, .. } = self.fit(call, function, operands)?;
        let mut node = (ordering.node)(ordering.untyped, nodes);
        if chooses && !is_all_text {
            node = Node::Convert(Box::new(node), Type::String.into());
        }
        Ok(Expression::chosen(node, gives, chooses && is_all_text))
    }

    /// Converts the operands for the first of the function's signatures that takes them.
    pub(super) fn fit(&self, call: &Call, function: &Function, operands: Vec<Expression>) -> Result<Fitted> {
        let given: Vec<_> = operands.iter().map(|operand| operand.gives).collect();
        let mut misfit = Misfit::Count;
        for signature in function.signatures.iter().map(|text| Signature::parse(text)) {
            match signature.fit(&given) {
                Ok(fit) => {
                    let nodes = operands
                        .into_iter()
                        .zip(fit.targets)
                        .map(|(operand, to)| self.convert(operand, to))
                        .collect();
                    return Ok(Fitted {
                        nodes,
                        parameters: fit.parameters,
                        gives: fit.gives,
                        chooses: signature.chooses(),
                    });
                }
                // A wrong type says more than a wrong count, and the first signature is the usual one.
                Err(Misfit::Count) => {}
                Err(other) if matches!(misfit, Misfit::Count) => misfit = other,
                Err(_) => {}
            }
        }
        // A list after `in` may have thousands.
        const MOST_NAMED: usize = 8;
        let names: Vec<_> = given.iter().take(MOST_NAMED).map(|of| of.map_or("null", Type::name)).collect();
        let (span, problem) = match misfit {
            Misfit::Count => (&call.name_span, format!("can't take {} operands", given.len())),
            Misfit::Operand(at) => (&call.operands[at].span, format!("can't take {}", names.join(" and "))),
        };
        Err(self.wrong(span, format!("`{}` {problem}; {}", call.name, function.usage())))
    }

    /// Prepares the function now if its settings are constants, and otherwise leaves that to each row.
    fn prepare(
        &mut self,
        call: &Call,
        prepare: Prepare,
        nodes: Vec<Node>,
        parameters: &[Parameter],
    ) -> Result<Node> {
        let mut settings = Vec::new();
        let mut operands = Vec::new();
        for (node, parameter) in nodes.into_iter().zip(parameters) {
            if *parameter == Parameter::Setting { settings.push(node) } else { operands.push(node) }
        }
        let constant = |setting| {
            if let Some(Value::String(text)) = Node::as_constant(setting) { Some(text) } else { None }
        };
        let first = parameters.iter().position(|parameter| *parameter == Parameter::Setting).unwrap_or(0);
        let span = &call.operands[first].span;
        if let Some(texts) = settings.iter().map(constant).collect::<Option<Vec<_>>>() {
            return Ok(Node::Prepared(prepare(&texts).map_err(|error| self.wrong(span, error))?, operands));
        }
        // The type of what they give depends on the part.
        if matches!(call.name.as_str(), "extract" | "date_part") {
            return Err(self.wrong(span, "the part must be written out, as in 'year'"));
        }
        let site = self.compiler.sites;
        self.compiler.sites += 1;
        Ok(Node::Unprepared { prepare, site, settings, operands })
    }

    /// Adds an interval to a time. Months go first, as they do in SQL.
    fn shift(&mut self, time: &Syntax, periods: &[Period], span: &Span, sign: i64) -> Result<Expression> {
        let mut operands =
            vec![self.operand(time, Parameter::Time, "an interval goes with a date or timestamp")?];
        for Period { count, unit } in periods {
            let (months, micros) =
                TimePart::named(unit).and_then(TimePart::length).map_err(|error| self.wrong(span, error))?;
            operands.push(self.operand(
                count,
                Parameter::Of(Type::Integer),
                "an interval's count is an integer",
            )?);
            operands.extend([months, micros].map(|length| Node::constant(Value::Integer(sign * length))));
        }
        Ok(Expression::new(Node::Strict(functions::shift, operands), Some(Type::Timestamp)))
    }

    fn operand(&mut self, syntax: &Syntax, parameter: Parameter, rule: &str) -> Result<Node> {
        let operand = self.expression(syntax)?;
        let Some(given) = operand.gives else { return Ok(operand.node) };
        match parameter.takes(given) {
            Some(to) => Ok(self.convert(operand, Some(to))),
            None => Err(self.wrong(&syntax.span, format!("{rule}, and this is of type {}", given.name()))),
        }
    }

    pub(super) fn case(&mut self, case: &Case) -> Result<Expression> {
        let mut whens = Vec::new();
        let subject = match &case.subject {
            Some(subject) => {
                whens = self.alike(&Vec::from_iter([subject].into_iter().chain(&case.whens)))?.nodes;
                Some(Box::new(whens.remove(0)))
            }
            None => {
                for when in &case.whens {
                    whens.push(self.condition(when)?);
                }
                None
            }
        };
        let Alike { nodes, gives, is_untyped_text } = self.alike(&Vec::from_iter(&case.results))?;
        let mut results = nodes.into_iter();
        let branches =
            whens.into_iter().zip(&mut results).map(|(when, then)| Branch { when, then }).collect();
        let otherwise = Box::new(results.next().unwrap_or(Node::constant(Value::Null)));
        Ok(Expression::chosen(Node::Case { subject, branches, otherwise }, gives, is_untyped_text))
    }

    /// Brings values to one type.
    fn alike(&mut self, all: &[&Syntax]) -> Result<Alike> {
        let expressions = self.expressions(all.iter().copied())?;
        let mut common = None;
        for (expression, syntax) in expressions.iter().zip(all) {
            let Some(own) = expression.gives else { continue };
            let known = common.unwrap_or(own);
            let mixed =
                || self.wrong(&syntax.span, format!("`case` can't mix {} and {}", known.name(), own.name()));
            common = Some(types::common(known, own).ok_or_else(mixed)?);
        }
        let is_untyped_text = Expression::are_untyped_text(&expressions);
        let nodes = expressions.into_iter().map(|expression| self.convert(expression, common)).collect();
        Ok(Alike { nodes, gives: common, is_untyped_text })
    }
}
