//! Watermarks from how far each member of a live stream has come. It has no clock: it is told how time passes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use lagline_core::{Context, Error, Message, Notice, NoticeKind, Result, Scalar, Watermark, columns};

pub(super) struct Progress {
    column: String,
    member_column: String,
    expected: Option<usize>,
    silent_after: Duration,
    context: Context,
    now: Duration,
    phase: Phase,
    /// Those that are not silent.
    members: HashMap<Scalar, Member>,
    // The same members in two orders, so that a batch costs nothing for each member that is not in it.
    by_value: BTreeSet<(i64, Scalar)>,
    by_time: BTreeSet<(Duration, Scalar)>,
    watermark: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No member is sending.
    Idle,
    /// Since this time the first members have been heard, and the others' rows are on their way.
    Gathering(Duration),
    Running,
}

#[derive(Clone, Copy)]
struct Member {
    value: i64,
    heard: Duration,
}

impl Progress {
    pub(super) fn new(
        schema: &Schema,
        (column, member_column): (String, String),
        expected: Option<usize>,
        silent_after: Duration,
        context: &Context,
    ) -> Result<Self> {
        columns::integer_field(schema, &column)?;
        columns::field(schema, &member_column)?;
        if silent_after.is_zero() {
            return Err(Error::config("`silent_after` must be more than zero"));
        }
        Ok(Self {
            column,
            member_column,
            expected,
            silent_after,
            context: context.clone(),
            now: Duration::ZERO,
            phase: Phase::Idle,
            members: HashMap::new(),
            by_value: BTreeSet::new(),
            by_time: BTreeSet::new(),
            watermark: None,
        })
    }

    pub(super) fn pass(&mut self, time: Duration) {
        self.now += time;
    }

    /// How long it is until [`advance`](Self::advance) has something to say even if no batch comes.
    pub(super) fn patience(&self) -> Option<Duration> {
        let since = match self.phase {
            Phase::Gathering(since) => since,
            _ => self.by_time.first()?.0,
        };
        Some(self.silent_after.saturating_sub(self.now - since))
    }

    pub(super) fn observe(&mut self, batch: &RecordBatch) -> Result<()> {
        let values = columns::integers(batch, &self.column)?;
        if columns::integer_field(batch.schema_ref(), &self.member_column).is_ok() {
            self.hear_all(columns::integers(batch, &self.member_column)?.iter().zip(&values));
        } else {
            let members = columns::texts(batch, &self.member_column)?;
            self.hear_all((0..batch.num_rows()).map(|row| members.get(row)).zip(&values));
        }
        Ok(())
    }

    /// Drops the members that have gone silent. Returns a watermark if that has moved, or `Idle` if none is left.
    pub(super) fn advance(&mut self) -> Option<Message> {
        while let Some((heard, member)) = self.by_time.first().cloned()
            && self.now - heard >= self.silent_after
        {
            self.forget(&member).into_iter().for_each(|last| self.report_silent(&member, last.value));
        }
        let Some(&(least, _)) = self.by_value.first() else {
            return (std::mem::replace(&mut self.phase, Phase::Idle) != Phase::Idle).then_some(Message::Idle);
        };
        let since = match self.phase {
            Phase::Idle => Some(self.now),
            Phase::Gathering(since) => Some(since),
            Phase::Running => None,
        };
        let has_all = self.expected.is_some_and(|expected| self.members.len() >= expected);
        self.phase = since
            .filter(|since| !has_all && self.now - *since < self.silent_after)
            .map_or(Phase::Running, Phase::Gathering);
        if self.phase != Phase::Running || self.watermark >= Some(least) {
            return None;
        }
        self.watermark = Some(least);
        Some(Message::Watermark(Watermark::before(&self.column, least)))
    }

    fn hear_all<M: Ord + Into<Scalar>>(&mut self, rows: impl Iterator<Item = (Option<M>, Option<i64>)>) {
        let mut reached = BTreeMap::new();
        for (member, value) in rows.filter_map(|(member, value)| member.zip(value)) {
            reached.entry(member).and_modify(|most: &mut i64| *most = value.max(*most)).or_insert(value);
        }
        for (member, value) in reached {
            let member = member.into();
            let value = self.forget(&member).map_or(value, |last| last.value.max(value));
            self.by_value.insert((value, member.clone()));
            self.by_time.insert((self.now, member.clone()));
            self.members.insert(member, Member { value, heard: self.now });
        }
    }

    fn forget(&mut self, member: &Scalar) -> Option<Member> {
        let last = self.members.remove(member)?;
        self.by_value.remove(&(last.value, member.clone()));
        self.by_time.remove(&(last.heard, member.clone()));
        Some(last)
    }

    fn report_silent(&self, member: &Scalar, value: i64) {
        let name = match member {
            Scalar::Int(number) => number.to_string(),
            Scalar::Text(text) => format!("{text:?}"),
            _ => "null".into(),
        };
        let reason = format!("{} {name} has sent nothing for {:?}", self.member_column, self.silent_after);
        self.context.report(Notice::new(NoticeKind::Silent, reason).at(format_args!("{} {value}", self.column)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};
    use lagline_core::Settings;

    use super::*;

    fn batch(rank: i64, step: i64) -> RecordBatch {
        let column = |value| Arc::new(Int64Array::from(vec![value])) as ArrayRef;
        RecordBatch::try_from_iter([("rank", column(rank)), ("step", column(step))]).unwrap()
    }

    fn progress(expected: Option<usize>) -> Progress {
        let (columns, context) = (("step".into(), "rank".into()), Context::new(Settings::default()));
        Progress::new(batch(0, 0).schema_ref(), columns, expected, Duration::from_secs(10), &context).unwrap()
    }

    /// The watermark that follows if, after some seconds, a rank sends a step.
    fn after(progress: &mut Progress, seconds: u64, rank: i64, step: i64) -> Option<i64> {
        progress.pass(Duration::from_secs(seconds));
        progress.observe(&batch(rank, step)).unwrap();
        let Message::Watermark(watermark) = progress.advance()? else { panic!("idle") };
        Some(watermark.bound()?.1)
    }

    #[test]
    fn the_slowest_member_sets_the_watermark_until_it_is_silent() {
        let progress = &mut progress(Some(2));
        assert_eq!(after(progress, 0, 0, 5), None);
        assert_eq!(after(progress, 1, 1, 3), Some(3));
        assert_eq!(after(progress, 9, 0, 6), None);
        assert_eq!(progress.patience(), Some(Duration::from_secs(1)));
        assert_eq!(after(progress, 1, 0, 7), Some(7));
        assert_eq!(progress.context.notices()[0].to_string(), "step 3: silent: rank 1 has sent nothing for 10s");
        // It is back: the watermark cannot fall, but waits for it again.
        assert_eq!(after(progress, 1, 1, 4), None);
        assert_eq!(after(progress, 1, 0, 9), None);
        assert_eq!(after(progress, 1, 1, 8), Some(8));
    }

    #[test]
    fn members_of_unknown_number_are_given_time_to_appear() {
        let progress = &mut progress(None);
        assert_eq!(after(progress, 100, 0, 5), None);
        assert_eq!(after(progress, 9, 1, 2), None);
        assert_eq!(after(progress, 1, 0, 6), Some(2));
    }

    #[test]
    fn when_all_are_silent_it_goes_idle_once() {
        let progress = &mut progress(Some(1));
        assert_eq!(after(progress, 0, 0, 5), Some(5));
        progress.pass(Duration::from_secs(10));
        assert!(matches!(progress.advance(), Some(Message::Idle)));
        assert!(progress.advance().is_none() && progress.patience().is_none());
    }
}
