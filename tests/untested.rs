//! Says what a run of the tests has left out. It comes last, since Cargo goes by the names of packages and targets.

fn main() {
    // Tools that list the tests read standard output, so this goes to standard error.
    eprintln!("\nLeft to .ci/run, which installs what they need:");
    if !cfg!(feature = "whole-workspace") {
        eprintln!("- the PostgreSQL, Kafka and Delta connectors, which only `--workspace` builds");
    }
    eprintln!("- the tests listed as `ignored`, which need servers or public data");
    eprintln!("- the wheel, the Python package, Spark, and other programs reading our files");
    eprintln!("- the lints, and the examples in doc comments\n");
}
