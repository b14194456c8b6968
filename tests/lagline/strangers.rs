//! What another user of the machine gets from `lagline serve`. The tests start that user's programs themselves.

#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};

use lagline_testing::stranger::{Stranger, as_stranger};
use lagline_testing::{needs_root, output_of};

use crate::command::{Folder, Outcome};

const COUNT: &str = "SELECT count(*) AS n FROM events";
const REFUSAL: &str = "only the user who started it";

struct Serve {
    process: Child,
    folder: Folder,
    /// `HOST:PORT`.
    place: String,
    metrics: String,
}

impl Serve {
    fn start(listen: &str, token: &str) -> Self {
        let folder = Folder::with_traces();
        folder.run(&["ingest", "traces", "--store", "store"]).success();
        let mut command = folder.command(&["serve", "--store", "store", "--listen", listen, "--metrics", listen]);
        let mut process = command.env("LAGLINE_TOKEN", token).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let [place, metrics] = ["listening on grpc://", "metrics on "].map(|start| {
            let line = lines.next().unwrap();
            line.strip_prefix(start).expect(&line).to_owned()
        });
        Self { process, folder, place, metrics }
    }

    fn count(&self, mut lagline: Command, token: &str) -> Outcome {
        lagline.args(["sql", COUNT, "--format", "csv", "--server", &self.place]).env("LAGLINE_TOKEN", token);
        Outcome::of(lagline.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// It prints the headers too.
fn curl(arguments: &[&str]) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--include", "--noproxy", "*"]).args(arguments);
    curl
}

needs_root! {
    #[test]
    fn without_a_token_only_the_owner_gets_in_but_all_get_the_metrics() {
        let stranger = Stranger::with(env!("CARGO_BIN_EXE_lagline"));
        let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
        for listen in ["127.0.0.1:0", "[::1]:0", "[::ffff:127.0.0.1]:0"].into_iter().take(if has_ipv6 { 3 } else { 1 }) {
            let serve = Serve::start(listen, "");
            assert_eq!(serve.count(serve.folder.command(&[]), "").success(), "n\n6\n");
            serve.count(stranger.command(), "").assert_refused(&[REFUSAL]);
            serve.count(stranger.command(), "a-guess").assert_refused(&[REFUSAL]);

            let page = format!("http://{}/", serve.place);
            assert!(output_of(&mut curl(&[&page])).starts_with("HTTP/1.1 200"));
            let refused = output_of(as_stranger(&mut curl(&[&page])));
            assert!(refused.starts_with("HTTP/1.1 403") && refused.ends_with(REFUSAL), "{refused}");

            let put = format!("{page}arrow.flight.protocol.FlightService/DoPut");
            let put = ["--http2-prior-knowledge", "-H", "content-type: application/grpc", "-X", "POST", &put];
            assert!(output_of(&mut curl(&put)).contains("the%20stream%20is%20empty"));
            assert!(output_of(as_stranger(&mut curl(&put))).contains("grpc-status: 7"));

            assert!(output_of(as_stranger(&mut curl(&[&serve.metrics]))).contains("lagline_open_findings 0"));
        }
    }

    #[test]
    fn a_token_lets_another_user_in() {
        let (stranger, serve) = (Stranger::with(env!("CARGO_BIN_EXE_lagline")), Serve::start("127.0.0.1:0", "word"));
        assert_eq!(serve.count(stranger.command(), "word").success(), "n\n6\n");
        serve.count(stranger.command(), "").assert_refused(&["a token is required"]);
    }
}

#[test]
fn followed_rows_wait_in_a_private_folder() {
    let (folder, temporary) = (Folder::with_traces(), tempfile::tempdir().unwrap());
    let mut command = folder.command(&["sql", COUNT, "traces", "--follow"]);
    let mut process = command.env("TMPDIR", temporary.path()).spawn().unwrap();
    let line = BufReader::new(process.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let modes = temporary.path().read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().mode() & 0o777);
    let modes = Vec::from_iter(modes);
    process.kill().and_then(|()| process.wait()).unwrap();
    assert_eq!(modes, [0o700], "{line}");
}
