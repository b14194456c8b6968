//! Prints findings as they open and close. A failure to do so is no reason to stop a job.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use crate::cli::colour;
use crate::cli::console::Console;
use crate::collector::Alerts;
use crate::diagnosis::{Alert, Change};
use crate::{Error, Result};

pub(super) struct Printer {
    alerts: Receiver<Arc<Alert>>,
    file: Option<(PathBuf, File)>,
    console: Console,
    pub(super) opened: u64,
}

impl Printer {
    pub(super) fn new(alerts: &Alerts, path: Option<&Path>, console: Console) -> Result<Self> {
        let open = |path: &Path| match File::options().create(true).append(true).open(path) {
            Ok(file) => Ok((path.into(), file)),
            Err(cause) => Err(Error::io(path, cause)),
        };
        Ok(Self { alerts: alerts.subscribe(), file: path.map(open).transpose()?, console, opened: 0 })
    }

    pub(super) async fn print_next(&mut self) {
        match self.alerts.recv().await {
            Ok(alert) => self.print(&alert),
            Err(RecvError::Lagged(count)) => self.console.warn(format_args!("{count} alerts were not printed")),
            Err(RecvError::Closed) => std::future::pending().await,
        }
    }

    pub(super) fn print_rest(&mut self) {
        loop {
            match self.alerts.try_recv() {
                Ok(alert) => self.print(&alert),
                Err(TryRecvError::Lagged(_)) => {}
                Err(_) => return,
            }
        }
    }

    fn print(&mut self, alert: &Alert) {
        self.opened += u64::from(alert.change == Change::Opened);
        // In one write, so that the job's own lines do not come between.
        let _ = std::io::stdout().write_all(colour::for_stdout(&alert.styled()).as_bytes());
        if let Some((path, file)) = &mut self.file {
            let line = serde_json::to_string(alert).map(|json| json + "\n").map_err(Into::into);
            if let Err(cause) = line.and_then(|line| file.write_all(line.as_bytes())) {
                self.console.warn(Error::io(path, cause));
            }
        }
    }
}
