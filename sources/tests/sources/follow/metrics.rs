use std::ops::Range;

use lagline_sources::Files;

use super::store::{assert_holds, ingest, stop, until_stored};
use super::{Live, append};
use crate::run::{Folder, read};

const HEADER: &str = "step,loss,timestamp\n";

fn time(step: usize) -> f64 {
    1_750_000_000.0 + step as f64 * 0.50371
}

fn csv(steps: Range<usize>) -> String {
    steps.map(|step| format!("{step},2.5,{}\n", time(step))).collect()
}

fn json(steps: Range<usize>) -> String {
    steps.map(|step| format!("{{\"_step\": {step}, \"loss\": 2.5, \"_timestamp\": {}}}\n", time(step))).collect()
}

#[test]
fn a_growing_file_gives_each_step_as_it_comes() {
    for (header, lines) in [(HEADER, csv as fn(_) -> String), ("", json)] {
        let folder = Folder::new();
        let path = folder.write("metrics", format!("{header}{}", lines(1..30)));
        let mut live = Live::new(&path);
        for step in 30..40 {
            // The first step has no time, and one row says where the others have theirs from.
            live.until_rows(step - 1);
            append(&path, lines(step..step + 1));
        }
        live.until_rows(39);
        assert_eq!(live.stop().rows(), read(&path).rows());
    }
}

#[tokio::test]
async fn a_store_gets_the_steps_that_wait_for_a_coarse_clock() {
    let lines =
        |steps: Range<usize>| String::from_iter(steps.map(|step| format!("{step},2.5,{}\n", time(step).floor())));
    let (folder, outside) = (Folder::new(), Folder::new());
    let (store, path) = (outside.path().join("store"), folder.write("a.csv", format!("{HEADER}{}", lines(1..150))));
    for end in [150, 300] {
        append(&path, lines(150..end));
        let running = ingest(Files::new([&path]).follow(true), &store);
        until_stored(&store, end / 50).await;
        stop(running).await;
        assert_holds(&store, &path);
    }
}
