//! Finds the host calls that device work came from.

use foldhash::HashMap;

use super::record::{Field, Record};

pub(super) struct Launch {
    pub(super) correlation: i64,
    pub(super) start: i64,
    pub(super) label: u32,
}

#[derive(Default)]
pub(super) struct Launches {
    /// By correlation and start.
    pub(super) list: Vec<Launch>,
    pub(super) calls: HashMap<i64, Record>,
}

impl Launches {
    /// The call that launched device work.
    pub(super) fn launch_of(&self, record: &Record) -> Option<&Launch> {
        let id = record.get(Field::Correlation)?;
        let launch = self.list.get(self.list.partition_point(|launch| launch.correlation < id))?;
        (launch.correlation == id).then_some(launch)
    }

    /// The annotation or collective call that device work came from.
    pub(super) fn call_of(&self, record: &Record) -> Option<&Record> {
        self.calls.get(&record.get(Field::Call)?)
    }
}
