//! Following files. Each test waits for what it expects, and then checks that nothing else came.

mod bars;
mod ending;
mod growth;
mod metrics;
mod properties;
mod rotation;
mod store;

use std::fs::OpenOptions;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use lagline_core::{Context, Settings, Source, SourceFactory};
use lagline_sources::Files;

use crate::run::{Folder, Output};

const DEADLINE: Duration = Duration::from_secs(180);
const HEADER: &str = "step,duration_ms\n";

fn quick() -> Settings {
    let mut settings = Settings::default();
    settings.commit_interval = Duration::from_millis(2);
    settings
}

/// A following source, and all that it has given.
struct Live {
    source: Box<dyn Source>,
    context: Context,
    output: Output,
    runtime: tokio::runtime::Runtime,
}

impl Live {
    fn new(path: impl AsRef<Path>) -> Self {
        Self::with(Files::new([path.as_ref()]), quick())
    }

    fn with(files: Files, settings: Settings) -> Self {
        let context = Context::new(settings);
        let source = files.follow(true).build(&context).unwrap();
        assert!(source.is_live());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        Self { source, context, output: Output { messages: Vec::new(), notices: Vec::new() }, runtime }
    }

    /// Takes what comes, until there is a short lull.
    fn listen(&mut self) {
        let listen = async {
            while let Ok(message) = tokio::time::timeout(Duration::from_millis(5), self.source.next()).await {
                self.output.messages.push(message.unwrap().unwrap());
            }
        };
        self.runtime.block_on(listen);
        self.output.notices = self.context.notices();
    }

    /// Stops it as a graph does, and takes the rest.
    fn stop(&mut self) -> &Output {
        assert!(self.source.drain());
        while let Some(message) = self.runtime.block_on(self.source.next()).unwrap() {
            self.output.messages.push(message);
        }
        self.output.notices = self.context.notices();
        &self.output
    }

    #[track_caller]
    fn until(&mut self, is_met: impl Fn(&Output) -> bool) -> &Output {
        let began = Instant::now();
        while !is_met(&self.output) {
            let Output { notices, .. } = &self.output;
            assert!(began.elapsed() < DEADLINE, "{:?} {notices:?}", self.output.counts("job kind"));
            self.listen();
        }
        &self.output
    }

    #[track_caller]
    fn until_rows(&mut self, count: usize) -> &Output {
        self.until(|output| output.batches().map(|batch| batch.num_rows()).sum::<usize>() >= count)
    }

    #[track_caller]
    fn until_notice(&mut self, file: &str, words: &str) -> &Output {
        let is_it = |text: String| text.contains(file) && text.contains(words);
        self.until(|output| output.notices.iter().any(|notice| is_it(notice.to_string())))
    }

    /// Asserts that it has given these steps, each once and in order, in one job.
    #[track_caller]
    fn expect_steps(&mut self, steps: Range<usize>) {
        let output = self.until_rows(steps.len());
        assert_eq!(output.lines("step"), steps.map(|step| step.to_string()).collect::<Vec<_>>());
        assert_eq!(output.distinct("job").len(), 1);
    }
}

fn append(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
}

/// Makes a file appear with all its content at once.
fn publish(folder: &Folder, name: &str, content: impl AsRef<[u8]>) {
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::rename(folder.write(".draft", content), path).unwrap();
}

fn table(steps: Range<usize>) -> String {
    steps.map(|step| format!("{step},{}.5\n", 100 + step)).collect()
}

fn log(steps: Range<usize>) -> String {
    let line = |step: usize| {
        format!(
            " iteration {step:8}/    5000 | consumed samples: {} | elapsed time per iteration (ms): {}.5 | naïve |\n",
            step * 8,
            100 + step
        )
    };
    steps.map(line).collect()
}
