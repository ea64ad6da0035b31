//! Arithmetic. Integers and floats go by the processor's rules, with checks; a `bignumber` goes by `Exact`.

use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::{Error, Result, Value};

use super::Body::{Arithmetic, Strict};
use super::{bad_value, functions, integer, shown};
use crate::Exact;
use crate::exact::{SHORT_DIGITS, Short, short};
use crate::memory::Memory;
use crate::tree::InWords;

functions! {
    "+": ["numeric + numeric -> numeric", "+ numeric -> numeric"], "The sum, with the larger count of places.",
        "0.1 + 0.20" => "0.30", Arithmetic(add, short_sum);
    "-": ["numeric - numeric -> numeric", "- numeric -> numeric", "date - date -> integer"], "The difference; of dates, in days.",
        "date '2026-03-01' - date '2026-02-01'" => "28", Arithmetic(subtract, short_difference);
    "*": ["numeric * numeric -> numeric"], "The product, with the places of both.",
        "19.90 * 3" => "59.70", Arithmetic(multiply, short_product);
    "/": ["numeric / numeric -> number"], "The quotient, as a float.",
        "7 / 2" => "3.5", Strict(|values, _| divide(values));
    "//": ["numeric // numeric -> numeric"], "The quotient of two whole numbers, rounded toward zero.",
        "-7 // 2" => "-3", Strict(divide_whole);
    "%": ["numeric % numeric -> numeric"], "The remainder, with the sign of the first.",
        "-7.5 % 2" => "-1.5", Strict(remainder);
    "abs": ["abs(numeric) -> numeric"], "Without its sign.",
        "abs(-1.50)" => "1.50", Strict(|values, memory| if signum(values[0]) < 0 { subtract(values, memory) } else { Ok(values[0]) });
    "sign": ["sign(numeric) -> integer"], "-1, 0 or 1.",
        "sign(-0.2)" => "-1", Strict(|values, _| Ok(Value::Integer(signum(values[0]))));
    "round": ["round(numeric[, integer]) -> numeric"], "Rounds half away from zero, to that many places or none.",
        "round(2.345, 2)" => "2.35", Strict(round);
    "floor": ["floor(numeric) -> numeric"], "Rounds down.",
        "floor(-1.2)" => "-2", Strict(|values, memory| whole(values[0], f64::floor, Exact::floor, memory));
    "ceil" | "ceiling": ["ceil(numeric) -> numeric"], "Rounds up.",
        "ceil(1.2)" => "2", Strict(|values, memory| whole(values[0], f64::ceil, Exact::ceil, memory));
    "sqrt": ["sqrt(number) -> number"], "The square root.",
        "sqrt(6.25)" => "2.5", Strict(|values, _| finite_number("sqrt", values, float(values[0])?.sqrt()));
    "pow" | "power": ["pow(number, number) -> number"], "The first to the power of the second.",
        "pow(2, 10)" => "1024", Strict(|values, _| finite_number("pow", values, float(values[0])?.powf(float(values[1])?)));
    "ln": ["ln(number) -> number"], "The natural logarithm.",
        "ln(1)" => "0", Strict(|values, _| finite_number("ln", values, float(values[0])?.ln()));
    "log10": ["log10(number) -> number"], "The logarithm to base ten.",
        "log10(1000)" => "3", Strict(|values, _| finite_number("log10", values, float(values[0])?.log10()));
}

#[inline]
fn exact(value: Value<'_>) -> Result<Exact> {
    match value {
        Value::BigNumber(digits) => Exact::parse(digits),
        _ => Ok(Exact::from(value.to_i64().unwrap_or_default())),
    }
}

#[inline(always)]
fn short_sum(left @ (_, left_scale): Short, right @ (_, right_scale): Short) -> Option<Short> {
    let most = left_scale.max(right_scale);
    let aligned = |(units, scale): Short| units.checked_mul(10i64.checked_pow(most - scale)?);
    Some((aligned(left)?.checked_add(aligned(right)?)?, most))
}

#[inline(always)]
fn short_difference(left: Short, (units, scale): Short) -> Option<Short> {
    short_sum(left, (units.checked_neg()?, scale))
}

