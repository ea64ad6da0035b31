//! The steps that work on whole rows.

mod aggregate;
mod distinct;
mod edit;
mod lookup;
mod select;
mod sort;
mod unwrap;
mod validate;

pub use unwrap::{UnwrapFormat, Wrappers, debezium};

#[cfg(test)]
mod tests {
    use jsonmill_sdk::testing::{examples, run};

    #[test]
    fn examples_hold() {
        examples();
    }

    #[test]
    fn values_compare_by_meaning() {
        let rows = r#"{"v":7} {"v":"7"} {"v":7.0} {"v":null} {"v":-1e2}"#;
        let distinct = run("distinct", "", rows).unwrap();
        assert_eq!(distinct.rows("output").concat(), r#"{"v":7}{"v":"7"}{"v":null}{"v":-1e2}"#);
        let sorted = run("sort", "by = [{ column = 'v', descending = true }]", rows).unwrap();
        assert_eq!(sorted.rows("output").concat(), r#"{"v":"7"}{"v":7}{"v":7.0}{"v":-1e2}{"v":null}"#);
    }

    #[test]
    fn select_refuses_what_cannot_work() {
        for columns in [
            "[{ as = 'x' }]",
            "[{ as = 'x', template = '{a' }]",
            "[{ column = 'a', default = 'x' }]",
            "['a', 'a']",
            "[]",
        ] {
            assert!(run("select", &format!("columns = {columns}"), r#"{"a":1}"#).is_err(), "{columns}");
        }
    }
}
