//! Traces that are broken or cut.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::PathBuf;

use lagline_core::{Filter, Message, NoticeKind, Scan, Settings};
use lagline_sources::Files;

use crate::run::{Folder, error, gzip, read, read_with, rows, try_read};
use crate::sample::{EPOCH_US, Recording, read_events, read_text, span, step, trace};

fn kernels(count: i64) -> Vec<String> {
    (0..count)
        .map(|n| span("kernel", &format!("k{n}<{{lambda}}>"), n + 1, 1, r#""grid": [1, 2], "stream": 7"#))
        .collect()
}

/// The names that each content gives; none if it is refused. They are read as one folder, as a run for each is slow.
fn names(contents: impl IntoIterator<Item = Vec<u8>>) -> Vec<(Vec<u8>, Vec<String>)> {
    let (folder, contents) = (Folder::new(), BTreeSet::from_iter(contents));
    // The blanks keep each file from being the beginning of another, which would leave it out.
    let write = |(number, content): (usize, &Vec<u8>)| {
        folder.write(&number.to_string(), [&vec![b' '; number][..], content].concat())
    };
    let paths: Vec<PathBuf> = contents.iter().enumerate().map(write).collect();
    let mut settings = Settings::default();
    settings.threads = 1;
    let output =
        try_read(Files::new([folder.path()]).job("all"), settings, |source| source.resume(&[], false)).unwrap();

    let (mut by_file, mut names) = (HashMap::new(), Vec::new());
    for message in output.messages {
        match message {
            Message::Batch(batch) => names.extend(rows(&batch).into_iter().map(|row| row["name"].clone())),
            Message::Checkpoint(input) => drop(by_file.insert(PathBuf::from(input.name), std::mem::take(&mut names))),
            _ => {}
        }
    }
    contents
        .into_iter()
        .zip(paths)
        .map(|(content, path)| (content, by_file.remove(&path).unwrap_or_default()))
        .collect()
}

/// The names of the `events` that are whole in `text`.
fn whole(events: &[String], text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(text);
    (0..events.len()).filter(|n| text.contains(&events[*n])).map(|n| format!("k{n}<{{lambda}}>")).collect()
}

#[test]
fn a_trace_cut_at_any_byte_gives_its_whole_events() {
    let events = kernels(3);
    let text = trace(r#""distributedInfo": {"rank": 1},"#, &events).into_bytes();
    for (cut, found) in names((0..=text.len()).map(|end| text[..end].to_vec())) {
        assert_eq!(found, whole(&events, &cut), "cut at {}", cut.len());
    }
}

#[test]
fn a_gzipped_trace_cut_at_any_byte_gives_its_whole_events() {
    let (folder, events) = (Folder::new(), kernels(12));
    let packed = gzip(trace("", &events));
    for end in 0..=packed.len() {
        let mut text = Vec::new();
        let is_whole = flate2::read::GzDecoder::new(&packed[..end]).read_to_end(&mut text).is_ok();
        assert_eq!(is_whole, end == packed.len());
        let output = try_read(Files::new([folder.write("trace", &packed[..end])]), Settings::default(), |_| {});
        let found = output.map_or_else(|_| Vec::new(), |output| output.lines("name"));
        assert_eq!(found, whole(&events, &text), "cut at {end}");
    }
}

#[test]
fn damage_anywhere_spares_the_whole_events() {
    let events = kernels(5);
    let text = trace("", &events).into_bytes();
    for (lost, put) in
        [(1, &b""[..]), (37, b""), (150, b""), (20, &[0; 20]), (0, b"\""), (0, b"["), (0, b"]}"), (0, b"{")]
    {
        let damage = |at| [&text[..at], put, &text[at + lost..]].concat();
        for (damaged, found) in names((20..text.len() - lost).map(damage)) {
            let missing = whole(&events, &damaged).into_iter().find(|name| !found.contains(name));
            assert_eq!(missing, None, "{}", String::from_utf8_lossy(&damaged));
        }
    }
}

#[test]
fn a_damaged_gzip_stream_gives_what_lies_before_the_damage() {
    let mut packed = gzip(trace("", &kernels(3)));
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    let output = read_text(packed);
    assert_eq!((output.rows().len(), output.reasons(NoticeKind::Dropped).len()), (3, 1));
}

#[test]
fn names_are_mended() {
    for (written, name) in [
        (r"dir\train\utils.py", r"dir\train\utils.py"),
        (r"dir\", r"dir\"),
        (r#"f({"a": "b", "c": 1})"#, r#"f({"a": "b", "c": 1})"#),
        ("two\nlines", "two\nlines"),
    ] {
        let output = read_events(&[span("python_function", written, 1, 2, ""), step(1, 1, 1)]);
        assert_eq!(output.lines("name"), [name, "ProfilerStep#1"]);
        assert!(output.notices.iter().all(|notice| notice.kind == NoticeKind::Repaired) && !output.notices.is_empty());
    }
}

#[test]
fn a_small_trace_warns_under_any_query_and_a_large_one_skips_what_is_not_wanted() {
    let folder = Folder::new();
    let narrowed = |text: &str, kind: &str| {
        let scan = Scan::new(Some(vec!["duration_ns".into()]), vec![Filter::OneOf("kind".into(), vec![kind.into()])]);
        read_with(Files::new([folder.write("trace", text)]), |source| source.narrow(&scan))
    };
    for flawed in [
        span("python_function", r"dir\utils.py", 1, 2, ""),
        span("python_function", "loop\u{1}", 1, 2, ""),
        span("cpu_op", "op", 1, -2, ""),
        span("kernel", "gemm", 1, 2, r#""bandwidth": inf"#),
    ] {
        let text = trace("", &[flawed.clone(), span("kernel", "relu", 5, 3, ""), step(1, 1, 9)]);
        let expected = read(folder.write("trace", &text)).notices;
        assert_eq!(expected.len(), 1, "{flawed}");
        for kind in ["kernel", "step"] {
            let small = narrowed(&text, kind);
            assert_eq!(small.notices, expected, "{flawed}");
            let large = narrowed(&(text.clone() + &" ".repeat(4 << 20)), kind);
            assert_eq!((large.lines("duration_ns"), large.notices), (small.lines("duration_ns"), vec![]), "{flawed}");
        }
    }
}

#[test]
fn broken_arguments_do_not_lose_their_event() {
    let output = read_events(&[span("cpu_op", "op", 1, 2, r#""Call stack": "f({"a"})""#), step(1, 1, 1)]);
    assert_eq!(output.lines("name duration_ns"), ["op 2000", "ProfilerStep#1 1000"]);
    assert_eq!(output.notices[0].place.as_deref(), Some("byte 19"));
}

#[test]
fn the_header_after_a_damaged_last_event_is_found() {
    let text = format!(r#"{{"traceEvents": [{}, {{"ph": "X", "na], "distributedInfo": {{"rank": 6}}}}"#, step(1, 1, 1));
    assert_eq!(read_text(text).lines("rank"), ["6"]);
}

#[test]
fn a_base_lost_with_the_tail_is_taken_from_the_job() {
    let folder = Folder::new();
    folder.write("whole", Recording::of(0).text());
    let cut = trace(r#""distributedInfo": {"rank": 1},"#, &[step(1, 3_813_830_000_000, 5)]);
    folder.write("cut", cut.trim_end_matches([']', '}']));
    let output = read(folder.path());
    assert_eq!(output.distinct("job").len(), 1);
    assert!(output.lines("rank start_ns").contains(&"1 1700000000000000000".into()));
}

#[test]
fn joined_traces_are_not_taken_for_one() {
    let joined = [gzip(Recording::of(0).text()), gzip(Recording::of(1).text())].concat();
    assert!(error(Folder::new().write("both", joined)).contains("holds several traces"));
}

#[test]
fn a_rank_is_found_however_its_number_is_written() {
    for rank in ["3", "3.0", r#""3""#] {
        let text = trace(&format!(r#""distributedInfo": {{"rank": {rank}}},"#), &[step(1, 1, 1)]);
        assert_eq!(read_text(text).lines("rank"), ["3"]);
    }
}

#[test]
fn two_spliced_events_never_become_one() {
    let [first, second] = [span("kernel", "gemm", 11, 22, ""), span("cuda_runtime", "launch", 33, 44, "")];
    let (cuts, resumes) = (first.find("mm").unwrap()..first.find("22").unwrap(), 1..second.find("unch").unwrap());
    let splices = cuts.flat_map(|cut| resumes.clone().map(move |resume| (cut, resume)));
    let text = |(cut, resume)| trace("", &[[&first[..cut], &second[resume..]].concat(), step(1, 1, 1)]).into_bytes();
    for (spliced, found) in names(splices.step_by(3).map(text)) {
        let spliced = String::from_utf8_lossy(&spliced);
        // Where the rest goes on inside the same string, the result is a whole event, and nothing shows the splice.
        let is_whole = serde_json::from_str::<serde_json::Value>(&spliced).is_ok();
        assert!(found == ["ProfilerStep#1"] || (is_whole && spliced.matches("\"name\"").count() == 2), "{spliced}");
    }
}

#[test]
fn time_zero_is_no_time_among_times_of_day() {
    let edge = |phase, time| format!(r#"{{"ph": "{phase}", "name": "a", "ts": {time}}}"#);
    for (at, durations) in [(EPOCH_US, &["5000"][..]), (10, &["10000", "5000", "7000"])] {
        let output = read_events(&[edge("B", 0), edge("E", at), span("", "b", at, 5, ""), span("", "c", 0, 7, "")]);
        assert_eq!(output.lines("duration_ns"), durations);
        assert_eq!(output.notices.iter().map(|notice| notice.count).sum::<u64>() as usize, 3 - durations.len());
    }
}

#[test]
fn a_kernel_that_runs_past_the_next_on_its_stream_is_kept_with_a_warning() {
    let kernel = |start, duration, stream, launch| {
        span("kernel", "gemm", start, duration, &format!(r#""stream": {stream}, "correlation": {launch}"#))
    };
    for (next, warnings) in [
        (kernel(1000, 500, 7, 2), 1),
        (kernel(1000, 9000, 7, 2), 1),
        (kernel(7900, 500, 7, 2), 0),
        (kernel(1000, 500, 8, 2), 0),
        (kernel(1000, 500, 7, 1), 0),
    ] {
        let output = read_events(&[kernel(1, 8000, 7, 1), next.clone()]);
        assert_eq!((output.rows().len(), output.reasons(NoticeKind::Doubtful).len()), (2, warnings), "{next}");
    }
}
