//! The commands on object storage: a real S3-compatible server on loopback.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command};
use std::sync::mpsc;

use lagline_testing::needs_s3;
use lagline_testing::s3::{self, KEY, SECRET, Server};
use serde_json::{Value, json};

use crate::command::{Folder, Outcome};

const RANKS: usize = 12;
const STEPS: usize = 200;
const STORE: &str = "s3://bucket/store";
const INGEST: [&str; 4] = ["ingest", "ranks", "--store", STORE];

/// A working directory with `traces/` and `ranks/`, and a server.
struct Setting {
    folder: Folder,
    server: Server,
}

impl Setting {
    fn new() -> Self {
        let folder = Folder::with_traces();
        for rank in 0..RANKS {
            let rows: String = (0..STEPS).map(|step| format!("run,{rank},{step},1.5\n")).collect();
            folder.write(&format!("ranks/{rank}.csv"), format!("job,rank,step,duration_ms\n{rows}"));
        }
        Self { folder, server: Server::start() }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.folder.command(arguments);
        self.server.serve(&mut command);
        command
    }

    fn start(&self, arguments: &[&str]) -> Child {
        self.command(arguments).spawn().unwrap()
    }

    fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.start(arguments))
    }

    fn rows(&self, query: &str, path: &str) -> Vec<Value> {
        serde_json::from_str(&self.run(&["sql", query, path, "--format", "json"]).success()).unwrap()
    }

    /// How many ranks the store holds, after checking that each is there whole and once.
    #[track_caller]
    fn stored_ranks(&self) -> usize {
        let rows = self.rows("SELECT count(*) AS n, count(DISTINCT step) AS steps FROM events GROUP BY rank", STORE);
        assert!(rows.iter().all(|row| *row == json!({"n": STEPS, "steps": STEPS})), "{rows:?}");
        assert!(self.server.keys("store/events").len() <= rows.len(), "other programs would see uncommitted files");
        rows.len()
    }
}

