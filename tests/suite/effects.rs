//! Commands that only try a job or a plugin leave the outside world alone.

use jsonmill_tests::{Sandbox, built, library};

fn plugin(name: &str) -> String {
    library(&built().join("examples"), name)
}

#[test]
fn peek_and_test_run_a_step_with_effects_only_when_asked() {
    let sandbox =
        Sandbox::with(&[("one/in.csv", "shop\nnorth\n"), ("one/expected/t.csv", "shop,seen\nnorth,1\n")]);
    let job = format!(
        "plugins = ['{}']\n[[input]]\npath = 'in.csv'\n[[step]]\nuse = 'counter'\nby = 'shop'\nposts_to = 'posted'\n\
         [[output]]\npath = 'out/t.csv'",
        plugin("counter")
    );
    sandbox.write("one/job.toml", job);
    sandbox.jsonmill(&["peek", "one/job.toml", "counter"]).fails(2, "--effects");
    assert!(sandbox.jsonmill(&["test", "one"]).fails(1, "1 of 1").stdout.contains("--effects"));
    sandbox.jsonmill(&["peek", "one/job.toml", "input"]).succeeds();
    sandbox.jsonmill(&["check", "one/job.toml"]).succeeds();
    assert!(!sandbox.path("posted").exists());

    for command in [&["peek", "one/job.toml", "counter", "--effects"][..], &["test", "one", "--effects"]] {
        sandbox.jsonmill(command).succeeds();
        std::fs::remove_file(sandbox.path("posted")).unwrap();
    }
}

#[test]
fn the_examples_of_a_step_with_effects_run_only_when_asked() {
    let sandbox = Sandbox::with(&[]);
    let counter = plugin("counter");
    let checked = sandbox.jsonmill(&["plugin", "check", &counter]).succeeds().stdout;
    assert!(checked.contains("count: goes on from what it has saved ... ok"), "{checked}");
    assert!(checked.contains("post: is planned; it has effects"), "{checked}");
    sandbox.jsonmill(&["plugin", "show", "counter", "--plugin", &counter]).succeeds();
    assert!(!sandbox.path("posted").exists());

    sandbox.jsonmill(&["plugin", "check", "--effects", &counter]).succeeds();
    assert!(sandbox.path("posted").exists());
}

#[test]
fn test_says_which_output_it_has_left_out() {
    let sandbox = Sandbox::with(&[("one/in.csv", "n\n-1\n"), ("one/expected/.gitkeep", "")]);
    let job = format!(
        "plugins = ['{}']\n[[input]]\npath = 'in.csv'\ntypes = {{ n = 'integer' }}\n\
         [[output]]\nuse = 'picky'\nrefuses_in = 'row'",
        plugin("picky")
    );
    sandbox.write("one/job.toml", job);
    let shown = sandbox.jsonmill(&["test", "one"]).succeeds().stdout;
    assert!(shown.contains("left out") && shown.contains("picky") && shown.contains("--effects"), "{shown}");
    let shown = sandbox.jsonmill(&["test", "one", "--effects"]).fails(1, "1 of 1").stdout;
    assert!(shown.contains("the server takes no -1"), "{shown}");
}
