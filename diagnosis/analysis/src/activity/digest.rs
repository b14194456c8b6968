//! One rank's events as rows of the `activity` table.

use lagline_core::events::Kind;

use super::account::Account;
use super::intervals::{self, Interval};
use super::row::{ActivityRow, Depth, Part, SEVERAL_RANKS};
use super::span::{NONE, RankEvents, Span};
use super::steps::{self, Step};
use super::stream::{Earlier, Stretch};
use super::timeline::Timeline;
use super::unwritten::Unwritten;
use super::{launches, nesting, overlap, prepare, work};
use crate::names::Names;

struct Ledger<'a> {
    events: &'a RankEvents,
    names: &'a Names,
    depth: Depth,
    index_of: foldhash::HashMap<i64, usize>,
    accounts: Vec<Account>,
}

pub(super) struct Digested {
    pub(super) unwritten: Unwritten,
    /// What the next stretch of a stream goes on from.
    pub(super) depth: Depth,
    pub(super) last: Option<Earlier>,
}

/// Where the rank ran.
pub(super) fn rank_row(events: &RankEvents, identity: &ActivityRow, names: &Names) -> ActivityRow {
    let (world_size, host, device, stage) = (events.world_size, names.shared(events.host), events.device, events.stage);
    ActivityRow { part: Part::Rank.as_str(), world_size, host, device, stage, ..identity.clone() }
}

/// Digests a whole rank, or one `stretch` of it, and appends its first row. Each row is made from `identity`.
pub(super) fn digest(
    events: &mut RankEvents,
    stretch: Option<&Stretch>,
    least_depth: Depth,
    identity: &ActivityRow,
    names: &Names,
    rows: &mut Vec<ActivityRow>,
) -> Digested {
    let earlier = stretch.and_then(|stretch| stretch.earlier);
    let depth = prepare::settle_depth(events, names, least_depth);
    let is_timed = match earlier.filter(|_| events.contents().next().is_none()) {
        Some(earlier) => earlier.is_timed,
        None => depth != Depth::Steps && prepare::keep_timed(events),
    };
    prepare::sort(events, names, is_timed);
    let (steps, step_source) = match stretch {
        Some(stretch) => steps::assign_in(stretch, events, is_timed),
        None => steps::assign(events, names, depth, is_timed),
    };
    prepare::number_microbatches(events, depth, names);
    if is_timed && depth == Depth::DevicePhases {
        overlap::mark(events, names);
    }

    let index_of = steps.iter().enumerate().map(|(index, step)| (step.number, index)).collect();
    let accounts = steps.iter().map(|step| Account { length: step.end - step.start, ..Account::default() }).collect();
    let mut ledger = Ledger { events, names, depth, index_of, accounts };
    ledger.add_asides();
    if is_timed {
        ledger.follow_timeline(&steps)
    } else {
        ledger.add_up()
    }

    let (name, detail) = (Some(depth.as_str().into()), Some(step_source.as_str().into()));
    rows.push(ActivityRow { name, detail: detail.clone(), ..rank_row(events, identity, names) });
    let has_lost_events = |step: &Step| {
        events.spoiled.contains(&if stretch.is_some_and(|stretch| stretch.is_windows) { NONE } else { step.number })
    };
    let accounts = std::iter::zip(&steps, ledger.accounts);
    let unwritten = Unwritten {
        identity: identity.clone(),
        is_timed,
        step_name: stretch.and(detail),
        steps: Vec::from_iter(accounts.map(|(step, account)| (*step, account, has_lost_events(step)))).into_iter(),
        last_rows: logged_rows(events, stretch, is_timed, identity, names),
    };
    let last = steps.last().map(|&Step { number, marked_end, end, .. }| Earlier { number, marked_end, end, is_timed });
    Digested { unwritten, depth, last }
}

/// What a log says of its steps and its job, besides their times.
fn logged_rows(
    events: &RankEvents,
    stretch: Option<&Stretch>,
    is_timed: bool,
    identity: &ActivityRow,
    names: &Names,
) -> Vec<ActivityRow> {
    let is_told = |number: i64| !is_timed && number != NONE && stretch.is_none_or(|it| it.numbers.contains(&number));
    let dated = events.steps.iter().filter(|step| is_told(step.step) && step.start != NONE);
    let mut rows = Vec::from_iter(dated.map(|step| ActivityRow {
        part: Part::Moment.as_str(),
        step: Some(step.step),
        start_ns: Some(step.start),
        ..identity.clone()
    }));
    let mut tallies = Vec::from_iter(events.tallies.iter().filter(|(step, ..)| is_told(*step)));
    tallies.sort();
    rows.extend(tallies.into_iter().map(|&(step, key, count)| ActivityRow {
        part: Part::Tally.as_str(),
        step: Some(step),
        name: Some(key.into()),
        count: Some(count),
        ..identity.clone()
    }));
    let mut labels =
        Vec::from_iter(events.labels.iter().map(|(name, host)| (names.shared(Some(*name)), names.shared(*host))));
    labels.extend(events.steps.first().filter(|_| !is_timed).map(|step| (names.shared(Some(step.name)), None)));
    labels.extend((is_timed && events.are_of_several_ranks()).then(|| (Some(SEVERAL_RANKS.into()), None)));
    labels.sort();
    rows.extend(labels.into_iter().map(|(name, host)| ActivityRow {
        part: Part::Label.as_str(),
        name,
        host,
        ..identity.clone()
    }));
    rows
}