needs_s3! {
    #[test]
    fn every_command_gives_what_it_gives_on_disk() {
        let setting = Setting::new();
        let Setting { folder, server } = &setting;
        let job =
            ["simulate", "--data", "4", "--layers", "1", "--steps", "14", "--fault", "compute:ranks=2,factor=1.5"];
        folder.run(&[&job[..], &["--output", "job.parquet"]].concat()).success();
        let recorded = lagline_testing::repository("sources/tests/fixtures/recorded-v1");
        server.upload(&folder.path(""), "in");
        server.upload(&recorded, "recorded");

        let commands: [&[&str]; 5] = [
            &["diagnose", "@traces"],
            &["diagnose", "@job.parquet"],
            &["compare", "@job.parquet", "@job.parquet", "--format", "json"],
            &["sql", "SELECT rank, name, duration_ns FROM events ORDER BY 1, 2, 3", "@traces/*.json"],
            &["sql", "SELECT sum(step) FROM t", "--table", "t=@ranks/1.csv"],
        ];
        for command in commands {
            let [local, remote] = ["", "s3://bucket/in/"].map(|root| {
                let arguments: Vec<String> = command.iter().map(|argument| argument.replace('@', root)).collect();
                setting.run(&Vec::from_iter(arguments.iter().map(String::as_str))).success().replace(root, "")
            });
            assert_eq!(local, remote);
        }
        let findings = "SELECT cause, ranks, first_step FROM findings";
        assert_eq!(
            setting.rows(findings, "s3://bucket/recorded"),
            [json!({"cause": "compute", "ranks": [2], "first_step": 14})]
        );

        let nodes = "[sources.in]\ntype = 'files'\npaths = ['s3://bucket/in/ranks']\n[sinks.out]\ninputs = ['in']";
        folder.write("store.toml", format!("{nodes}\ntype = 'store'\npath = '{STORE}'"));
        setting.run(&["run", "store.toml"]).success();
        assert_eq!(setting.stored_ranks(), RANKS);
        folder.write("json.toml", format!("{nodes}\ntype = 'json'\npath = 's3://bucket/out'"));
        setting.run(&["run", "json.toml"]).assert_refused(&["only a store can be written to object storage"]);
    }

    #[test]
    fn an_input_is_stored_once_and_a_filter_fetches_less() {
        let setting = Setting::new();
        setting.server.upload(&setting.folder.path("ranks"), "ranks");
        assert!(setting.run(&INGEST).success().starts_with("Added 2400 events to s3://bucket/store."));
        assert!(
            setting.run(&["ingest", "s3://bucket/ranks", "--store", STORE]).success().starts_with("Added 0 events")
        );
        assert_eq!(setting.stored_ranks(), RANKS);

        let fetched = |condition: &str, steps: usize| {
            setting.server.relay.take_fetched();
            assert_eq!(setting.rows(&format!("SELECT step FROM events {condition}"), STORE).len(), steps);
            setting.server.relay.take_fetched()
        };
        let (all, of_one_rank) = (fetched("", RANKS * STEPS), fetched("WHERE rank = 3", STEPS));
        assert!(of_one_rank < all / 2, "{of_one_rank} of {all}");

        setting.server.download("store", &setting.folder.path("copy"));
        let report = setting.folder.run(&["ingest", "ranks", "traces", "--store", "copy"]).success();
        assert!(report.starts_with("Added 6 events"), "{report}");
    }

    #[test]
    fn writers_at_once_store_every_row_once() {
        let setting = Setting::new();
        [(); 3].map(|()| setting.start(&INGEST)).into_iter().for_each(|writer| drop(Outcome::of(writer).success()));
        let files = ["store/events", "store/_staging"].map(|prefix| setting.server.keys(prefix).len());
        assert_eq!((setting.stored_ranks(), files), (RANKS, [RANKS, 0]));
    }

    #[test]
    fn a_kill_after_any_step_of_a_commit_loses_nothing_and_repeats_nothing() {
        let setting = Setting::new();
        // The upload, the record, the copy into the table. A writer first makes the copy that the last one did not.
        let steps = [(".parquet.part HTTP", 0, 0), ("/_commits/0", 0, 1), ("/events/", 1, 2)];
        for (step, mut to_pass, committed) in steps {
            let (sender, has_come) = mpsc::channel();
            let (killed, was_killed) = mpsc::channel::<()>();
            setting.server.relay.meddle(move |request, _| {
                if request.starts_with("PUT") && request.contains(step) {
                    to_pass -= 1;
                    if to_pass == -1 {
                        sender.send(()).unwrap();
                        was_killed.recv().unwrap_err();
                    }
                }
            });
            let mut writer = setting.start(&INGEST);
            has_come.recv().unwrap();
            writer.kill().and_then(|()| writer.wait()).unwrap();
            drop(killed);
            assert_eq!(setting.stored_ranks(), committed, "{step}");
        }
        setting.run(&INGEST).success();
        assert_eq!((setting.stored_ranks(), setting.server.keys("store/events").len()), (RANKS, RANKS));
    }

    #[test]
    fn serve_answers_from_a_bucket() {
        let setting = Setting::new();
        setting.run(&INGEST).success();
        let mut command = setting.command(&["serve", "--store", STORE, "--listen", "127.0.0.1:0"]);
        let mut serve = command.env_remove("LAGLINE_TOKEN").spawn().unwrap();
        let line = BufReader::new(serve.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let place = line.trim_start_matches("listening on grpc://");
        let answer = setting.run(&["sql", "SELECT count(step) AS n FROM events", "--format", "csv", "--server", place]);
        serve.kill().and_then(|()| serve.wait()).unwrap();
        assert_eq!(answer.success(), format!("n\n{}\n", RANKS * STEPS), "{line}");
    }

    #[test]
    fn errors_name_their_cause_and_no_secret() {
        let setting = Setting::new();
        setting.server.upload(&setting.folder.path("traces"), "traces");
        let refused = |arguments: &[&str], variable: Option<(&str, &str)>, words: &[&str]| {
            let outcome = Outcome::of(setting.command(arguments).envs(variable).spawn().unwrap());
            outcome.assert_refused(words);
            assert!([KEY, SECRET, "hunter2"].iter().all(|secret| !outcome.stderr.contains(secret)), "{outcome:?}");
        };
        let read = ["diagnose", "s3://bucket/traces"];
        refused(&["diagnose", "s3://bucket/absent.json"], None, &["s3://bucket/absent.json: no such object"]);
        refused(&["diagnose", "s3://absent/traces"], None, &["s3://absent/traces: no such bucket"]);
        refused(&["ingest", "ranks", "--store", "s3://absent/store"], None, &["s3://absent/store: no such bucket"]);
        refused(&["ingest", "ranks", "--store", "s3://bucket/traces"], None, &["not a store, and not empty"]);
        refused(&["diagnose", "s3://bucket/traces", "--follow"], None, &["cannot be followed"]);
        refused(&["diagnose", "s3://me:hunter2@bucket/traces"], None, &["take no credentials"]);
        refused(&read, Some(("AWS_SECRET_ACCESS_KEY", "hunter2")), &["access refused (SignatureDoesNotMatch)"]);
        refused(&INGEST, Some(("AWS_ACCESS_KEY_ID", "hunter2")), &["access refused"]);
        refused(&read, Some(("AWS_ENDPOINT_URL", "127.0.0.1:1")), &["AWS_ENDPOINT_URL must be an address"]);
    }
}

#[test]
fn an_endpoint_that_hangs_up_is_named() {
    let (folder, endpoint) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (mut command, port) =
        (folder.command(&["diagnose", "s3://bucket/traces"]), endpoint.local_addr().unwrap().port());
    std::thread::spawn(move || endpoint.incoming().for_each(drop));
    s3::aim(&mut command, port);
    Outcome::of(command.spawn().unwrap())
        .assert_refused(&[&format!("s3://bucket/traces: cannot reach 127.0.0.1:{port}")]);
}
