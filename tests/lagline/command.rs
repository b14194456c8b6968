//! Runs the command in a folder of its own.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A working directory that is deleted afterwards.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `traces/`: three kernels on each of two ranks, where rank 1 takes twice as long.
    pub(crate) fn with_traces() -> Self {
        let folder = Self::new();
        folder.write("traces/a.json", trace(0, &[("gemm", 10), ("gemm", 30), ("relu", 5)]));
        folder.write("traces/b.json", trace(1, &[("gemm", 20), ("gemm", 60), ("relu", 10)]));
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Copies a store among the fixtures to `store`, where it may be changed.
    pub(crate) fn copy_store(&self, fixture: &str) {
        let root = lagline_testing::repository("sources/tests/fixtures").join(fixture);
        for table in root.read_dir().unwrap() {
            for file in table.unwrap().path().read_dir().unwrap().map(|file| file.unwrap().path()) {
                let name = file.strip_prefix(&root).unwrap().display();
                self.write(&format!("store/{name}"), std::fs::read(&file).unwrap());
            }
        }
    }

    /// The command with all three streams piped, not yet started.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lagline"));
        command
            .args(arguments)
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Outcome {
        self.run_with_input(arguments, "")
    }

    pub(crate) fn run_with_input(&self, arguments: &[&str], input: &str) -> Outcome {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Outcome::of(child)
    }

    /// Runs the command with a limit on the size of files, in the shell's blocks, after the shell command `setup`.
    #[cfg(unix)]
    pub(crate) fn run_with_file_limit(&self, setup: &str, blocks: u64, arguments: &[&str]) -> Outcome {
        let script = format!("{setup}; ulimit -f {blocks}; exec \"$@\"");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, "sh", env!("CARGO_BIN_EXE_lagline")]).args(arguments).current_dir(&self.0);
        Outcome::of(shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    /// Has the system kill the command in the middle of ever larger files, until it succeeds. `check` follows each run.
    #[cfg(unix)]
    pub(crate) fn kill_in_writes(&self, arguments: &[&str], check: impl Fn()) {
        for blocks in (0..).map(|round| (1 << (2 * round)) / 4) {
            let outcome = self.run_with_file_limit("ulimit -c 0", blocks, arguments);
            check();
            if outcome.status.is_some() {
                assert!(blocks > 1, "it was killed in no data file: {outcome:?}");
                return drop(outcome.success());
            }
        }
    }

    /// Kills the command once `is_due` holds. It may have ended by then, but only with success.
    pub(crate) fn kill_when(&self, arguments: &[&str], is_due: impl Fn() -> bool) {
        let mut child = self.command(arguments).spawn().unwrap();
        while !is_due() && child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        child.kill().unwrap();
        let outcome = Outcome::of(child);
        assert!(matches!(outcome.status, None | Some(0)), "{outcome:?}");
    }

    /// How many files a folder has, or 0 if it is missing.
    pub(crate) fn entries(&self, name: &str) -> usize {
        self.path(name).read_dir().map_or(0, Iterator::count)
    }

    /// The rows of `lagline sql QUERY ARGUMENTS...`, as a JSON array of objects.
    #[track_caller]
    pub(crate) fn rows(&self, query: &str, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["sql", query, "--format", "json"], arguments].concat()).success()).unwrap()
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Standard output, after exit status 0.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    /// Asserts exit status 2, no result, and a message with all these words.
    #[track_caller]
    pub(crate) fn assert_refused(&self, words: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(2), ""), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} in {self:?}");
    }
}

/// A profiler trace of one rank, with a kernel of each name and duration in microseconds, one a millisecond.
pub(crate) fn trace(rank: usize, kernels: &[(&str, u32)]) -> String {
    let event = |(index, (name, duration)): (usize, &(&str, u32))| {
        json!({"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 1000 * index, "dur": duration,
               "args": {"device": 0, "stream": 7}})
    };
    let events: Vec<Value> = kernels.iter().enumerate().map(event).collect();
    json!({"distributedInfo": {"rank": rank}, "traceEvents": events}).to_string()
}
