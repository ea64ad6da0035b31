//! Columns in Arrow's layouts, over counted memory that either side may own.

use std::ops::Deref;
use std::sync::Arc;

use abi_stable::StableAbi;
use abi_stable::std_types::RVec;

use crate::DocumentRef;

/// An immutable, counted slice. The side that made it frees it, on whichever thread drops it last.
#[repr(C)]
#[derive(StableAbi)]
pub struct Shared<T> {
    items: *const T,
    length: usize,
    owner: *const (),
    retain: unsafe extern "C" fn(*const ()),
    release: unsafe extern "C" fn(*const ()),
}

// SAFETY: the items are never written, and every owner is `Send + Sync` behind an atomic count.
unsafe impl<T: Sync> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn new<O: Send + Sync + 'static>(owner: O, items: impl FnOnce(&O) -> &[T]) -> Self {
        unsafe extern "C" fn retain<O>(owner: *const ()) {
            // SAFETY: `owner` came from `Arc::<O>::into_raw`, and the caller holds a count.
            unsafe { Arc::increment_strong_count(owner.cast::<O>()) }
        }
        unsafe extern "C" fn release<O>(owner: *const ()) {
            // SAFETY: as above, and the caller gives its count up.
            unsafe { Arc::decrement_strong_count(owner.cast::<O>()) }
        }
        let owner = Arc::new(owner);
        let items = items(&owner);
        let length = items.len();
        // The items lie in the `Arc`, or in what that owns, so they stay where they are.
        let items = items.as_ptr();
        Shared {
            items,
            length,
            owner: Arc::into_raw(owner).cast(),
            retain: retain::<O>,
            release: release::<O>,
        }
    }
}

impl<T: Send + Sync + 'static> From<Vec<T>> for Shared<T> {
    fn from(items: Vec<T>) -> Self {
        Shared::new(items, Vec::as_slice)
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the slice was borrowed from the owner, which this count keeps alive and unchanged.
        unsafe { std::slice::from_raw_parts(self.items, self.length) }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        // SAFETY: `self` holds a count, and the function was made for this owner.
        unsafe { (self.retain)(self.owner) };
        Shared { ..*self }
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: gives up the count that `self` holds, once.
        unsafe { (self.release)(self.owner) }
    }
}

/// Counted UTF-8 text.
#[repr(transparent)]
#[derive(StableAbi, Clone)]
pub struct Text(Shared<u8>);

impl Text {
    /// Shares the text that `owner` holds.
    pub fn new(owner: impl AsRef<str> + Send + Sync + 'static) -> Text {
        Text(Shared::new(owner, |owner| owner.as_ref().as_bytes()))
    }

    /// Shares the bytes that `owner` holds, if `check` finds text in them. It runs once.
    pub fn checked<O: Send + Sync + 'static>(
        owner: O,
        check: impl FnOnce(&O) -> Option<&str>,
    ) -> Option<Text> {
        let mut valid = false;
        let bytes =
            Shared::new(owner, |owner| check(owner).inspect(|_| valid = true).unwrap_or_default().as_bytes());
        if valid { Some(Text(bytes)) } else { None }
    }

    /// The bytes, for checking a plugin that was not built with the SDK.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<str> for Text {
    #[inline]
    fn as_ref(&self) -> &str {
        // SAFETY: both constructors take the bytes from a `str`.
        unsafe { std::str::from_utf8_unchecked(&self.0) }
    }
}

/// One text value, as in Arrow's `Utf8View`: up to 12 bytes in place, or a span of a [`Text`].
///
/// One addition: a length of `u32::MAX` stands for one of the column's documents.
#[repr(C, align(16))]
#[derive(StableAbi, Clone, Copy, Default)]
pub struct View {
    length: u32,
    data: [u8; 12],
}

/// What a [`View`] stands for.
pub enum Viewed<'a> {
    /// Short text, held in the view.
    Inline(&'a str),
    /// The number of a text, and the bytes within it.
    Span(usize, std::ops::Range<usize>),
    /// The number of a document.
    Document(usize),
}

