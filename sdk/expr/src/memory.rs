//! Where the values that a row's expressions make are kept.

use std::cell::{Cell, RefCell};

use bumpalo::Bump;
use jsonmill_sdk::json::{Node, Scanner};
use jsonmill_sdk::{Code, Conversion, Error, JsonText, Result, Value};

use crate::Exact;

/// A row may make this much text, and [`GROWTH`] times what it reads. Without a limit, a few nested calls of
/// `replace` or `lpad` would take all memory.
const ALLOWANCE: usize = 32 << 20;
const GROWTH: usize = 16;

/// An arena that is emptied for each row, and counts what the row reads and makes.
#[derive(Default)]
pub struct Memory {
    arena: Bump,
    scratch: RefCell<String>,
    scanner: Cell<Option<Box<Scanner>>>,
    /// Both in bytes of text.
    read: Cell<usize>,
    made: Cell<usize>,
}

#[inline]
pub fn text_bytes(value: Value<'_>) -> usize {
    match value {
        Value::String(text) | Value::BigNumber(text) => text.len(),
        Value::Json(json) => json.as_str().len(),
        _ => 0,
    }
}

impl Memory {
    #[inline]
    pub fn reset(&mut self) {
        self.arena.reset();
        self.read.set(0);
        self.made.set(0);
    }

    #[inline]
    pub fn note_read(&self, bytes: usize) {
        self.read.set(self.read.get() + bytes);
    }

    /// Call it before making text that may be far longer than its operands.
    #[inline]
    pub fn expect(&self, bytes: usize) -> Result<()> {
        if self.made.get().saturating_add(bytes) <= ALLOWANCE + GROWTH * self.read.get() {
            return Ok(());
        }
        let most = ALLOWANCE >> 20;
        Err(Error::reject(
            Code::LIMIT,
            format!("it would make more text than {most} MiB and {GROWTH} times what it reads"),
        ))
    }

    /// Keeps the text that `write` makes.
    #[inline]
    pub fn try_write(&self, write: impl FnOnce(&mut String) -> Result<()>) -> Result<&str> {
        let mut scratch = self.scratch.borrow_mut();
        scratch.clear();
        write(&mut scratch)?;
        Ok(self.duplicate(&scratch)?)
    }

    #[inline]
    pub fn write(&self, write: impl FnOnce(&mut String)) -> Result<&str> {
        self.try_write(|out| {
            write(out);
            Ok(())
        })
    }

    /// A copy, to be changed where it lies.
    #[inline]
    pub fn duplicate(&self, text: &str) -> Result<&mut str> {
        self.expect(text.len())?;
        self.made.set(self.made.get() + text.len());
        Ok(self.arena.alloc_str(text))
    }

    #[inline]
    pub fn exact(&self, number: &Exact) -> Result<Value<'_>> {
        self.try_write(|out| number.write(out)).map(Value::BigNumber)
    }

    /// As `exact`, for a scale of at most 18.
    #[inline]
    pub fn short_exact(&self, units: i64, scale: u32) -> Result<Value<'_>> {
        // Written from the end. It has room for 19 digits, a sign, a point and a leading zero.
        let mut digits = [b'0'; 32];
        let mut rest = units.unsigned_abs();
        let mut start = digits.len();
        let point = digits.len() - scale as usize;
        while rest > 0 || start >= point {
            if start == point && scale > 0 {
                start -= 1;
                digits[start] = b'.';
            }
            start -= 1;
            digits[start] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        if units < 0 {
            start -= 1;
            digits[start] = b'-';
        }
        // All of the buffer is checked, since a length that never changes is quicker.
        let text = str::from_utf8(&digits).map_or("", |all| &all[start..]);
        self.made.set(self.made.get() + text.len());
        Ok(Value::BigNumber(self.arena.alloc_str(text)))
    }

    #[inline]
    pub fn copy(&self, value: Value<'_>) -> Value<'_> {
        match value {
            Value::String(text) => Value::String(self.arena.alloc_str(text)),
            Value::BigNumber(text) => Value::BigNumber(self.arena.alloc_str(text)),
            Value::Json(json) => Value::Json(JsonText::trusted(self.arena.alloc_str(json.as_str()))),
            Value::Integer(integer) => Value::Integer(integer),
            Value::Number(number) => Value::Number(number),
            Value::Boolean(value) => Value::Boolean(value),
            Value::Date(days) => Value::Date(days),
            Value::Timestamp(micros) => Value::Timestamp(micros),
            _ => Value::Null,
        }
    }

    pub fn convert<'v>(
        &self,
        conversion: &Conversion,
        cell: impl Into<jsonmill_sdk::Cell<'v>>,
    ) -> Result<Value<'_>> {
        let mut scratch = self.scratch.borrow_mut();
        let cell: jsonmill_sdk::Cell<'_> = cell.into();
        let value = conversion.apply(cell, &mut scratch)?;
        self.expect(text_bytes(value))?;
        self.made.set(self.made.get() + text_bytes(value));
        Ok(self.copy(value))
    }

    #[inline]
    pub fn nulls<'a>(&'a self, count: usize) -> &'a mut [Value<'a>] {
        self.arena.alloc_slice_fill_copy(count, Value::Null)
    }

    #[inline]
    pub fn values<'a>(&'a self, values: impl ExactSizeIterator<Item = Value<'a>>) -> &'a [Value<'a>] {
        self.arena.alloc_slice_fill_iter(values)
    }

    /// What is put there is never dropped.
    #[inline]
    pub fn places<T: Default>(&self, count: usize) -> &mut [T] {
        self.arena.alloc_slice_fill_default(count)
    }

    /// Scans valid JSON. The scanner is taken out meanwhile, so `work` may scan too.
    pub fn scan<T>(&self, json: &str, work: impl FnOnce(Node<'_>) -> Result<T>) -> Result<T> {
        let mut scanner =
            self.scanner.take().unwrap_or_else(|| Box::new(Scanner::new().with_depth(usize::MAX)));
        let result = scanner.scan(json).map_err(|error| Error::invalid_json(error, json)).and_then(work);
        self.scanner.set(Some(scanner));
        result
    }
}
