//! The files that release 1.0 wrote.

use jsonmill_tests::Sandbox;

use super::{read, released};

#[test]
fn stored_files_open_whole() {
    let sandbox = Sandbox::with(&[]);
    for name in ["shop.jsonl", "shop.hen", "lines.hen", "shop.parquet", "shop.arrow", "shop.sqlite"] {
        sandbox.write(name, std::fs::read(released("1.0/stored").join(name)).unwrap());
    }
    sandbox.write("job.toml", "[[input]]\n");
    for file in ["shop.parquet", "shop.arrow"] {
        assert_eq!(sandbox.run(&[file]).succeeds().stdout, read("1.0/stored/rows.jsonl"));
    }
    sandbox
        .jsonmill(&["tabulate", "shop.jsonl", "--hen", "shop.hen", "-o", "out", "--format", "jsonl"])
        .succeeds();
    assert_eq!(sandbox.read("out/shop.jsonl"), read("1.0/stored/rows.jsonl"));
    sandbox.jsonmill(&["tabulate", "shop.jsonl", "--hen", "lines.hen", "-o", "out"]).succeeds();
    assert_eq!(sandbox.read("out/tags.csv"), "id,tag\n1,a\n1,é\n9007199254740993,\n");

    let job = "[[input]]\npath = 'new.jsonl'\n[[step]]\nuse = 'hen'\nspec = 'shop.hen'\n\
        [[output]]\npath = 'shop.sqlite'\nif_exists = 'append'\n[rejects]";
    sandbox.write("job.toml", job);
    // The stored rows have the record numbers 1 and 2.
    sandbox.write("new.jsonl", "null\nnull\n{\"id\":3,\"price\":0.5}\n");
    sandbox.run(&[]).succeeds();
    assert_eq!(
        sandbox.query("shop.sqlite", "SELECT id, zip, price, (SELECT count(*) FROM tags) FROM shop"),
        ["1|007|2.5|2", "9007199254740993|NULL|12345678901234567890.12|2", "3|NULL|0.5|2"]
    );
}
