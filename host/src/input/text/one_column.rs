//! The parser of formats whose every record is one value.

use jsonmill_abi::Text;
use jsonmill_runtime::batch::{Builder, Schema};
use jsonmill_sdk::{Field, Type};

use super::{Parser, Scratch};

/// Each record as it is. JSON is left to whoever reads it to validate.
pub struct OneColumn(pub Field);

impl OneColumn {
    pub fn schema(&self) -> Schema {
        Schema { fields: vec![self.0.clone()], open: false }
    }
}

impl Parser for OneColumn {
    fn builders(&self) -> Vec<Builder> {
        vec![Builder::new(self.0.column_type()).unchecked()]
    }

    fn is_json(&self) -> bool {
        self.0.column_type() == Type::Json
    }

    fn raw_name(&self) -> &str {
        self.0.name()
    }

    fn push(
        &self,
        record: &str,
        to: &mut [Builder],
        sources: &[Text],
        _: &mut Scratch,
    ) -> jsonmill_sdk::Result<()> {
        to[0].push_text(record, sources);
        Ok(())
    }
}
