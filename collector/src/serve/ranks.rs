//! Watermarks for the senders of raw events, who give none. It has no clock: it is told how time passes.

use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::array::{Array, Int64Array, RecordBatch};
use lagline_core::events::Kind;
use lagline_core::{Error, Result, Scalar, Watermark, columns};

/// After this silence, a step whose `step` row has come is whole.
const SETTLED_AFTER: Duration = Duration::from_secs(1);
/// After this silence, a rank whose stream has ended has ended too. Some clients open a stream for each batch.
const GONE_AFTER: Duration = Duration::from_secs(10);
/// How much older than its rank's newest an event may be, where there are no steps.
const DISORDER_NS: i64 = 2_000_000_000;
const MAX_RANKS: usize = 1 << 18;

type Key = (Arc<str>, Option<i64>);

/// It lives as long as one stream does.
#[derive(Default)]
pub(super) struct Presence(Arc<()>);

/// How far the rows of one rank go.
#[derive(Clone, Copy, Default)]
struct Reach {
    step: Option<i64>,
    ended_step: Option<i64>,
    start_ns: Option<i64>,
}

/// The reach of each job and rank in some events.
#[derive(Default)]
pub(super) struct Reaches(foldhash::HashMap<Key, Reach>);

impl Reaches {
    pub(super) fn add(&mut self, events: &RecordBatch) -> Result<()> {
        let (jobs, kinds) = (columns::texts(events, "job")?, columns::texts(events, "kind")?);
        let [ranks, steps, starts] = ["rank", "step", "start_ns"].map(|name| columns::integers(events, name));
        let (ranks, steps, starts) = (ranks?, steps?, starts?);
        let is_step: Vec<bool> = kinds.dictionary().iter().map(|kind| kind == Some(Kind::Step.as_str())).collect();
        let get = |column: &Int64Array, row| column.is_valid(row).then(|| column.value(row));
        let key = |row| (jobs.code(row), get(&ranks, row));

        let mut reaches = foldhash::HashMap::<_, Reach>::default();
        let mut rows = (0..events.num_rows()).peekable();
        while let Some(owner) = rows.peek().map(|&row| key(row)) {
            let reach = reaches.entry(owner).or_default();
            while let Some(row) = rows.next_if(|&row| key(row) == owner) {
                let step = get(&steps, row);
                let ended_step = step.filter(|_| kinds.code(row).is_some_and(|code| is_step[code]));
                reach.extend(Reach { step, ended_step, start_ns: get(&starts, row) });
            }
        }
        let name = |code: Option<usize>| Arc::from(code.map_or("", |code| jobs.dictionary().value(code)));
        for ((job, rank), reach) in reaches {
            self.0.entry((name(job), rank)).or_default().extend(reach);
        }
        Ok(())
    }
}

impl Reach {
    fn extend(&mut self, other: Self) {
        self.step = self.step.max(other.step);
        self.ended_step = self.ended_step.max(other.ended_step);
        self.start_ns = self.start_ns.max(other.start_ns);
    }
}

#[derive(Default)]
struct Rank {
    reach: Reach,
    silence: Duration,
    last_stream: Weak<()>,
    /// The bound of its last watermark, on steps and on time.
    promised: [Option<i64>; 2],
}

impl Rank {
    fn promise(&mut self, key: &Key) -> Option<Watermark> {
        let Reach { step, ended_step, start_ns } = self.reach;
        let settled = ended_step.filter(|_| self.silence >= SETTLED_AFTER).map(|step| step.saturating_add(1));
        let (column, value, promised) = match step {
            // A device is still at work on one step when the host begins the next.
            Some(step) => ("step", settled.max(Some(step.saturating_sub(1)))?, &mut self.promised[0]),
            None => ("start_ns", start_ns?.saturating_sub(DISORDER_NS), &mut self.promised[1]),
        };
        (*promised < Some(value)).then(|| {
            *promised = Some(value);
            within(Watermark::before(column, value), key)
        })
    }
}

/// The ranks of all streams: one rank may come by several, one after another or at once.
#[derive(Default)]
pub(super) struct Ranks(foldhash::HashMap<Key, Rank>);

