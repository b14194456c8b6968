use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::claims::{Access, Claims};
use crate::stats::{MAX_NOTICES, NodeStats};
use crate::{Notice, NoticeKind, Result, Settings, lock};

/// A source's or sink's link to the engine. Clones are cheap, and count towards the same node.
#[derive(Clone, Debug)]
pub struct Context {
    settings: Arc<Settings>,
    pub(crate) stats: Arc<NodeStats>,
    shared: Shared,
}

/// What the nodes of one pipeline have in common.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shared {
    claims: Claims,
    skip_reasons: Arc<Mutex<HashSet<String>>>,
}

impl Context {
    /// A context of its own, to drive a part outside a pipeline.
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings.normalized()), stats: Arc::default(), shared: Shared::default() }
    }

    pub(crate) fn sharing(self, shared: &Shared) -> Self {
        Self { shared: shared.clone(), ..self }
    }

    /// Says, while a source is built, that it will read this file. It is an error if a sink would replace it.
    pub fn claim_input(&self, path: &Path) -> Result<()> {
        self.shared.claims.add(path, Access::Read)
    }

    /// Says, while a sink is built, that it will replace this file. It is an error if another node uses it.
    pub fn claim_output(&self, path: &Path) -> Result<()> {
        self.shared.claims.add(path, Access::Write)
    }

    /// The pipeline's settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Counts something left out or repaired in the `stats` table, and warns of the first of its kind.
    pub fn report(&self, notice: Notice) {
        if notice.kind == NoticeKind::Skipped {
            let mut reasons = lock(&self.shared.skip_reasons);
            if reasons.len() < MAX_NOTICES {
                reasons.insert(notice.reason.clone());
            }
        }
        let is_first = self.stats.record(&notice);
        if let Some(warn) = &self.settings.warning_handler
            && is_first
            && notice.kind != NoticeKind::Skipped
        {
            warn(&notice);
        }
    }

    /// Whether any node of the pipeline has reported a [skipped](NoticeKind::Skipped) record with this reason.
    pub fn has_skipped(&self, reason: &str) -> bool {
        lock(&self.shared.skip_reasons).contains(reason)
    }

    /// Tells how many bytes of the input have been read, out of `total`.
    pub fn progress(&self, done: u64, total: u64) {
        if let Some(handler) = &self.settings.progress_handler {
            handler(done, total);
        }
    }

    /// All that has been reported, summed by kind, reason and file.
    pub fn notices(&self) -> Vec<Notice> {
        self.stats.notices()
    }
}
