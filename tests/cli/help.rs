//! `--help` and shell completions.

use std::process::Stdio;

use crate::harness::{Outcome, Project};

fn commands(project: &Project) -> Vec<String> {
    let help = project.gnn("--help").ok().stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|name| *name != "help").map(String::from).collect();
    assert!(names.iter().any(|name| name == "train") && names.len() > 5, "{help}");
    names
}

#[test]
fn every_command_has_an_example_that_uses_its_own_options() {
    let project = Project::new();
    for command in commands(&project) {
        let help = project.gnn(&format!("{command} --help")).ok().stdout;
        let (options, examples) =
            help.split_once("\nExample").unwrap_or_else(|| panic!("no example in {help}"));
        let start = format!("gnn {command}");
        let own: Vec<_> = examples.lines().filter(|line| line.trim_start().starts_with(&start)).collect();
        assert!(!own.is_empty(), "{help}");
        for option in
            own.iter().flat_map(|line| line.split_whitespace()).filter(|word| word.starts_with("--"))
        {
            assert!(options.split_whitespace().any(|word| word == option), "`{start}` has no {option}");
        }
    }
}

#[test]
fn completions_know_every_command() {
    let project = Project::new();
    let commands = commands(&project);
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = project.gnn(&format!("completions {shell}")).ok().stdout;
        assert!(
            commands.iter().all(|command| script.contains(command)) && script.contains("threads"),
            "{shell}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bash_completes_an_option() {
    let project = Project::new();
    project.write("gnn.bash", project.gnn("completions bash").ok().stdout);
    let typed =
        "source $0; COMP_WORDS=(gnn sweep --res); COMP_CWORD=2; _gnn gnn --res sweep; echo ${COMPREPLY[@]}";
    let outcome =
        Outcome::of(std::process::Command::new("bash").args(["-c", typed]).arg(project.path("gnn.bash")));
    assert_eq!(outcome.ok().stdout, "--resume\n");
}

#[test]
fn a_closed_pipe_ends_completions_quietly() {
    let (project, (reader, writer)) = (Project::new(), std::io::pipe().unwrap());
    drop(reader);
    let outcome = Outcome::of(project.command("completions zsh").stdout(Stdio::from(writer)));
    assert_eq!(outcome.ok().stderr, "");
}