#[inline(always)]
fn short_product((left, left_scale): Short, (right, right_scale): Short) -> Option<Short> {
    let scale = left_scale + right_scale;
    if scale > SHORT_DIGITS {
        return None;
    }
    Some((left.checked_mul(right)?, scale))
}

#[inline(always)]
fn in_words(operation: InWords, left: Value<'_>, right: Value<'_>) -> Option<Short> {
    operation(short(left)?, short(right)?)
}

fn float(value: Value<'_>) -> Result<f64> {
    match value {
        Value::BigNumber(digits) => {
            let number = Exact::parse(digits)?.to_f64();
            if number.is_finite() {
                Ok(number)
            } else {
                Err(bad_value(format!("{} is too large for a number", shown(value))))
            }
        }
        _ => Ok(value.to_f64().unwrap_or_default()),
    }
}

fn signum(value: Value<'_>) -> i64 {
    match value {
        Value::Integer(integer) => integer.signum(),
        Value::Number(number) => i64::from(number > 0.0) - i64::from(number < 0.0),
        Value::BigNumber(digits) => Decimal::parse(digits).map_or(0, |number| number.signum().into()),
        _ => 0,
    }
}

#[cold]
fn failure(operation: &str, values: &[Value<'_>], problem: &str) -> Error {
    let operands: Vec<_> = values.iter().map(|&value| shown(value)).collect();
    match &operands[..] {
        [left, right] if !operation.starts_with(char::is_alphabetic) => {
            bad_value(format!("{left} {operation} {right} {problem}"))
        }
        _ => bad_value(format!("{operation}({}) {problem}", operands.join(", "))),
    }
}

#[inline]
fn finite_number(operation: &str, values: &[Value<'_>], result: f64) -> Result<Value<'static>> {
    if result.is_finite() {
        Ok(Value::Number(result))
    } else {
        Err(failure(operation, values, "is no finite number"))
    }
}

#[inline]
fn fitting_integer(operation: &str, values: &[Value<'_>], result: Option<i64>) -> Result<Value<'static>> {
    result
        .map(Value::Integer)
        .ok_or_else(|| failure(operation, values, "doesn't fit 64 bits; cast to bignumber"))
}

#[inline]
fn check_divisor(operation: &str, values: &[Value<'_>]) -> Result<()> {
    if signum(values[1]) == 0 { Err(failure(operation, values, "is a division by zero")) } else { Ok(()) }
}

fn add<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    match *values {
        [Value::Integer(left), Value::Integer(right)] => {
            fitting_integer("+", values, left.checked_add(right))
        }
        [Value::Number(left), Value::Number(right)] => finite_number("+", values, left + right),
        [left, right] if let Some((units, scale)) = in_words(short_sum, left, right) => {
            memory.short_exact(units, scale)
        }
        [left, right] => memory.exact(&(&exact(left)? + &exact(right)?)),
        _ => Ok(values[0]),
    }
}

fn subtract<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    match *values {
        [Value::Integer(left), Value::Integer(right)] => {
            fitting_integer("-", values, left.checked_sub(right))
        }
        [Value::Number(left), Value::Number(right)] => finite_number("-", values, left - right),
        [Value::Date(left), Value::Date(right)] => Ok(Value::Integer(i64::from(left) - i64::from(right))),
        [left, right] if let Some((units, scale)) = in_words(short_difference, left, right) => {
            memory.short_exact(units, scale)
        }
        [left, right] => memory.exact(&(&exact(left)? - &exact(right)?)),
        [Value::Integer(integer)] => fitting_integer("-", values, integer.checked_neg()),
        // Unlike `-number`, this never makes a negative zero.
        [Value::Number(number)] => Ok(Value::Number(0.0 - number)),
        _ => memory.exact(&(&Exact::from(0) - &exact(values[0])?)),
    }
}

fn multiply<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    match *values {
        [Value::Integer(left), Value::Integer(right)] => {
            fitting_integer("*", values, left.checked_mul(right))
        }
        [Value::Number(left), Value::Number(right)] => finite_number("*", values, left * right),
        [left, right] if let Some((units, scale)) = in_words(short_product, left, right) => {
            memory.short_exact(units, scale)
        }
        _ => memory.exact(&(&exact(values[0])? * &exact(values[1])?)),
    }
}

fn divide(values: &[Value<'_>]) -> Result<Value<'static>> {
    check_divisor("/", values)?;
    finite_number("/", values, float(values[0])? / float(values[1])?)
}

/// Of a sum and a count.
pub fn average<'a>(values: &[Value<'a>], _: &'a Memory) -> Result<Value<'a>> {
    divide(values)
}

fn divide_whole<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    check_divisor("//", values)?;
    let fractional = || failure("//", values, "needs whole numbers; write `floor(x / y)`");
    match *values {
        [Value::Integer(left), Value::Integer(right)] => {
            fitting_integer("//", values, left.checked_div(right))
        }
        [Value::Number(left), Value::Number(right)] if left.fract() != 0.0 || right.fract() != 0.0 => {
            Err(fractional())
        }
        [Value::Number(left), Value::Number(right)] => finite_number("//", values, (left / right).trunc()),
        _ => {
            let left = exact(values[0])?;
            let right = exact(values[1])?;
            match left.divide(&right) {
                Some((quotient, _)) if left.floor() == left && right.floor() == right => {
                    memory.exact(&quotient)
                }
                _ => Err(fractional()),
            }
        }
    }
}

fn remainder<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    if let [Value::Integer(left), Value::Integer(right)] = *values
        && right != 0
    {
        // The least integer's remainder by -1 is 0, though its quotient overflows.
        return Ok(Value::Integer(left.wrapping_rem(right)));
    }
    check_divisor("%", values)?;
    match *values {
        [Value::Number(left), Value::Number(right)] => finite_number("%", values, left % right),
        _ => exact(values[0])?
            .divide(&exact(values[1])?)
            .map_or(Ok(Value::Null), |(_, rest)| memory.exact(&rest)),
    }
}

fn round<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let places = integer(values, 1).unwrap_or(0);
    match values[0] {
        Value::Integer(integer) => {
            fitting_integer("round", values, Exact::from(integer).round(places.min(0)).units.to_i64())
        }
        Value::Number(number) => {
            let unit = 10f64.powf(places.unsigned_abs() as f64);
            let rounded =
                if places < 0 { (number / unit).round() * unit } else { round_product(number, unit) / unit };
            if !rounded.is_finite() && places >= 0 {
                // The float has no digit that far after the point.
                Ok(values[0])
            } else if !rounded.is_finite() && unit.is_infinite() {
                // No float is half as large as the unit.
                Ok(Value::Number(0.0))
            } else {
                // Adding zero takes the sign off a negative zero.
                finite_number("round", values, rounded + 0.0)
            }
        }
        value => memory.exact(&exact(value)?.round(places)),
    }
}

/// The float 4.55 lies just below 4.55, though ten times it is 45.5 as a float. What the product lost decides such a tie.
fn round_product(number: f64, unit: f64) -> f64 {
    let product = number * unit;
    let is_false_tie = product.fract().abs() == 0.5 && number.mul_add(unit, -product) * number < 0.0;
    if is_false_tie { product.trunc() } else { product.round() }
}

fn whole<'a>(
    value: Value<'a>,
    of_float: fn(f64) -> f64,
    of_exact: fn(&Exact) -> Exact,
    memory: &'a Memory,
) -> Result<Value<'a>> {
    match value {
        Value::Number(number) => Ok(Value::Number(of_float(number) + 0.0)),
        Value::BigNumber(digits) => memory.exact(&of_exact(&Exact::parse(digits)?)),
        _ => Ok(value),
    }
}

/// The cast to `decimal(p,s)`, of a bignumber, a precision and a scale.
pub fn fit_decimal<'a>(values: &[Value<'a>], memory: &'a Memory) -> Result<Value<'a>> {
    let [precision, scale] = [1, 2].map(|at| integer(values, at).unwrap_or_default());
    let number = exact(values[0])?;
    let fitted = number.round(scale);
    let result = memory.exact(&fitted)?;
    let magnitude = result.text().and_then(|digits| Some(Decimal::parse(&digits)?.magnitude()));
    if fitted != number || magnitude > Some(precision - scale) {
        let hint = if fitted != number { "; round it first" } else { "" };
        return Err(bad_value(format!(
            "{} doesn't fit decimal({precision},{scale}){hint}",
            shown(values[0])
        )));
    }
    Ok(result)
}
