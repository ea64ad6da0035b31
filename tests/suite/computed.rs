//! Computed fields and zones in a .hen file that inference extends.

use jsonmill_tests::Sandbox;

const DEFINITIONS: &str = "
tableName: users
tableDriverSpecification: $
primaryKey: login
mail @.mail
fieldType: string
fieldName: login
fieldExpression: lower(Mail)
seen @.seen
fieldType: timestamp
fieldZone: Asia/Tokyo
";

const RECORD: &str =
    r#"{"mail":"Ada@x","seen":"2026-01-01 09:00","age":36,"sent":[{"mail":"Bob@x","tags":["t"]}]}"#;

#[test]
fn they_survive_and_new_children_get_a_computed_key() {
    let sandbox = Sandbox::with(&[("old.hen", DEFINITIONS), ("in.jsonl", RECORD)]);
    let extend = |file| sandbox.jsonmill(&["infer", "in.jsonl", "--extend", file]).succeeds().stdout;
    let extended = extend("old.hen");
    sandbox.write("new.hen", &extended);
    assert_eq!(extend("new.hen"), extended);

    sandbox.jsonmill(&["tabulate", "in.jsonl", "--hen", "new.hen", "-o", "o.sqlite"]).succeeds();
    let rows = |query| sandbox.query("o.sqlite", query);
    assert_eq!(rows("SELECT login, seen, age FROM users"), ["ada@x|2026-01-01T00:00:00Z|36"]);
    assert_eq!(rows("SELECT users_login, mail_2 FROM sent"), ["ada@x|Bob@x"]);
    assert_eq!(rows("SELECT users_login, value FROM sent_tags"), ["ada@x|t"]);
}

#[test]
fn they_are_stored_for_later_merges() {
    let sandbox = Sandbox::with(&[("users.hen", DEFINITIONS), ("in.jsonl", r#"{"mail":"ADA@x"}"#)]);
    sandbox.jsonmill(&["tabulate", "in.jsonl", "--hen", "users.hen", "-o", "o.sqlite", "--merge"]).succeeds();
    sandbox.write("in.jsonl", RECORD);
    sandbox
        .jsonmill(&["tabulate", "in.jsonl", "--name", "users", "--key", "login", "-o", "o.sqlite", "--merge"])
        .succeeds();
    let users = sandbox.query("o.sqlite", "SELECT login, mail, seen FROM users");
    assert_eq!(users, ["ada@x|Ada@x|2026-01-01T00:00:00Z"]);
    assert_eq!(sandbox.query("o.sqlite", "SELECT users_login FROM sent"), ["ada@x"]);
}
