//! Reads the signatures that the manual shows, so that what is documented is what is checked.

use jsonmill_sdk::Type;

use crate::types::{common, is_numeric, is_textual, is_time};

#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Of(Type),
    /// Any kind of number. All such operands of a call take the widest kind among them.
    Numeric,
    /// Any type. All such operands of a call take the type in which they meet.
    Alike,
    Time,
    Any,
    /// Any type, as text.
    Scalar,
    /// Text that is worth preparing once, such as a pattern.
    Setting,
}

pub struct Signature {
    parameters: Vec<Parameter>,
    required: usize,
    /// The last parameter takes any number of operands.
    repeats: bool,
    gives: Option<Parameter>,
}

pub struct Fit {
    pub parameters: Vec<Parameter>,
    /// What each operand is converted to.
    pub targets: Vec<Option<Type>>,
    pub gives: Option<Type>,
}

pub enum Misfit {
    Count,
    Operand(usize),
}

impl Parameter {
    fn named(word: &str) -> Option<Parameter> {
        Some(match word {
            "string" => Parameter::Of(Type::String),
            "integer" => Parameter::Of(Type::Integer),
            "number" => Parameter::Of(Type::Number),
            "boolean" => Parameter::Of(Type::Boolean),
            "date" => Parameter::Of(Type::Date),
            "timestamp" => Parameter::Of(Type::Timestamp),
            "json" => Parameter::Of(Type::Json),
            "numeric" => Parameter::Numeric,
            "alike" => Parameter::Alike,
            "time" => Parameter::Time,
            "any" => Parameter::Any,
            "scalar" => Parameter::Scalar,
            "pattern" | "options" | "format" | "part" | "zone" | "path" | "character" => Parameter::Setting,
            _ => return None,
        })
    }

    /// The type in which it takes an operand of the given one.
    pub fn takes(self, given: Type) -> Option<Type> {
        match self {
            Parameter::Of(wanted) if given == wanted || is_textual(given) => Some(wanted),
            Parameter::Of(wanted) if is_numeric(wanted) && is_numeric(given) => Some(wanted),
            Parameter::Numeric if is_textual(given) => Some(Type::BigNumber),
            Parameter::Numeric if is_numeric(given) => Some(given),
            Parameter::Time if is_textual(given) => Some(Type::Timestamp),
            Parameter::Time if is_time(given) => Some(given),
            Parameter::Alike | Parameter::Any => Some(given),
            Parameter::Scalar => Some(Type::String),
            Parameter::Setting if is_textual(given) => Some(Type::String),
            Parameter::Of(_) | Parameter::Numeric | Parameter::Time | Parameter::Setting => None,
        }
    }

    /// Whether all such operands of a call are brought to one type.
    fn is_shared(self) -> bool {
        matches!(self, Parameter::Numeric | Parameter::Alike | Parameter::Time)
    }
}

impl Signature {
    /// Every word that names a parameter is one. `[` starts the optional ones, and `..` repeats the last.
    pub fn parse(text: &str) -> Signature {
        let (usage, gives) = text.split_once(" -> ").unwrap_or((text, ""));
        let parameters = |text: &str| -> Vec<_> {
            text.split(|character: char| !character.is_alphanumeric() && character != '_')
                .filter_map(Parameter::named)
                .collect()
        };
        let required = parameters(usage.split('[').next().unwrap_or_default()).len();
        Signature {
            parameters: parameters(usage),
            required,
            repeats: usage.contains(".."),
            gives: Parameter::named(gives),
        }
    }

    /// Whether the result is one of the operands.
    pub fn chooses(&self) -> bool {
        self.gives == Some(Parameter::Alike)
    }

    /// `given` has each operand's type, or `None` for a bare null.
    pub fn fit(&self, given: &[Option<Type>]) -> Result<Fit, Misfit> {
        if given.len() < self.required || (given.len() > self.parameters.len() && !self.repeats) {
            return Err(Misfit::Count);
        }
        let parameters: Vec<_> =
            (0..given.len()).map(|at| self.parameters[at.min(self.parameters.len() - 1)]).collect();
        let mut targets = vec![None; given.len()];
        let mut shared = None;
        for (at, parameter) in parameters.iter().enumerate() {
            let Some(given) = given[at] else { continue };
            let target = parameter.takes(given).ok_or(Misfit::Operand(at))?;
            targets[at] = Some(target);
            if parameter.is_shared() {
                shared = Some(common(shared.unwrap_or(target), target).ok_or(Misfit::Operand(at))?);
            }
        }
        for (target, _) in targets.iter_mut().zip(&parameters).filter(|(_, parameter)| parameter.is_shared())
        {
            *target = shared;
        }
        // If all operands are null, any type that fits the signature will do.
        let gives = match self.gives {
            Some(Parameter::Of(gives)) => Some(gives),
            Some(Parameter::Numeric) => shared.or(Some(Type::Integer)),
            Some(Parameter::Time) => shared.or(Some(Type::Timestamp)),
            _ => shared,
        };
        Ok(Fit { parameters, targets, gives })
    }
}
