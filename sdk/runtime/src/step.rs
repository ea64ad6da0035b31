//! The trait that a step implements, and the macro that exports a plugin.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::{Output, Plan, Result, Row, Rows, Saved};

/// A transform that jobs name in `use`.
///
/// [`plan`](Step::plan) makes one value, and each thread works on a clone of it. A step that keeps
/// state from row to row calls [`Plan::in_order`] or [`Plan::hold_rows`]. It then has one clone, as has
/// a step with a side input, unless it also calls [`Plan::in_parallel`] or [`Plan::look_ahead`].
///
/// The calls come in this order: `side_row` and `preview`, `freeze`, `row`, `finish`. A step that
/// [remembers across runs](Plan::restored) also gets `save`, between rows and at the end.
pub trait Step: Clone + Send + Sync + 'static {
    /// The step's keys in a job file. Their doc comments are the manual that `plugin show` prints.
    type Options: DeserializeOwned + JsonSchema;

    /// Options whose value names another port to read, such as a lookup's `table`. They need no field in
    /// `Options`.
    const SIDE_INPUTS: &'static [&'static str] = &[];

    /// Checks the options, and declares the columns to read and the ports to write.
    fn plan(options: Self::Options, plan: &mut Plan) -> Result<Self>;

    /// Takes one row. An error from [`Error::reject`](crate::Error::reject) sends it to the port
    /// `rejected` and the job goes on; one from [`Error::transient`](crate::Error::transient) has the row
    /// given again; any other fails the job.
    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()>;

    /// Runs once after the last row, on one of the clones. It doesn't run if the job fails first.
    /// A step that treats each row alone may warn here, but write no rows.
    ///
    /// A step that holds rows and saves them doesn't get this call in a job with `[state]`. Its input goes on in
    /// the next run, so what it holds stays held.
    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let _ = out;
        Ok(())
    }

    /// After [`Plan::restored`]: gives all that the next run needs to go on after the rows so far. In a job with
    /// `[state]`, the host calls it before each commit and stores the result with the inputs' positions, so
    /// that after a crash both go back to the same row.
    fn save(&mut self) -> Result<Saved> {
        Ok(Saved::nothing())
    }

    /// Takes many rows. The default gives each to [`row`](Step::row), through [`Rows::for_each`]. A step
    /// that gains from seeing many at once does its own work around that call. How the input is divided
    /// differs from run to run, and must not show in what the step gives.
    ///
    /// A transient error from outside that call has all of the rows given again, if nothing has been written for them.
    #[inline]
    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        rows.for_each(out, |row, out| self.row(row, out))
    }

    /// Takes one row of the side input that the option `input` names. All come before the first `row`.
    fn side_row(&mut self, input: &str, row: &Row, out: &mut Output) -> Result<()> {
        let _ = (input, row, out);
        Ok(())
    }

    /// After [`Plan::preview_rows`]: shows each row once before the first of them goes to `row`.
    fn preview(&mut self, row: &Row) -> Result<()> {
        let _ = row;
        Ok(())
    }

    /// Runs once, after the last side row and preview. The clones that take the rows are made from what
    /// it leaves, so put a table behind an `Arc` here, as `spill::Table` is.
    fn freeze(&mut self) -> Result<()> {
        Ok(())
    }

    /// After [`Plan::look_ahead`]: shows this clone each of a batch's rows, before `row` gets those same ones.
    fn look_ahead(&mut self, row: &Row) -> Result<()> {
        let _ = row;
        Ok(())
    }

    /// After [`Plan::in_parallel`]: takes in the state of another clone. All clones are merged into one, in
    /// any order, before `freeze` and before `finish`.
    fn merge(&mut self, other: Self) -> Result<()> {
        let _ = other;
        Ok(())
    }
}

/// Exports a [`Step`] under a name: `register!("geohash", Geohash, examples);`.
///
/// The last argument is optional. It names a function that gives the step's
/// [`Example`](crate::Example)s, which `plugin show` prints and `plugin check` runs. A library may
/// register several steps, and their version is that of the crate.
///
/// A [connector](crate::connector) has its kind before its name, as in `register!(source "feed", Feed)`. The
/// kinds are `source`, `sink`, `database` and `store`. So has a [format](crate::format): `register!(format "xml", Xml)`.
#[macro_export]
macro_rules! register {
    ($kind:ident $name:literal, $connector:ty $(,)?) => {
        $crate::register!($kind $name, $connector, ::std::vec::Vec::new);
    };
    ($kind:ident $name:literal, $connector:ty, $examples:expr $(,)?) => {
        $crate::__private::inventory::submit! {
            $crate::__private::Registration::$kind::<$connector>($name, env!("CARGO_PKG_VERSION"), $examples)
        }
    };
    ($name:literal, $step:ty $(,)?) => {
        $crate::register!($name, $step, ::std::vec::Vec::new);
    };
    ($name:literal, $step:ty, $examples:expr $(,)?) => {
        $crate::__private::inventory::submit! {
            $crate::__private::Registration::new::<$step>($name, env!("CARGO_PKG_VERSION"), $examples)
        }
    };
}
