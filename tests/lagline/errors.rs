//! Every error gives exit status 2, and a message that names its cause.

use crate::command::Folder;

#[test]
fn a_path_that_gives_no_events_is_refused_by_every_command() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("empty")).unwrap();
    folder.write("notes.txt", "Dear diary.\n");
    let causes = [("missing.json", "No such file"), ("empty", "no files"), ("notes.txt", "no timings")];
    let commands: [&[&str]; 4] =
        [&["sql", "SELECT * FROM events"], &["sql", "SELECT 1"], &["shell"], &["ingest", "--store", "store"]];
    for (path, cause) in causes {
        for command in commands {
            folder.run(&[command, &[path]].concat()).assert_refused(&[&format!("error: {path}: "), cause]);
        }
    }
    assert!(!folder.path("store").exists());
}

#[test]
fn a_wrong_query_is_refused() {
    let folder = Folder::with_traces();
    let cases = [
        ("SELECT rnak FROM events", "error: unknown column `rnak`; did you mean `rank`?"),
        ("SELECT * FROM kde(events, group_by => ['rnak'])", "error: kde: unknown column `rnak`"),
        ("SELECT * FROM kde(events, groupby => ['rank'])", "error: kde: unknown option `groupby`"),
        ("SELECT * FROM kde(events, value => 'name')", "error: kde: column `name` must hold numbers"),
        ("SELECT * FROM kde(events, window => 'soon')", "error: kde: option `window`"),
        ("SELECT * FROM evnts", "error: unknown table `evnts`"),
        ("SELEC 1", "error: syntax error"),
        (" ; ", "error: the query is empty"),
    ];
    for (query, message) in cases {
        folder.run(&["sql", query, "traces", "--format", "json"]).assert_refused(&[message]);
    }
}

#[test]
fn wrong_arguments_are_refused() {
    let folder = Folder::with_traces();
    folder.write("t.csv", "a\n1\n");
    let cases: [(&[&str], &str); 6] = [
        (&["--threads", "0"], "--threads"),
        (&["--memory-limit", "lots"], "500MB"),
        (&["--format", "xml"], "table, json, csv"),
        (&["--table", "t.csv"], "NAME=FILE"),
        (&["--table", "t=missing.csv"], "missing.csv: No such file"),
        (&["--table", "events=t.csv", "traces"], "already a table `events`"),
    ];
    for (arguments, message) in cases {
        folder.run(&[&["sql", "SELECT 1"], arguments].concat()).assert_refused(&[message]);
    }
}

#[test]
fn an_operator_stops_at_the_memory_limit() {
    let query = "SELECT count(*) FROM kde(range(100000), value => 'value', group_by => ['value'])";
    Folder::new().run(&["sql", query, "--memory-limit", "1MB"]).assert_refused(&["kde", "memory limit is 1000000"]);
}
