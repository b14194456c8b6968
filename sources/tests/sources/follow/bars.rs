use std::ops::Range;

use lagline_sources::Files;

use super::append;
use super::store::{assert_holds, ingest, stop, until_stored};
use crate::run::Folder;

fn draws(steps: Range<usize>) -> String {
    let draw = |step| format!("Train: 9%|# | {step}/900 [{:02}:{:02}<30:00, 5.00s/it]\n", step / 12, 5 * step % 60);
    steps.map(draw).collect()
}

#[tokio::test]
async fn a_store_gets_the_steps_that_a_bar_holds_back() {
    let (folder, outside) = (Folder::new(), Folder::new());
    let (store, path) = (outside.path().join("store"), folder.write("a.log", draws(0..41)));
    for end in [41, 81] {
        append(&path, draws(41..end));
        let running = ingest(Files::new([&path]).follow(true), &store);
        until_stored(&store, end - 10).await;
        stop(running).await;
        assert_holds(&store, &path);
    }
}
