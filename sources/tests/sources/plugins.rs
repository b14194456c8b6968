//! Formats and log grammars that a plugin registers.

use lagline_core::events::{Event, Kind};
use lagline_core::{Notice, NoticeKind, Registry, Result, Settings, SourceFactory};
use lagline_sources::format::{Emitter, FileFormat, Head, Input, Task};
use lagline_sources::grammar::{LineKind, LogGrammar};
use lagline_sources::{Files, RegisterFormats};

use crate::run::{Folder, Output, gzip, read, read_with, try_read};

pub(crate) const HEADER: &str = "rank,step,duration_ns,ticks\n";

/// A table that the built-in reader would take too. Its last column names a job, if it is not empty.
struct Ticks;

impl FileFormat for Ticks {
    fn name(&self) -> &str {
        "a file of ticks"
    }

    fn matches(&self, head: &Head<'_>) -> bool {
        head.text.starts_with(HEADER)
    }

    fn read(&self, input: &Input, task: &Task, events: &mut Emitter<'_>) -> Result<()> {
        input.for_each_line(|line| {
            match Vec::from_iter(line.text.split(','))[..] {
                _ if line.number == 1 => {}
                [rank, step, duration, job] => {
                    let number = |text: &str| text.parse().map(Some).map_err(|cause| input.error_at(&line, cause));
                    let mut event = Event::new(Kind::Step, "tick");
                    (event.rank, event.step, event.duration_ns) = (number(rank)?, number(step)?, number(duration)?);
                    event.job = Some(job).filter(|job| !job.is_empty());
                    events.push(&event)?;
                }
                _ => task.context.report(Notice::new(NoticeKind::Dropped, "no tick").in_file(input.path())),
            }
            Ok(())
        })
    }

    fn header_lines(&self) -> Option<usize> {
        Some(1)
    }
}

fn acme() -> LogGrammar {
    LogGrammar::new("Acme")
        .step_name("Acme step")
        .line(LineKind::STEP, &["update"], r"update (?<step>{int}) done in (?<duration_ms>{num})")
        .line(LineKind::Checkpoint, &[], r"wrote weights in (?<duration_s>{num}) s")
        .line(LineKind::Start, &["hello"], r"hello from (?<world_size>{int}) ranks")
}

/// `files` as a registry with both plugins makes it.
pub(crate) fn with_plugins(files: Files) -> Files {
    let mut registry = Registry::new();
    registry.add_format(Ticks).unwrap().add_grammar(acme()).unwrap();
    files.with_extensions(registry.extensions())
}

fn read_all(folder: &Folder) -> Output {
    read_with(with_plugins(Files::new([folder.path()])), |_| {})
}

#[test]
fn a_format_comes_before_tables_and_its_files_make_one_job() {
    let folder = Folder::new();
    let first = folder.write("a", format!("{HEADER}1,0,7,\n1,1,8,\nnoise\n"));
    folder.write("b.gz", gzip(format!("{HEADER}0,0,5,\n0,1,6,\n")));
    folder.write("copy", std::fs::read(&first).unwrap());
    let output = read_all(&folder);
    let expected = ["run-1 0 tick 5", "run-1 0 tick 6", "run-1 1 tick 7", "run-1 1 tick 8"];
    assert_eq!(output.lines("job rank name duration_ns"), expected);
    let dropped = output.notices.iter().filter(|notice| notice.kind == NoticeKind::Dropped);
    assert_eq!(Vec::from_iter(dropped.map(|notice| (&*notice.reason, notice.count))), [("no tick", 1)]);
    assert_ne!(read(first).distinct("name"), ["tick"]);
}

#[test]
fn a_format_may_name_jobs_and_fill_several_batches() {
    let (folder, rows) = (Folder::new(), String::from_iter((0..9000).map(|step| format!("0,{step},5,long\n"))));
    folder.write("a", format!("{HEADER}0,0,7,\n{rows}"));
    let counts = Vec::from_iter(read_all(&folder).counts("job"));
    assert_eq!(counts, [("long".into(), 9000), ("run-1".into(), 1)]);
}

#[test]
fn what_a_format_cannot_read_is_an_error_with_its_place() {
    for (content, expected) in [
        (format!("{HEADER}0,x,5,\n"), "a, line 2: invalid digit"),
        (format!("{HEADER}noise\n"), "a: holds no events that can be read: no tick"),
        (format!("{HEADER}{}", "0".repeat(2 << 20)), "a, line 2: the line has more than 1 MiB"),
        ("prose".into(), "it is not a file of ticks, an Nsight"),
    ] {
        let folder = Folder::new();
        let files = with_plugins(Files::new([folder.write("a", content)]));
        let error = try_read(files, Settings::default(), |_| {}).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_events_before_a_bad_line_or_a_cut_are_kept_with_a_warning() {
    let rows = format!("{HEADER}0,0,5,\n0,1,6,\n");
    let whole = gzip(&rows);
    for content in [format!("{rows}0,x,7,\n0,3,8,\n").as_bytes(), &whole[..whole.len() - 4]] {
        let folder = Folder::new();
        folder.write("a", content);
        let output = read_all(&folder);
        assert_eq!(output.lines("step duration_ns"), ["0 5", "1 6"]);
        let [notice] = &output.notices[..] else { panic!("{:?}", output.notices) };
        assert!(notice.reason.starts_with("the rest of the file: "), "{notice}");
        assert_eq!(notice.place.as_deref(), Some("line 4"));
    }
}

#[test]
fn a_grammar_gives_steps_checkpoints_and_restarts() {
    let (folder, start) = (Folder::new(), "hello from 8 ranks\nupdate 1 done in 2,5\n");
    folder.write("out", format!("{start}wrote weights in 3 s\nupdate 2 done in 4.5\n{start}"));
    let expected = ["run-1 8 Acme step 1 2500000", "run-1 8 Acme step 2 4500000", "run-1 8 checkpoint 2 3000000000"];
    let lines = read_all(&folder).lines("job world_size name step duration_ns");
    assert_eq!(lines, [&expected[..], &["run-2 8 Acme step 1 2500000"]].concat());
}

#[test]
fn mistakes_are_refused_when_a_plugin_is_added() {
    let mut registry = Registry::new();
    registry.add_format(Ticks).unwrap().add_grammar(acme()).unwrap();
    assert!(registry.add_format(Ticks).is_err() && registry.add_grammar(acme()).is_err());
    for (pattern, expected) in [
        ("(", "is not a regular expression"),
        ("(?<step>{int})", "needs a group `duration`"),
        ("(?<duration>{num})", "states no unit"),
        ("(?<duration_s>{num}) (?<loss>.*)", "has the unknown group `loss`"),
    ] {
        let error = registry.add_grammar(LogGrammar::new("bad").line(LineKind::STEP, &[], pattern)).err().unwrap();
        assert!(error.to_string().contains(&format!("`bad`: pattern `{pattern}` {expected}")), "{error}");
    }
}
