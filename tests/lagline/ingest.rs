use serde_json::json;

use crate::command::Folder;

#[test]
fn says_what_was_added_and_what_was_there() {
    let folder = Folder::with_traces();
    let ingest = |path| folder.run(&["ingest", path, "--store", "store"]).success();
    assert_eq!(ingest("traces/a.json"), "Added 3 events to store.\nIt holds 3 events from 1 input.\n");
    assert_eq!(
        ingest("traces"),
        "Added 3 events to store; 1 input was there already.\nIt holds 6 events from 2 inputs.\n"
    );
    assert_eq!(
        ingest("traces"),
        "Added 0 events to store; 2 inputs were there already.\nIt holds 6 events from 2 inputs.\n"
    );
    assert_eq!(ingest("."), ingest("traces"), "the store lies in that folder too");
    assert_eq!(folder.rows("SELECT sum(duration_ns) AS ns FROM events", &["store"]), json!([{"ns": 135_000}]));
}

#[test]
fn refuses_a_folder_that_holds_other_things() {
    Folder::with_traces().run(&["ingest", "traces/a.json", "--store", "traces"]).assert_refused(&["error: traces"]);
}
