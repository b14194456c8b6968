//! Which files are one job, and what the source promises about them.

use lagline_core::{InputRecord, Message, Watermark};
use lagline_sources::Files;
use lagline_store::InputInfo;

use crate::run::{Folder, Output, gzip, read, read_with};
use crate::sample::{Recording, folder_of};

/// The job of each recording, as a letter in order of first use.
fn jobs(recordings: &[Recording]) -> String {
    let mut records = resume(&folder_of(recordings), &[]).checkpoints();
    records.sort_by(|a, b| a.name.cmp(&b.name));
    let names = Vec::from_iter(records.iter().map(job_of));
    let mut known = Vec::new();
    let letter = |name| {
        if !known.contains(&name) {
            known.push(name);
        }
        char::from(b'A' + known.iter().position(|other| *other == name).unwrap() as u8)
    };
    names.iter().map(letter).collect()
}

fn job_of(record: &InputRecord) -> String {
    InputInfo::from(record).captures.remove(0).job
}

/// Resumes as a sink would that keeps its records as JSON.
fn resume(folder: &Folder, stored: &[InputRecord]) -> Output {
    let stored: Vec<InputRecord> = serde_json::from_str(&serde_json::to_string(stored).unwrap()).unwrap();
    read_with(Files::new([folder.path()]), |source| source.resume(&stored, true))
}

fn at(second: i64, rank: i64) -> Recording {
    Recording { second, ..Recording::of(rank) }
}

#[test]
fn ranks_that_nearly_overlap_are_one_job() {
    assert_eq!(jobs(&[at(0, 0), at(3, 1), at(25, 2), at(200, 3)]), "AAAB");
}

#[test]
fn a_skewed_clock_does_not_split_a_job() {
    assert_eq!(jobs(&[at(0, 0), Recording { host: "b", ..at(300, 1) }]), "AA");
}

#[test]
fn one_process_is_one_job_however_far_apart() {
    let later = |rank| Recording { step: 900, ..at(90_000, rank) };
    assert_eq!(jobs(&[at(0, 0), later(1), later(0)]), "AAA");
}

#[test]
fn a_quick_restart_is_a_new_job() {
    let again = |rank| Recording { pid: 500 + rank, step: 2, ..at(15, rank) };
    assert_eq!(jobs(&[at(0, 0), again(0), at(1, 1), again(1)]), "ABAB");
}

#[test]
fn a_restart_with_the_same_pid_shows_in_its_steps() {
    assert_eq!(jobs(&[at(0, 0), at(600, 0)]), "AB");
}

#[test]
fn jobs_of_other_sizes_stay_apart() {
    assert_eq!(jobs(&[at(0, 0), Recording { world_size: 8, ..at(0, 1) }]), "AB");
}

#[test]
fn jobs_that_ran_side_by_side_keep_to_their_hosts() {
    let other = |rank| Recording { host: "b", ..at(0, rank) };
    assert_eq!(jobs(&[at(0, 0), other(0), other(1), at(0, 1)]), "ABBA");
}

#[test]
fn jobs_are_named_by_their_start_unless_a_name_is_given() {
    let folder = folder_of(&[at(0, 0), Recording { pid: 7, ..at(20, 0) }]);
    assert_eq!(read(folder.path()).distinct("job"), ["run-2023-11-14-2213", "run-2023-11-14-2213-2"]);
    assert_eq!(read_with(Files::new([folder.path()]).job("mine"), |_| {}).distinct("job"), ["mine"]);
}

#[test]
fn a_rank_and_a_job_are_complete_after_their_last_file() {
    let folder = folder_of(&[at(0, 1), Recording { step: 2, ..at(500, 0) }, at(0, 0)]);
    let output = read_with(Files::new([folder.path()]).job("j"), |_| {});
    let job = Watermark::complete().within("job", "j");
    let marks =
        output.messages.iter().map(|m| if let Message::Watermark(mark) = m { Some(mark.clone()) } else { None });
    let rank = |rank: i64| Some(job.clone().within("rank", rank));
    assert_eq!(marks.collect::<Vec<_>>(), [None, None, rank(0), None, rank(1), Some(job.clone())]);
    assert_eq!(output.lines("rank step"), ["0 1", "0 1", "0 2", "0 2", "1 1", "1 1"]);
}

#[test]
fn ingesting_one_file_at_a_time_equals_ingesting_all() {
    let recordings = [at(39, 0), at(41, 1), Recording { pid: 7, ..at(400, 0) }, Recording { pid: 8, ..at(400, 1) }];
    let (folder, mut stored, mut rows) = (Folder::new(), Vec::new(), Vec::new());
    for (index, recording) in recordings.iter().enumerate() {
        folder.write(&format!("{index}.json"), recording.text());
        let output = resume(&folder, &stored);
        stored.extend(output.checkpoints());
        rows.extend(output.rows());
    }
    assert_eq!((stored.len(), rows), (4, read(folder.path()).rows()));
    assert!(resume(&folder, &stored).messages.is_empty());
}

#[test]
fn a_stored_file_is_known_when_packed_and_replaced_when_grown() {
    let (folder, text) = (Folder::new(), at(0, 0).text());
    folder.write("a", &text[..text.len() - 20]);
    let cut = resume(&folder, &[]).checkpoints();
    folder.write("a", &text);
    let output = resume(&folder, &cut);
    let grown = output.checkpoints();
    assert_eq!((output.rows().len(), grown[0].offset), (2, text.len() as u64));
    assert_eq!((grown[0].replaces.as_ref(), job_of(&grown[0])), (Some(&cut[0].hash), job_of(&cut[0])));

    folder.write("a", gzip(&text));
    assert!(resume(&folder, &grown).messages.is_empty());
    let again = read_with(Files::new([folder.path()]), |source| source.resume(&grown, false));
    assert_eq!((again.rows(), &again.checkpoints()[0].hash), (output.rows(), &grown[0].hash));
}
