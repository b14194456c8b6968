//! The bar on standard error. indicatif draws it only on a terminal.

use std::fmt::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

/// Quick work shows nothing, which would only flicker.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 30;

#[derive(Debug, Default)]
pub(super) struct Progress {
    bar: Option<ProgressBar>,
    /// While results are written, a bar would be drawn among them.
    is_hidden: bool,
}

impl Progress {
    pub(super) fn reading(&mut self, done: u64, total: u64) {
        self.working();
        self.bar.iter().for_each(|bar| {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
        });
    }

    pub(super) fn working(&mut self) {
        if !self.is_hidden && self.bar.is_none() {
            let style = ProgressStyle::with_template("{line}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = ProgressBar::no_length().with_style(style.with_key("line", write_line));
            if !bar.is_hidden() {
                bar.enable_steady_tick(TICK);
            }
            self.bar = Some(bar);
        }
    }

    pub(super) fn hide(&mut self) {
        self.is_hidden = true;
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    pub(super) fn allow(&mut self) {
        self.is_hidden = false;
    }

    /// Takes the bar away while `write` runs.
    pub(super) fn suspend(&self, write: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

fn write_line(state: &ProgressState, out: &mut dyn Write) {
    use indicatif::{DecimalBytes, HumanDuration};
    let elapsed = state.elapsed();
    let _ = match state.len().filter(|total| state.pos() < *total) {
        _ if elapsed < DELAY => Ok(()),
        Some(total) => {
            let filled = "█".repeat((state.fraction() * BAR_WIDTH as f32) as usize);
            let (done, total, left) = (DecimalBytes(state.pos()), DecimalBytes(total), HumanDuration(state.eta()));
            write!(out, "reading {filled:░<BAR_WIDTH$} {done} of {total}, {left:#} left")
        }
        None => {
            let spinner = ['|', '/', '-', '\\'][(elapsed.as_millis() / TICK.as_millis() % 4) as usize];
            write!(out, "working {spinner} {}s", elapsed.as_secs())
        }
    };
}