impl Ledger<'_> {
    fn account(&mut self, span: &Span) -> Option<&mut Account> {
        self.accounts.get_mut(*self.index_of.get(&span.step)?)
    }

    fn add_asides(&mut self) {
        let (events, names) = (self.events, self.names);
        let is_auxiliary = |span: &&Span| {
            !matches!(span.kind, Kind::Kernel | Kind::Memory)
                && names.meaning(span.name).is_auxiliary()
                && !events.has_host_twin(span)
        };
        for span in events.spans.iter().chain(&events.steps).filter(is_auxiliary) {
            if let Some(account) = self.account(span) {
                account.auxiliary.add(span.name, 1, span.duration, false);
            }
        }
    }

    /// Without times, only names and sums show what overlaps, and what the parts leave of a step is idle.
    fn add_up(&mut self) {
        let (events, names, depth) = (self.events, self.names, self.depth);
        for span in &events.spans {
            let Some(account) = self.account(span) else { continue };
            if work::is_work(span, depth, names) {
                account.work.add(span.name, 1, span.duration, false);
            } else if span.kind == Kind::Host || names.meaning(span.name).is_auxiliary() {
                account.stalls.add(span.name, 1, span.duration, false);
            }
        }
        for exchange in &events.exchanges {
            if let Some(account) = self.account(&exchange.span) {
                account.exchanges.push((*exchange, exchange.span.duration));
            }
        }
        for account in &mut self.accounts {
            let blocked = account.exchanges.iter().fold(0i64, |sum, (_, exposed)| sum.saturating_add(*exposed));
            let stalls = account.stalls.time();
            let mut work = account.work.times(names);
            let exchanges = account.exchanges.iter().map(|(exchange, exposed)| (exchange.span.name, *exposed));
            nesting::own_times(&mut work, &exchanges.chain(account.stalls.times(names)).collect::<Vec<_>>(), names);
            // A routine's timer may lie beside the step's, not in it.
            let chores =
                account.stalls.times(names).into_iter().filter(|(name, _)| names.meaning(*name).overhead.is_some());
            let chores = chores.map(|(_, time)| time).max().unwrap_or(0).min(account.length);
            if account.length > 0 {
                nesting::fit(&mut work, chores, account.length - chores, names);
            }
            account.work.set_times(work);

            let work = account.work.time();
            if account.length == 0 {
                account.length = work.saturating_add(blocked).saturating_add(stalls);
            }
            let own = (account.length - blocked).max(chores);
            account.busy = if depth.sees_work() { work.min(account.length - chores) } else { (own - stalls).max(0) };
            account.idle = (own - account.busy).max(chores);
        }
    }

    fn follow_timeline(&mut self, steps: &[Step]) {
        let (events, Some(first), Some(last)) = (self.events, steps.first(), steps.last()) else { return };
        let work =
            work::intervals(events, self.depth, self.names, Interval { start: first.start, end: last.end, owner: () });
        self.add_work(&work);
        let mut timeline = Timeline::new(events, work, self.depth, self.names);
        for (index, (step, account)) in steps.iter().zip(&mut self.accounts).enumerate() {
            let earlier_gaps = timeline.idle.len();
            account.pieces = timeline.pieces(index, step);
            account.busy = account.pieces.iter().map(|piece| piece.busy).sum();
            account.idle = account.pieces.iter().map(|piece| piece.idle).sum();
            account.queued = timeline.queued;
            let longest = timeline.idle[earlier_gaps..].iter().max_by_key(|gap| gap.length());
            account.longest_gap =
                longest.map(|gap| Interval { start: gap.start, end: gap.end, owner: timeline.neighbours(gap.start) });
        }
        for (exchange, exposed) in events.exchanges.iter().zip(&timeline.exposed) {
            if let Some(account) = self.account(&exchange.span) {
                account.exchanges.push((*exchange, *exposed));
            }
        }
        self.add_stalls(&timeline.idle);
        if self.depth == Depth::Kernels && !events.exchanges.is_empty() {
            for (step, ns) in launches::host_times(events) {
                self.index_of.get(&step).into_iter().for_each(|&index| self.accounts[index].launching += ns);
            }
        }
    }

    fn add_work(&mut self, work: &[Interval<Option<&Span>>]) {
        let (events, depth) = (self.events, self.depth);
        for stretch in work {
            let Some(span) = stretch.owner else { continue };
            if let Some(account) = self.account(span) {
                account.work.add(span.name, i64::from(depth == Depth::Kernels), stretch.length(), false);
            }
        }
        if depth != Depth::Kernels {
            // Self time comes in several stretches, so calls are counted apart.
            for span in events.spans.iter().filter(|span| span.is_on_host() == depth.is_on_host()) {
                if let Some(total) = self.account(span).and_then(|account| account.work.0.get_mut(&span.name)) {
                    total.count += 1;
                }
            }
        }
    }

    /// Gives each idle gap to the host functions that ran during it.
    fn add_stalls(&mut self, idle: &[Interval<usize>]) {
        let mut idle = intervals::Sweep::new(idle);
        work::visit_threads(self.events, self.depth, self.names, |stretch| {
            if self.events.has_host_twin(stretch.owner.inner) {
                return;
            }
            let (inner, outer) = (stretch.owner.inner.name, stretch.owner.aside.map(|span| span.name));
            for gap in idle.within(stretch.start, stretch.end) {
                let stalls = &mut self.accounts[gap.owner].stalls;
                stalls.add(inner, 0, gap.length(), false);
                if let Some(outer) = outer.filter(|outer| *outer != inner) {
                    stalls.add(outer, 0, gap.length(), true);
                }
            }
        });
    }
}