impl View {
    /// Longer text must lie in a buffer.
    pub const INLINE: usize = 12;

    #[inline]
    fn from_bits(length: u32, first_four: u32, last_eight: u64) -> View {
        let words = [u64::from(first_four) << 32 | u64::from(length.to_le()), last_eight].map(u64::to_le);
        // SAFETY: a view is 16 bytes without padding, and any bytes are a `u32` and an array of bytes.
        // Built field by field, it would be stored a byte at a time.
        unsafe { std::mem::transmute::<[u64; 2], View>(words) }
    }

    /// A view of `text`. Unless that is short, it must lie at `offset` in the text numbered `buffer`.
    #[inline(always)]
    pub fn new(text: &str, buffer: u32, offset: u32) -> View {
        let bytes = text.as_bytes();
        let length = text.len();
        // Text of under four bytes has no whole word to load.
        let Some((&head, &tail)) = bytes.first_chunk().zip(bytes.last_chunk()) else {
            let byte = |at: usize| bytes.get(at).map_or(0, |&byte| u32::from(byte) << (8 * at));
            return View::from_bits(length as u32, byte(0) | byte(1) | byte(2), 0);
        };
        // Overlapping loads, where a copy of unknown length would be a call.
        let rest = match bytes.last_chunk() {
            _ if length > View::INLINE => u64::from(buffer) | u64::from(offset) << 32,
            Some(&long_tail) => u64::from_le_bytes(long_tail) >> (8 * (View::INLINE - length)),
            None => u64::from(u32::from_le_bytes(tail)) >> (8 * (8 - length)),
        };
        View::from_bits(u32::try_from(length).unwrap_or(u32::MAX), u32::from_le_bytes(head), rest)
    }

    /// As [`new`](Self::new), if `text` starts within `source`, which is the text numbered `buffer`, and not in its
    /// last bytes. It reads past short text and masks that, so no branch asks for the length.
    #[inline(always)]
    pub fn within(text: &str, source: &str, buffer: u32) -> Option<View> {
        /// For each length, the bytes of the first four and of the last eight that are the text's.
        static KEPT: [(u32, u64); View::INLINE + 1] = {
            let mut masks = [(0, 0); View::INLINE + 1];
            let mut length = 0;
            while length <= View::INLINE {
                let all = (1u128 << (8 * length)) - 1;
                masks[length] = (all as u32, (all >> 32) as u64);
                length += 1;
            }
            masks
        };
        // Text that starts before the source wraps round, and so seems to start after it.
        let offset = text.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
        let bytes: &[u8; View::INLINE] = source.as_bytes().get(offset..)?.first_chunk()?;
        let (head_kept, tail_kept) = KEPT[text.len().min(View::INLINE)];
        let head = u32::from_le_bytes(*bytes.first_chunk()?) & head_kept;
        let tail = u64::from_le_bytes(*bytes.last_chunk()?) & tail_kept;
        let place = u64::from(buffer) | (offset as u64) << 32;
        let rest = std::hint::select_unpredictable(text.len() > View::INLINE, place, tail);
        Some(View::from_bits(u32::try_from(text.len()).ok()?, head, rest))
    }

    /// A view of the document with this number.
    pub fn document(number: u32) -> View {
        View::from_bits(u32::MAX, 0, number.into())
    }

    /// The length of its text. A document has none.
    #[inline]
    pub fn text_bytes(&self) -> usize {
        if self.length == u32::MAX { 0 } else { self.length as usize }
    }

    /// The first byte of its text, if it has any.
    #[inline]
    pub fn first_byte(&self) -> u8 {
        self.data[0]
    }

    /// Short text and what fills the view up, since a copy of fixed size is the quickest.
    #[inline]
    pub fn padded_text(&self) -> Option<&[u8; View::INLINE]> {
        (self.length as usize <= View::INLINE).then_some(&self.data)
    }

