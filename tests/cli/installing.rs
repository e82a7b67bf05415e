//! What comes with the binary: a first workflow, help, completions and man pages.

use std::process::Command;

use crate::support::Sandbox;

#[test]
fn the_first_workflow_checks_without_a_warning_and_runs_on_time() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init", "my suite"]).expect_code(0).expect_stdout("isotach run 'my suite/first.yaml'");
    let checked = sandbox.run(&["check", "my suite/first.yaml", "--json"]).expect_code(0).json();
    assert_eq!((&checked["tasks"], &checked["warnings"]), (&7.into(), &serde_json::json!([])));
    sandbox.run(&["run", "my suite/first.yaml", "--cores", "1"]).expect_code(0);

    let cycle = std::fs::read_dir(sandbox.path("my suite/output")).unwrap().next().unwrap().unwrap();
    assert!(std::fs::read_to_string(cycle.path().join("chart-24.txt")).unwrap().ends_with("+24 h\n"));
    assert_eq!(sandbox.read("my suite/.workflow.schema.json"), sandbox.run(&["schema"]).stdout);
}

#[test]
fn the_first_workflows_input_can_be_switched_on_as_its_comment_says() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]).expect_code(0);
    let text = sandbox.read("first.yaml");
    let (top, rest) = text.split_once("# inputs:").unwrap();
    let rest = rest.replace("\n# ", "\n").replace("  analysis:\n", "  analysis:\n    needs: observations\n");
    sandbox.write("first.yaml", format!("{top}inputs:{rest}"));
    assert_eq!(sandbox.run(&["check", "first.yaml", "--json"]).expect_code(0).json()["inputs"], 1);
}

#[test]
fn init_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(".workflow.schema.json", "mine");
    sandbox.run(&["init"]).expect_code(0);
    sandbox.write("first.yaml", "mine too");
    sandbox.run(&["init"]).expect_code(2).expect_stderr("first.yaml exists already");
    assert_eq!([sandbox.read(".workflow.schema.json"), sandbox.read("first.yaml")], ["mine", "mine too"]);
    sandbox.run(&["init", "other.yaml"]).expect_code(2).expect_stderr("name a folder");
}

#[test]
fn help_groups_the_commands_however_it_is_asked_for() {
    let sandbox = Sandbox::new();
    for words in ["--help", "-h", "help"] {
        let help = sandbox.run(&[words]).expect_code(0).expect_stdout("Research jobs:\n  submit ");
        assert!(!help.stdout.contains("supervise") && !help.stdout.contains('\x1b'), "{}", help.stdout);
    }
    sandbox.run(&[]).expect_code(2).expect_stderr("Getting started:\n  demo ");
    sandbox.run(&["help", "submit"]).expect_code(0).expect_stdout("--nodes");
}

#[test]
fn an_unknown_command_exits_2() {
    Sandbox::new().run(&["forecast"]).expect_code(2).expect_stderr("forecast");
}

#[test]
fn the_version_is_printed() {
    Sandbox::new().run(&["--version"]).expect_code(0).expect_stdout(env!("CARGO_PKG_VERSION"));
}

#[test]
fn bash_completes_commands_and_options() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", sandbox.run(&["completions", "bash"]).expect_code(0).stdout);
    let complete = |words: &str| {
        let script = format!(
            "source completions; COMP_WORDS=(isotach {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _isotach isotach \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        let mut bash = Command::new("bash");
        bash.args(["-c", &script]).current_dir(sandbox.path(""));
        sandbox.start_command(bash).wait().stdout
    };
    assert_eq!(complete("su"), "submit\n");
    assert_eq!(complete("serve --clu"), "--cluster\n");
}

#[test]
fn each_public_command_has_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.run(&["manual", "--man", "man1"]).expect_code(0);
    assert!(sandbox.read("man1/isotach.1").contains("isotach\\-submit(1)"));
    assert!(sandbox.read("man1/isotach-cluster-invite.1").contains("\\-\\-lifetime"));
    assert!(sandbox.read("man1/isotach-hold.1").contains("Keep tasks"));
    assert!(
        ["supervise", "alarms-help"].iter().all(|it| !sandbox.path(format!("man1/isotach-{it}.1")).exists())
    );
}
