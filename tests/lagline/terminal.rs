//! What makes the command pleasant: colour, completions, examples, readable names, and silence at a closed pipe.

use serde_json::json;

use crate::command::{Folder, Outcome};

fn commands(folder: &Folder) -> Vec<String> {
    let help = folder.run(&["--help"]).success();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(String::from).collect()
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let folder = Folder::with_traces();
    let printed = |variables: &[&str]| {
        let mut command = folder.command(&["diagnose", "traces"]);
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").envs(variables.iter().map(|name| (name, "1")));
        Outcome::of(command.spawn().unwrap()).success()
    };
    let (plain, coloured) = (printed(&[]), printed(&["CLICOLOR_FORCE"]));
    assert!(!plain.contains('\u{1b}') && coloured.starts_with('\u{1b}'), "{coloured}");
    assert!(coloured.contains("\n\u{1b}[36mTrust\u{1b}[0m  "), "{coloured:?}");
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
    assert_eq!(printed(&["CLICOLOR_FORCE", "NO_COLOR"]), plain);
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let folder = Folder::new();
    let (commands, script) = (commands(&folder), folder.run(&["completions", "bash"]).success());
    assert!(commands.len() >= 12 && !script.contains("answer-query"), "{commands:?}");
    for command in commands {
        let help = folder.run(&[&command, "--help"]).success();
        assert!(
            help.split_once("Example").is_some_and(|(_, rest)| rest.contains(&format!("lagline {command}"))),
            "{help}"
        );
    }
    let complete = "COMP_WORDS=(lagline diagnose --ht); COMP_CWORD=2; _lagline lagline --ht diagnose; echo $COMPREPLY";
    folder.write("complete.sh", format!("{script}\n{complete}"));
    let bash = std::process::Command::new("bash").arg(folder.path("complete.sh")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&bash.stdout), "--html\n");
}

#[test]
fn a_closed_pipe_ends_any_command_quietly() {
    let folder = Folder::with_traces();
    let commands: [&[&str]; 6] = [
        &["completions", "zsh"],
        &["functions"],
        &["simulate"],
        &["compare", "traces", "traces"],
        &["diagnose", "traces", "--html", "page.html"],
        &["export", "traces", "--perfetto", "-"],
    ];
    for arguments in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = folder.command(arguments).stdout(writer).output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""), "{arguments:?}");
    }
    assert!(folder.path("page.html").exists());
}

#[test]
fn a_page_never_takes_the_place_of_an_input() {
    let folder = Folder::with_traces();
    let before = std::fs::read(folder.path("traces/a.json")).unwrap();
    folder.run(&["diagnose", "--html", "traces/a.json", "traces/b.json"]).assert_refused(&["a.json", "overwrite"]);
    folder.run(&["diagnose", "traces", "--html", "nowhere/page.html"]).assert_refused(&["nowhere/page.html"]);
    assert_eq!(std::fs::read(folder.path("traces/a.json")).unwrap(), before);
}

#[cfg(unix)]
#[test]
fn a_page_is_written_through_a_link_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with_traces();
    folder.write("real.html", "<html>old");
    std::fs::set_permissions(folder.path("real.html"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("real.html", folder.path("link.html")).unwrap();
    folder.run(&["diagnose", "traces", "--html", "link.html"]).success();
    let real = folder.path("real.html").metadata().unwrap();
    assert_eq!((folder.path("link.html").is_symlink(), real.permissions().mode() & 0o777), (true, 0o600));
    assert!(real.len() > 10_000);
    assert!(folder.run(&["diagnose", "traces", "--html", "/dev/fd/1"]).success().starts_with("<!doctype html>"));
}

#[test]
fn sql_makes_a_mangled_name_readable() {
    let folder = Folder::new();
    folder.write("kernels.csv", "rank,kind,name,duration_ns\n0,kernel,_Z4gemmPfi,5\n");
    let rows = folder.rows("SELECT short_name(name) AS name, short_name(comm) AS comm FROM events", &["kernels.csv"]);
    assert_eq!(rows, json!([{"name": "gemm(float*, int)", "comm": null}]));
}