    /// What it stands for.
    #[inline]
    pub fn get(&self) -> Viewed<'_> {
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| self.data[at + byte])) as usize;
        match self.data.get(..self.length as usize) {
            // SAFETY: only `new` and `within` make a short view, from all of a `str`.
            Some(inline) => Viewed::Inline(unsafe { std::str::from_utf8_unchecked(inline) }),
            None if self.length == u32::MAX => Viewed::Document(word(4)),
            None => Viewed::Span(word(4), word(8)..word(8) + self.length as usize),
        }
    }
}

/// A column's values, in the one layout that its type has.
#[repr(u8)]
#[derive(StableAbi, Clone)]
pub enum Values {
    /// `boolean`: one bit each, lowest first.
    Bits(Shared<u8>),
    /// `date`: days since 1970.
    Int32(Shared<i32>),
    /// `integer`, and `timestamp` as microseconds since 1970.
    Int64(Shared<i64>),
    /// `number`.
    Float64(Shared<f64>),
    /// `string`, `bignumber` and `json`.
    Views(Shared<View>),
}

/// One column of a batch.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Column {
    /// From 0: `string`, `integer`, `number`, `bignumber`, `boolean`, `date`, `timestamp`, `json`.
    pub type_tag: u32,
    /// [`Column::CHECKED`] or not. Unknown bits are ignored.
    pub flags: u32,
    /// How many values it has.
    pub rows: usize,
    /// One bit a row, lowest first, set where it is not null. Empty if none is.
    pub validity: RVec<u8>,
    /// The values.
    pub values: Values,
    /// The texts that the views point into.
    pub texts: RVec<Text>,
    /// The documents that the views stand for.
    pub documents: RVec<DocumentRef>,
}

impl Column {
    /// Every view of text in this `json` column is valid and compact, and none is `null`.
    pub const CHECKED: u32 = 1;
}

/// Which source record a row comes from. Origins order as the records were read.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The input's place in the job.
    pub input: u32,
    /// Which part of that input has the record: a file, or a source plugin's partition or the like.
    pub file: u32,
    /// The record's number in that input, from 1. It is 0 for a row that comes from no record.
    pub record: u64,
    /// Where in that part the record starts, from 1: its line, or what a source plugin counts. It is 0 if unknown.
    pub line: u64,
}

impl Ord for Origin {
    /// The records of a source plugin's parts come mixed, so the record's number counts before its part.
    #[inline]
    fn cmp(&self, other: &Origin) -> std::cmp::Ordering {
        let key = |origin: &Origin| (origin.input, origin.record, origin.file, origin.line);
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for Origin {
    #[inline]
    fn partial_cmp(&self, other: &Origin) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// Rows on their way into a plugin.
#[repr(C)]
#[derive(StableAbi, Clone)]
pub struct Batch {
    /// One for each row.
    pub origins: Shared<Origin>,
    /// The columns that the plan reads, in its order.
    pub columns: RVec<Column>,
}

/// Rows on their way out of one port.
#[repr(C)]
#[derive(StableAbi)]
pub struct Emission {
    /// The port's place in the plan, [`Emission::REJECTED`] or [`Emission::REJECTED_HELD`].
    pub port: u32,
    /// If the port passes input columns on: for each row, the input row to take them from.
    pub parents: RVec<u32>,
    /// Otherwise: each row's origin.
    pub origins: RVec<Origin>,
    /// The columns that the plugin makes, in the port's order.
    pub columns: RVec<Column>,
}

impl Emission {
    /// Has parents and three columns: the code, the message, and any `json` in place of the document.
    pub const REJECTED: u32 = u32::MAX;
    /// For rows that the step has held. It has origins, and as columns the code, the message and the main input's.
    pub const REJECTED_HELD: u32 = u32::MAX - 1;
}

#[test]
fn a_view_within_a_source_is_the_same_as_any() {
    let source = "é, and enough other text for views of all lengths";
    for end in 2..30 {
        let text = &source[2..end];
        let [within, new] = [View::within(text, source, 1).unwrap(), View::new(text, 1, 2)];
        assert_eq!((within.length, within.data), (new.length, new.data));
    }
    assert!(View::within(&source[..2], &source[2..], 1).is_none());
    assert!(View::within(&source[source.len() - 3..], source, 1).is_none());
}
