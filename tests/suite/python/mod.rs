//! Plugins in Python, as far as they need `python3` alone. tests/interop has batch steps, and tests/cases/python.toml
//! the plain uses of each kind.

mod calling_out;
mod classes;
mod connectors;
mod project;
mod sharing;
mod steps;
