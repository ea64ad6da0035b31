//! Delta Lake tables, in a folder or a store.
