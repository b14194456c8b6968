//! Starts the parts of a cluster on free ports, and reads their logs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

const PATIENCE: Duration = Duration::from_secs(150);

pub(crate) fn lagline_cluster() -> Command {
    Command::new(env!("CARGO_BIN_EXE_lagline-cluster"))
}

/// The example with the operator `longest`, which a plain `cargo test` builds.
pub(crate) fn plugin() -> Command {
    Command::new(PathBuf::from(env!("CARGO_BIN_EXE_lagline-cluster")).with_file_name("examples").join("plugin"))
}

pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// It is killed when this is dropped.
pub(crate) struct Process {
    child: Child,
    output: NamedTempFile,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [output, log] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let [stdout, stderr] = [&output, &log].map(|file| file.reopen().expect("a second handle"));
        Self { child: command.stdout(stdout).stderr(stderr).spawn().expect("the command starts"), output, log }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(&self.log).expect("the log is text")
    }

    /// The rest of the first line of its log that begins so.
    pub(crate) fn await_line(&self, start: &str) -> String {
        let rest = |line: &str| Some(line.strip_suffix('\n')?.strip_prefix(start)?.to_owned());
        eventually(start, || self.log().split_inclusive('\n').find_map(rest))
    }

    /// The tasks that its log says `began`, `ended` or `failed`.
    pub(crate) fn tasks(&self, verb: &str) -> BTreeSet<String> {
        let task = |line: &str| {
            let (name, rest) = line.strip_prefix("task ")?.split_once(' ')?;
            rest.starts_with(verb).then(|| name.to_owned())
        };
        self.log().lines().filter_map(task).collect()
    }

    pub(crate) fn unfinished_tasks(&self) -> BTreeSet<String> {
        &(&self.tasks("began") - &self.tasks("ended")) - &self.tasks("failed")
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.id())).status();
        assert!(kill.expect("sh runs").success());
    }

    /// Sends SIGKILL.
    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }

    pub(crate) fn has_ended_well(&mut self) -> bool {
        let status = self.child.try_wait().expect("it is a child");
        status.inspect(|status| assert!(status.success(), "{}", self.log())).is_some()
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("a process to end", || self.child.try_wait().expect("it is a child"))
    }

    /// What it prints, if it ends well.
    pub(crate) fn output(mut self) -> Result<String, String> {
        let is_success = self.wait().success();
        if is_success { Ok(std::fs::read_to_string(&self.output).expect("text")) } else { Err(self.log()) }
    }

    pub(crate) fn rows(self) -> Result<Vec<Value>, String> {
        serde_json::from_str(&self.output()?).map_err(|error| error.to_string())
    }

    /// The one line with which it fails.
    pub(crate) fn error(mut self) -> String {
        assert_eq!(self.wait().code(), Some(2), "{}", self.log());
        assert_eq!(std::fs::read_to_string(&self.output).expect("text"), "");
        let log = self.log();
        log.lines().last().and_then(|line| line.strip_prefix("error: ")).expect(&log).to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) struct Cluster {
    pub(crate) scheduler: Process,
    pub(crate) executors: Vec<Process>,
    pub(crate) address: String,
    pub(crate) work_dir: TempDir,
    /// Empty for none.
    token: &'static str,
}

impl Cluster {
    pub(crate) fn start(executors: usize) -> Self {
        Self::with_token(executors, "")
    }

    pub(crate) fn with_token(executors: usize, token: &'static str) -> Self {
        Self::with_scheduler(lagline_cluster(), executors, token)
    }

    pub(crate) fn with_scheduler(mut binary: Command, executors: usize, token: &'static str) -> Self {
        let options = ["scheduler", "--listen", "127.0.0.1:0", "--executor-timeout", "8"];
        let scheduler = Process::start(binary.args(options).env("LAGLINE_TOKEN", token));
        let (address, work_dir) = (scheduler.await_line("scheduler at "), TempDir::new().expect("a folder"));
        let mut cluster = Self { scheduler, executors: Vec::new(), address, work_dir, token };
        (0..executors).for_each(|_| cluster.add_executor(&mut lagline_cluster()));
        cluster
    }

    /// It runs one task at a time, so that no executor takes a whole stage.
    pub(crate) fn add_executor(&mut self, binary: &mut Command) {
        binary.args(["executor", "--scheduler", &self.address, "--tasks", "1", "--work-dir"]).arg(self.work_dir.path());
        let executor = Process::start(binary.env("LAGLINE_TOKEN", self.token));
        executor.await_line("executor at ");
        self.executors.push(executor);
    }

    /// The command that asks with `binary`, to which more options can be added.
    pub(crate) fn client(&self, mut binary: Command, query: &str, store: &Path) -> Command {
        binary.args(["sql", query]).arg(store).args(["--scheduler", &self.address]).env("LAGLINE_TOKEN", self.token);
        binary
    }

    pub(crate) fn ask(&self, query: &str, store: &Path) -> Process {
        let options = ["--format", "json", "--partitions", "6", "--wait", "120"];
        Process::start(self.client(lagline_cluster(), query, store).args(options))
    }
}
