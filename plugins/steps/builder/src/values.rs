//! How one value is converted, skipped and written.

use jsonmill_sdk::TypeName;
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
pub struct ValueOptions {
    /// What to convert the value to. Default: `auto`, the column's or the literal's own type.
    pub r#type: Option<ValueType>,
    /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
    format: Option<String>,
    /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
    zone: Option<String>,
    /// Cut what is finer than a microsecond off a timestamp.
    truncate: Option<bool>,
    /// Leave out null.
    #[serde(default)]
    skip_null: bool,
    /// Leave out null and "".
    #[serde(default)]
    skip_empty: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ValueType {
    Special(Special),
    Column(TypeName),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Special {
    Auto,
    Null,
}

#[derive(Clone)]
pub struct ValueWriter {
    /// `None` writes each value in its own type.
    conversion: Option<Conversion>,
    always_null: bool,
    skip_null: bool,
    skip_empty: bool,
}

impl ValueWriter {
    pub fn new(options: &ValueOptions, plan: &Plan) -> Result<ValueWriter> {
        let to = if let Some(ValueType::Column(to)) = options.r#type { Some(to) } else { None };
        let conversion = Conversion::declared(to, options.format.as_deref(), options.truncate)?
            .in_zone(options.zone.as_deref())?;
        Ok(ValueWriter {
            conversion: to.map(|_| conversion.with_depth(plan.settings().depth)),
            always_null: matches!(options.r#type, Some(ValueType::Special(Special::Null))),
            skip_null: options.skip_null || options.skip_empty,
            skip_empty: options.skip_empty,
        })
    }

    /// Whether it leaves anything out.
    pub fn skips(&self) -> bool {
        self.skip_null
    }

    pub fn is_null(&self) -> bool {
        self.always_null
    }

    pub fn converts(&self) -> bool {
        self.conversion.is_some() || self.always_null
    }

    /// Appends the value as JSON, and says whether it is one to keep. If not, the caller cuts it off.
    #[inline]
    pub fn write(&self, value: Value, out: &mut String) -> Result<bool> {
        let start = out.len();
        match &self.conversion {
            Some(conversion) => conversion.apply(value, &mut String::new())?.write_json(out),
            None if self.always_null => out.push_str("null"),
            None => value.write_json(out),
        }
        if !self.skip_null {
            return Ok(true);
        }
        let written = &out[start..];
        let is_skipped = written == "null" || (self.skip_empty && written == "\"\"");
        Ok(!is_skipped)
    }
}
