//! Lets a tuple, an array or a `Vec` be the values of a row.

use super::NewRow;
use crate::{Cell, Result};

/// The values of one row: a tuple of up to twelve, or an array or `Vec`, of whatever makes a [`Cell`].
pub trait Cells<'v> {
    /// Writes them in order.
    fn push_to(self, row: &mut NewRow<'_, '_>) -> Result<()>;
}

impl<'v, T: Into<Cell<'v>>, const N: usize> Cells<'v> for [T; N] {
    #[inline(always)]
    fn push_to(self, row: &mut NewRow<'_, '_>) -> Result<()> {
        row.push_all(self)
    }
}

impl<'v, T: Into<Cell<'v>>> Cells<'v> for Vec<T> {
    fn push_to(self, row: &mut NewRow<'_, '_>) -> Result<()> {
        row.push_all(self)
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'v, $first: Into<Cell<'v>>, $($rest: Into<Cell<'v>>),*> Cells<'v> for ($first, $($rest),*) {
            #[inline(always)]
            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn push_to(self, row: &mut NewRow<'_, '_>) -> Result<()> {
                let ($first, $($rest),*) = self;
                row.push($first)?;
                $(row.push($rest)?;)*
                Ok(())
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
