//! What the declarations of the functions promise, and expressions that aim at the stack or the memory.
//!
//! With `UPDATE_DIAGNOSTICS=1`, the manual's page is written rather than compared.

use std::fmt::Write;

use jsonmill_expr::{Function, GROUPS};
use jsonmill_sdk::json::text::quote;
use jsonmill_tests::{Dice, Sandbox, project};

fn selecting(expression: &str) -> Sandbox {
    let job = format!(
        "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'select'\ncolumns = [{{ as = 'x', expr = {} }}]",
        quote(expression)
    );
    Sandbox::with(&[("job.toml", &job), ("in.jsonl", "{\"n\": 1}")])
}

#[test]
fn each_function_gives_what_its_example_says() {
    for function @ Function { example, result, .. } in
        Function::all().filter(|function| !function.is_window())
    {
        let sandbox = selecting(example);
        if function.is_aggregate() {
            let input = "[[input]]\npath = 'in.csv'\ntypes = { x = 'integer' }";
            sandbox.write(
                "job.toml",
                format!("{input}\n[[step]]\nuse = 'aggregate'\ncolumns = {{ x = {} }}", quote(example)),
            );
            sandbox.write("in.csv", "x,y\n1,a\n,a\n3,a\n3,a\n");
        }
        assert_eq!(sandbox.run(&[]).succeeds().stdout, format!("{{\"x\":{result}}}\n"), "{example}");
    }
}

#[test]
fn each_window_function_gives_what_its_example_says() {
    for Function { example, result, .. } in Function::all().filter(|function| function.is_window()) {
        let input = "[[input]]\npath = 'in.csv'\ntypes = { x = 'integer' }";
        let step = format!("use = 'window'\norder_by = ['x']\ncolumns = {{ y = {} }}", quote(example));
        let job = format!("{input}\n[[step]]\n{step}\n[[output]]\npath = 'out.jsonl'");
        let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", "x,y\n1,a\n,a\n3,a\n3,a\n")]);
        sandbox.run(&[]).succeeds();
        let values = Vec::from_iter(sandbox.rows("out.jsonl").iter().map(|row| row["y"].to_string()));
        assert_eq!(values.join(", "), *result, "{example}");
    }
}

#[test]
fn the_manual_lists_the_declared_functions() {
    let file = project().join("docs/functions.md");
    let written = std::fs::read_to_string(&file).unwrap();
    let mut page = written.split("\n## ").next().unwrap().to_owned();
    for group in &GROUPS {
        write!(page, "\n## {}\n\n| Written | Gives | Example | Result |\n|---|---|---|---|\n", group.title)
            .unwrap();
        for Function { names, signatures, about, example, result, .. } in group.functions {
            let also =
                if names.len() > 1 { format!(" Also `{}`.", names[1..].join("`, `")) } else { String::new() };
            let cells = [
                format!("`{}`", signatures.join("`<br>`")),
                format!("{about}{also}"),
                format!("`{example}`"),
                format!("`{result}`"),
            ];
            writeln!(page, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | ")).unwrap();
        }
    }
    if std::env::var_os("UPDATE_DIAGNOSTICS").is_some() {
        return std::fs::write(file, page).unwrap();
    }
    assert!(written == page, "docs/functions.md is out of date");
}

#[test]
fn nesting_works_up_to_its_limit_and_is_refused_past_it() {
    for (before, after) in [
        ("abs(", ")"),
        ("(", ")"),
        ("", " + 0"),
        ("- - ", ""),
        ("", "::integer"),
        ("case when true then ", " end"),
    ] {
        let nested = |depth: usize| format!("{}json.n{}", before.repeat(depth), after.repeat(depth));
        assert_eq!(selecting(&nested(95)).run(&[]).succeeds().stdout, "{\"x\":1}\n", "{before}{after}");
        selecting(&nested(100_000)).run(&[]).fails(2, "200");
    }
    selecting(&format!("{}1{}", "abs(".repeat(198), ")".repeat(198))).run(&[]).succeeds();
}

#[test]
fn a_chain_of_arithmetic_is_the_same_by_columns_and_by_rows() {
    let mut dice = Dice::seeded(3);
    let mut number = |row: u64| match dice.below(12) {
        0 => "null".to_owned(),
        1 if row.is_multiple_of(40) => "-9223372036854775808".to_owned(),
        2 if row.is_multiple_of(30) => "0.0000000000000001".to_owned(),
        3..6 => format!("{}", dice.below(200) as i64 - 100),
        _ => format!("{}.{:02}", dice.below(2000) as i64 - 1000, dice.below(4) * 25),
    };
    let lines =
        String::from_iter((0..2000).map(|row| format!("{{\"a\":{},\"b\":{}}}\n", number(row), number(row))));
    for expression in [
        "json.a * json.b * (1 - json.b) + 0.5",
        "(json.a * 4 - length(json.b))::integer",
        "(json.a + json.b)::integer",
        "abs(json.a - json.b) * coalesce(json.b::string, '2') - null",
    ] {
        let run = |expression: &str| {
            let sandbox = selecting(expression);
            sandbox.write("job.toml", sandbox.read("job.toml") + "\n[rejects]\npath = 'rejects.jsonl'");
            sandbox.write("in.jsonl", &lines);
            sandbox.run(&["--batch-rows", "9"]).succeeds().stdout
        };
        let by_columns = run(expression);
        assert!(by_columns.lines().count() > 500);
        assert!(by_columns == run(&format!("case when true then {expression} end")), "{expression}");
    }
}

#[test]
fn no_expression_takes_memory_out_of_proportion() {
    let doubled = (0..60).fold("'aa'".to_owned(), |inner, _| format!("replace({inner}, 'a', 'aa')"));
    for expression in [
        "lpad(json.n, 1000000000, 'x')",
        "'1e999999999' + json.n",
        "round(json.n + 0.5, 2000000000)",
        "regexp_matches(json.n, '((a{1000}){1000}){1000}')",
        &doubled,
    ] {
        let outcome =
            selecting(expression).shell("ulimit -t 30 -d 400000; $JSONMILL run job.toml --threads 1");
        assert!(
            matches!(outcome.status, Some(1 | 2)) && !outcome.stderr.contains("panic"),
            "{expression}: {outcome:?}"
        );
    }
}
