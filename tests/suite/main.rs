//! End-to-end tests that need more than a case in ../cases can say.

mod boundary;
mod commands;
mod damage;
mod ends;
mod expressions;
mod failures;
mod files;
mod growth;
mod order;
mod plugins;
mod public_data;
mod released;
mod spilling;
mod tabulate;
