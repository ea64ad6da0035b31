//! How a format or a load has decided to write one port.

use jsonmill_runtime::batch::Schema;

use super::choice::Choice;
use super::columnar::{BatchFormat, ColumnarOutput};
use super::spooled::{SpooledOutput, TableFormat};
use super::text::{RowFormat, TextOutput};
use super::{Destination, Recipient};
use crate::load::Screen;

/// The recipient is made only once the path has been checked too.
type MakeRecipient = Box<dyn FnOnce(Destination, Schema) -> Box<dyn Recipient>>;

pub struct Planned {
    pub(super) choice: Choice,
    pub(super) make_recipient: MakeRecipient,
    /// Each row's bytes can be written without waiting for later rows.
    pub(super) is_row_by_row: bool,
    pub(super) screen: Option<Screen>,
    /// The file is written as the job runs, rather than when it has succeeded. Only for [`rows`](Self::rows).
    pub is_live: bool,
    /// Timestamps reach the format as text with six fraction digits.
    pub fixes_timestamps: bool,
    /// The table's name, in a file that holds several.
    pub table: Option<String>,
}

impl Planned {
    pub(super) fn new<R: Recipient + 'static>(
        choice: Choice,
        make_recipient: impl FnOnce(Destination, Schema) -> R + 'static,
    ) -> Planned {
        Planned {
            choice,
            make_recipient: Box::new(|destination, schema| Box::new(make_recipient(destination, schema))),
            is_row_by_row: false,
            screen: None,
            is_live: false,
            fixes_timestamps: false,
            table: None,
        }
    }

    /// For a format that is written row by row, as text.
    pub fn rows(choice: Choice, format: impl RowFormat) -> Planned {
        let mut planned = Planned::new(choice, |destination, _| TextOutput::new(format, destination));
        planned.is_row_by_row = true;
        planned
    }

    /// For a format that is written from Arrow batches.
    pub fn batches(choice: Choice, format: impl BatchFormat) -> Planned {
        Planned::new(choice, |destination, schema| ColumnarOutput::new(format, destination, schema))
    }

    /// For a format that is written once all columns and their types are known.
    pub fn tables(choice: Choice, format: impl TableFormat) -> Planned {
        Planned::new(choice, |destination, schema| SpooledOutput::new(format, destination, schema))
    }

    /// As [`tables`](Self::tables), for a merge. The screen puts its own columns before each row's.
    pub fn merged(choice: Choice, format: impl TableFormat, screen: Screen) -> Planned {
        let mut planned = Planned::new(choice, |destination, mut schema: Schema| {
            schema.fields.splice(..0, Screen::leading_fields());
            SpooledOutput::new(format, destination, schema)
        });
        planned.screen = Some(screen);
        planned
    }
}
