//! Gives values the types of the columns in which they are stored: exactly, or not at all.

use jsonmill_sdk::connector::{LakeColumn, StoredConversion};
use jsonmill_sdk::{Conversion, Type, TypeName, Value};

use crate::load::database::{LakeSession, spelled, type_of};
use crate::load::prepared::PreparedTable;
use crate::{Error, Result};

pub struct ColumnFit {
    pub column: LakeColumn,
    to: TypeName,
    way: FitWay,
}

enum FitWay {
    /// The values have the column's type.
    Same,
    /// Each is known to convert exactly. The text is scratch space.
    Sure(Conversion, String),
    Doubtful(StoredConversion),
}

impl ColumnFit {
    /// For values of the type `from`.
    pub fn between(from: TypeName, column: LakeColumn) -> Result<ColumnFit> {
        let to = type_of(&column)?;
        let way = if from == to || TypeName::from(from.column_type) == to {
            FitWay::Same
        } else if to.column_type == Type::Json {
            FitWay::Sure(Conversion::untyped(), String::new())
        } else {
            let conversion = Conversion::declared(Some(to), None, None).map_err(Error::run)?;
            FitWay::Doubtful(StoredConversion::new(from.column_type, conversion))
        };
        Ok(ColumnFit { column, to, way })
    }

    /// One for each column of a table's rows.
    pub fn of_table(table: &PreparedTable, session: &mut LakeSession) -> Result<Vec<ColumnFit>> {
        let columns = session.columns_named(&table.target.table, &table.rows.names())?;
        let mut fits = Vec::new();
        for (at, column) in columns.into_iter().enumerate() {
            let field = &table.columns()[at].field;
            let from = TypeName { column_type: field.column_type(), digits: field.digits() };
            let mut fit = ColumnFit::between(from, column)?;
            // The values of an untyped column have all been looked at on their way into the spool.
            let is_profiled = field.declared_type().is_none() && from.column_type == Type::Json;
            let are_known_to_fit = is_profiled && table.profiles[at].fits(fit.to.column_type);
            if fit.is_doubtful() && are_known_to_fit && fit.to.digits.is_none() {
                fit.way = FitWay::Sure(fit.to.column_type.into(), String::new());
            }
            fits.push(fit);
        }
        Ok(fits)
    }

    /// The same for those at some places.
    pub fn of_places(
        table: &PreparedTable,
        places: &[usize],
        session: &mut LakeSession,
    ) -> Result<Vec<ColumnFit>> {
        let mut all = Vec::from_iter(ColumnFit::of_table(table, session)?.into_iter().map(Some));
        Ok(places.iter().filter_map(|&place| all[place].take()).collect())
    }

    /// Whether some value may not fit.
    pub fn is_doubtful(&self) -> bool {
        matches!(self.way, FitWay::Doubtful(_))
    }

    /// The error is of the kind `Refused`.
    #[inline]
    pub fn apply<'v>(&'v mut self, value: Value<'v>) -> Result<Value<'v>> {
        let fitted = match &mut self.way {
            FitWay::Same => return Ok(value),
            FitWay::Sure(conversion, scratch) => conversion.apply(value, scratch),
            FitWay::Doubtful(conversion) => conversion.convert(value),
        };
        fitted.map_err(|_| misfit(&self.column.name, self.to, value))
    }
}

#[cold]
fn misfit(column: &str, to: TypeName, value: Value) -> Error {
    let shown = jsonmill_sdk::Error::excerpt(&value.text().unwrap_or_default());
    Error::refused(format!("the column `{column}` is {}, and can't hold {shown} exactly", spelled(to)))
}

/// Finds the key of a table's rows, as the stored table has it.
pub struct RowKey {
    places: Vec<usize>,
    fits: Vec<ColumnFit>,
    bytes: Vec<u8>,
}

impl RowKey {
    pub fn of(table: &PreparedTable, session: &mut LakeSession) -> Result<RowKey> {
        let places = table.rows.key_places();
        Ok(RowKey { fits: ColumnFit::of_places(table, &places, session)?, places, bytes: Vec::new() })
    }

    /// The same for all rows that the table takes for one.
    pub fn bytes(&mut self, cells: &[Value]) -> Result<&[u8]> {
        self.bytes.clear();
        for (fit, &place) in self.fits.iter_mut().zip(&self.places) {
            fit.apply(cells[place])?.write_key(&mut self.bytes);
        }
        Ok(&self.bytes)
    }

    pub fn values<'v>(&'v mut self, cells: &[Value<'v>]) -> Result<Vec<Value<'v>>> {
        self.fits.iter_mut().zip(&self.places).map(|(fit, &place)| fit.apply(cells[place])).collect()
    }
}
