//! Inputs in object storage.

mod store;

use std::sync::mpsc;

use lagline_core::{Context, Settings, SourceFactory};
use lagline_sources::Files;
use lagline_testing::needs_s3;
use lagline_testing::s3::Server;

use crate::run::{Folder, error, gzip, read, try_read};
use crate::sample::Recording;

/// A table of about 20 bytes a step.
fn steps(rank: usize, count: usize) -> String {
    let rows: String = (0..count).map(|step| format!("run,{rank},{step},{}.5\n", step * 7919 % 1000)).collect();
    format!("job,rank,step,duration_ms\n{rows}")
}

needs_s3! {
    #[test]
    fn objects_prefixes_and_globs_are_read_as_on_disk() {
        Server::for_this_process(|server| {
            let folder = Folder::new();
            folder.write("a/0.json", Recording::of(0).text());
            folder.write("a/1.json.gz", gzip(Recording::of(1).text()));
            folder.write("b/deep/2.json", Recording::of(2).text());
            folder.write("b/.3.json", Recording::of(3).text());
            folder.write("b/notes.txt", "nothing");
            folder.write("long.csv", steps(0, 30_000));
            server.upload(folder.path(), "in");
            for path in ["", "a", "a/", "a/1.json.gz", "*/?.json*", "**/2.json", "[ab]", "b/**", "long.csv"] {
                let [local, remote] = [read(folder.path().join(path)), read(format!("s3://bucket/in/{path}"))];
                let columns = "rank step name duration_ns";
                assert!(!local.lines(columns).is_empty() && local.lines(columns) == remote.lines(columns), "{path}");
            }
            assert_eq!(error("s3://bucket/in/c"), "s3://bucket/in/c: no such object or prefix");
            assert_eq!(error("s3://bucket/in/*.log"), "s3://bucket/in/*.log: no object matches this pattern");
            assert!(error("s3://absent/in").ends_with("no such bucket"), "{}", error("s3://absent/in"));
        });
    }

    #[test]
    fn an_object_that_fails_or_changes_midway_is_an_error_and_no_cut_file() {
        Server::for_this_process(|server| {
            let folder = Folder::new();
            server.upload(&folder.write("steps", steps(0, 30_000)), "steps");
            let replace =
                |_: &mut dyn lagline_core::Source| server.upload(&folder.write("steps", steps(1, 30_000)), "steps");
            let changed = try_read(Files::new(["s3://bucket/steps"]), Settings::default(), replace).err().unwrap();
            assert_eq!(changed.to_string(), "s3://bucket/steps: it changed while it was being read");

            server.upload(&folder.write("packed", gzip(steps(0, 100_000))), "packed");
            server.relay.meddle(|request, answer| {
                if request.contains("range: bytes=262144-") {
                    *answer = b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".into();
                }
            });
            for address in ["s3://bucket/steps", "s3://bucket/packed"] {
                assert!(error(address).contains("access refused"), "{}", error(address));
            }
        });
    }

    #[test]
    fn the_callers_other_tasks_run_while_a_source_is_built() {
        Server::for_this_process(|server| {
            server.upload(&Folder::new().write("steps", steps(0, 3)), "steps");
            let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
            let caller = runtime.handle().clone();
            // No answer comes until the runtime's only thread has run another task.
            server.relay.meddle(move |_, _| {
                let (sender, receiver) = mpsc::channel();
                caller.spawn(async move { sender.send(()) });
                receiver.recv().unwrap();
            });
            let build = async { Files::new(["s3://bucket/steps"]).build(&Context::new(Settings::default())).map(drop) };
            runtime.block_on(runtime.spawn(build)).unwrap().unwrap();
        });
    }
}
