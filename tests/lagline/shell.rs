use crate::command::Folder;

#[test]
fn a_piped_script_runs_statement_by_statement() {
    let script = "CREATE VIEW gemms AS -- all of them;
        SELECT * FROM events
        WHERE name = 'gemm';
        SELECT count(*) AS n FROM gemms; SELECT ascii(';') AS code;
        SELECT max(rank) AS last FROM gemms";
    let outcome = Folder::with_traces().run_with_input(&["shell", "traces", "--format", "csv"], script);
    assert_eq!(outcome.stderr, "");
    assert_eq!(outcome.success(), "n\n4\ncode\n59\nlast\n1\n");
}

#[test]
fn an_error_sets_the_status_but_only_quit_ends_it() {
    let script = "SELECT nope;\nSELECT 1 AS a;\nquit\nSELECT 2 AS b;\n";
    let outcome = Folder::new().run_with_input(&["shell", "--format", "csv"], script);
    assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(2), "a\n1\n"));
    assert!(outcome.stderr.starts_with("error: unknown column `nope`"), "{outcome:?}");
}
