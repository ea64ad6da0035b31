//! End-to-end tests that need more than a case in ../cases can say.

mod archives;
mod boundary;
mod commands;
mod connectors;
mod crashes;
mod csv;
mod damage;
mod depth;
mod ends;
mod expressions;
mod failures;
mod files;
mod growth;
mod merging;
mod order;
mod plugins;
mod public_data;
mod python;
mod rejects;
mod released;
mod repair;
mod replay;
mod spilling;
mod state;
mod tabulate;
mod watching;