impl Ranks {
    pub(super) fn check_room(&self, reaches: &Reaches) -> Result<()> {
        let newcomers = reaches.0.keys().filter(|&key| !self.0.contains_key(key)).count();
        match self.0.len() + newcomers > MAX_RANKS {
            true => Err(Error::other(format!("more than {MAX_RANKS} ranks are sending events"))),
            false => Ok(()),
        }
    }

    /// Call it once the rows have been sent on.
    pub(super) fn hear(&mut self, reaches: Reaches, stream: &Presence) -> Vec<Watermark> {
        let promises = reaches.0.into_iter().filter_map(|(key, reach)| {
            let rank = self.0.entry(key.clone()).or_default();
            rank.reach.extend(reach);
            (rank.silence, rank.last_stream) = (Duration::ZERO, Arc::downgrade(&stream.0));
            rank.promise(&key)
        });
        promises.collect()
    }

    /// Ends all ranks of a job.
    pub(super) fn end(&mut self, job: &str) -> Vec<Watermark> {
        self.0.extract_if(|key, _| &*key.0 == job).map(|(key, _)| within(Watermark::complete(), &key)).collect()
    }

    pub(super) fn pass(&mut self, time: Duration) -> Vec<Watermark> {
        let mut watermarks = Vec::new();
        self.0.retain(|key, rank| {
            rank.silence += time;
            let is_gone = rank.silence >= GONE_AFTER && rank.last_stream.strong_count() == 0;
            watermarks.extend(if is_gone { Some(within(Watermark::complete(), key)) } else { rank.promise(key) });
            !is_gone
        });
        watermarks
    }
}

fn within(watermark: Watermark, (job, rank): &Key) -> Watermark {
    watermark.within("job", Scalar::Text(job.clone())).within("rank", *rank)
}

#[cfg(test)]
mod tests {
    use lagline_core::events::{Event, EventBuilder};

    use super::*;

    fn hear(ranks: &mut Ranks, stream: &Presence, rows: &[(i64, Kind, Option<i64>)]) -> Vec<Watermark> {
        let mut events = EventBuilder::new();
        for &(rank, kind, step) in rows {
            let mut event = Event::new(kind, "name");
            (event.job, event.rank, event.step, event.start_ns) =
                (Some("job"), Some(rank), step, Some(5 * DISORDER_NS));
            events.push(&event).unwrap();
        }
        let mut reaches = Reaches::default();
        reaches.add(&events.finish().unwrap()).unwrap();
        ranks.hear(reaches, stream)
    }

    fn of_rank(rank: i64, watermark: Watermark) -> Watermark {
        watermark.within("job", "job").within("rank", rank)
    }

    #[test]
    fn a_step_is_whole_two_steps_later_or_once_it_has_ended_and_its_rank_is_quiet() {
        let (ranks, stream) = (&mut Ranks::default(), &Presence::default());
        let before = |step| [of_rank(3, Watermark::before("step", step))];
        assert_eq!(hear(ranks, stream, &[(3, Kind::Kernel, Some(7)), (3, Kind::Step, Some(6))]), before(6));
        assert_eq!(hear(ranks, stream, &[(3, Kind::Kernel, Some(6))]), []);
        assert_eq!(ranks.pass(SETTLED_AFTER), before(7));
        assert_eq!(ranks.pass(SETTLED_AFTER), []);
        assert_eq!(hear(ranks, stream, &[(3, Kind::Step, Some(7))]), []);
        assert_eq!(ranks.pass(SETTLED_AFTER), before(8));
    }

    #[test]
    fn a_rank_without_steps_goes_by_time_and_ends_only_after_its_stream() {
        let (ranks, stream) = (&mut Ranks::default(), Presence::default());
        let by_time = of_rank(0, Watermark::before("start_ns", 4 * DISORDER_NS));
        assert_eq!(hear(ranks, &stream, &[(0, Kind::Kernel, None)]), [by_time]);
        assert_eq!(ranks.pass(GONE_AFTER), []);
        drop(stream);
        assert_eq!(ranks.pass(Duration::ZERO), [of_rank(0, Watermark::complete())]);
        assert!(ranks.0.is_empty());
    }
}
