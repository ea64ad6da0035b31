//! Links the standard plugins in. They register themselves, and the host knows nothing else of them.

use {
    jsonmill_array_builder as _, jsonmill_hen as _, jsonmill_json_query as _, jsonmill_object_builder as _,
    jsonmill_rows as _, jsonmill_sqlite as _, jsonmill_tokenize as _, jsonmill_window as _,
    jsonmill_xml as _,
};

#[cfg(feature = "connectors")]
use {
    jsonmill_delta as _, jsonmill_http as _, jsonmill_kafka as _, jsonmill_postgres as _, jsonmill_s3 as _,
};

#[cfg(feature = "all-plugins")]
use {jsonmill_avro as _, jsonmill_json_schema as _};

/// Those that `--no-builtin-plugins` leaves, since jobs use them without naming a plugin of their own.
pub const ALWAYS: &[&str] = &["sqlite", jsonmill_run_if::NAME, jsonmill_xlsx::NAME];
