//! One rank's events as rows of the `activity` table.

use std::cmp::Reverse;

use lagline_core::events::Kind;

use super::intervals::{self, Interval};
use super::row::{ActivityRow, Depth, EXPERT, OUTER, Part};
use super::span::{Exchange, NONE, RankEvents, Span, present};
use super::steps::{self, Step};
use super::timeline::{Piece, Timeline};
use super::{nesting, prepare, work};
use crate::names::{Name, Names};
use crate::table::Text;

/// How many host functions a step keeps, by their idle time.
const STALLS_KEPT: usize = 12;

#[derive(Clone, Copy, Default)]
struct Total {
    count: i64,
    time: i64,
    /// Of work, the time between two all-to-alls. Of a stall, the time in the functions it called.
    marked_time: i64,
}

#[derive(Default)]
struct Totals(foldhash::HashMap<Name, Total>);

impl Totals {
    fn add(&mut self, name: Name, count: i64, time: i64, is_marked: bool) {
        let total = self.0.entry(name).or_default();
        total.count += count;
        total.time = total.time.saturating_add(time);
        total.marked_time = total.marked_time.saturating_add(if is_marked { time } else { 0 });
    }

    fn time(&self) -> i64 {
        self.0.values().fold(0, |sum, total| sum.saturating_add(total.time))
    }

    fn times(&self, names: &Names) -> Vec<(Name, i64)> {
        self.longest_first(names).into_iter().map(|(name, total)| (name, total.time)).collect()
    }

    fn set_times(&mut self, times: Vec<(Name, i64)>) {
        times.into_iter().for_each(|(name, time)| self.0.entry(name).or_default().time = time);
        self.0.retain(|_, total| total.time > 0);
    }

    fn longest_first(&self, names: &Names) -> Vec<(Name, Total)> {
        let mut totals: Vec<(Name, Total)> = self.0.iter().map(|(name, total)| (*name, *total)).collect();
        totals.sort_by_key(|(name, total)| (Reverse(total.time), names.text(*name)));
        totals
    }
}

#[derive(Default)]
struct Account {
    length: i64,
    busy: i64,
    idle: i64,
    work: Totals,
    stalls: Totals,
    asides: Totals,
    pieces: Vec<Piece>,
    longest_gap: Option<Interval<[Option<Name>; 2]>>,
    /// Each with its time that no work hid.
    exchanges: Vec<(Exchange, i64)>,
}

struct Ledger<'a> {
    events: &'a RankEvents,
    names: &'a Names,
    depth: Depth,
    index_of: foldhash::HashMap<i64, usize>,
    accounts: Vec<Account>,
}

/// Appends the rank's rows, each made from `identity`.
pub(super) fn digest(mut events: RankEvents, identity: &ActivityRow, names: &Names, rows: &mut Vec<ActivityRow>) {
    let depth = prepare::settle_depth(&mut events, names);
    let is_timed = depth != Depth::Steps && prepare::keep_timed(&mut events);
    prepare::sort(&mut events, names, is_timed);
    let (steps, marking) = steps::assign(&mut events, names, depth, is_timed);
    prepare::number_microbatches(&mut events, depth, names);

    let index_of = steps.iter().enumerate().map(|(index, step)| (step.number, index)).collect();
    let accounts = steps.iter().map(|step| Account { length: step.end - step.start, ..Account::default() }).collect();
    let mut ledger = Ledger { events: &events, names, depth, index_of, accounts };
    ledger.add_asides();
    if is_timed {
        ledger.follow_timeline(&steps)
    } else {
        ledger.add_up()
    }

    rows.push(ActivityRow {
        part: Part::Rank.as_str(),
        name: Some(depth.as_str().into()),
        detail: Some(marking.as_str().into()),
        world_size: events.world_size,
        host: names.shared(events.host),
        device: events.device,
        stage: events.stage,
        ..identity.clone()
    });
    for (step, account) in steps.iter().zip(&ledger.accounts) {
        let identity = ActivityRow { step: Some(step.number), ..identity.clone() };
        account.write(step, is_timed, &identity, names, rows);
    }
    let dated = events.steps.iter().filter(|step| !is_timed && step.start != NONE && step.step != NONE);
    rows.extend(dated.map(|step| ActivityRow {
        part: Part::Moment.as_str(),
        step: Some(step.step),
        start_ns: Some(step.start),
        ..identity.clone()
    }));
    let mut tallies = Vec::from_iter(events.tallies.iter().filter(|(step, ..)| !is_timed && *step != NONE));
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
    labels.sort();
    rows.extend(labels.into_iter().map(|(name, host)| ActivityRow {
        part: Part::Label.as_str(),
        name,
        host,
        ..identity.clone()
    }));
}

impl Ledger<'_> {
    fn account(&mut self, span: &Span) -> Option<&mut Account> {
        self.accounts.get_mut(*self.index_of.get(&span.step)?)
    }

    fn add_asides(&mut self) {
        let (events, names) = (self.events, self.names);
        let is_aside =
            |span: &&Span| !matches!(span.kind, Kind::Kernel | Kind::Memory) && names.meaning(span.name).is_aside();
        for span in events.spans.iter().chain(&events.steps).filter(is_aside) {
            if let Some(account) = self.account(span) {
                account.asides.add(span.name, 1, span.duration, false);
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
            } else if span.kind == Kind::Host || names.meaning(span.name).is_aside() {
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
                account.stalls.times(names).into_iter().filter(|(name, _)| names.meaning(*name).chore.is_some());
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
        self.add_work(&work, first);
        let mut timeline = Timeline::new(events, work, self.depth);
        for (index, (step, account)) in steps.iter().zip(&mut self.accounts).enumerate() {
            let earlier_gaps = timeline.idle.len();
            account.pieces = timeline.pieces(index, step);
            account.busy = account.pieces.iter().map(|piece| piece.busy).sum();
            account.idle = account.pieces.iter().map(|piece| piece.idle).sum();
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
    }

    fn add_work(&mut self, work: &[Interval<Option<&Span>>], first: &Step) {
        let (events, names, depth) = (self.events, self.names, self.depth);
        let experts = between_all_to_alls(events, names);
        // Kernels without a launch, at the start of a capture that has launches, are left over from the step before.
        let has_launches =
            2 * work.iter().filter(|work| work.owner.is_some_and(|span| span.launch != NONE)).count() > work.len();
        let is_left_over = |span: &Span| has_launches && span.launch == NONE && span.step == first.number;
        for stretch in work {
            let Some(span) = stretch.owner.filter(|span| !is_left_over(span)) else { continue };
            let is_expert = intervals::within(&experts, stretch.start, stretch.start + 1).next().is_some();
            if let Some(account) = self.account(span) {
                account.work.add(span.name, i64::from(depth == Depth::Kernels), stretch.length(), is_expert);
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
        work::visit_threads(self.events, self.depth, self.names, |stretch| {
            let (inner, outer) = (stretch.owner.inner.name, stretch.owner.aside.map(|span| span.name));
            for gap in intervals::within(idle, stretch.start, stretch.end) {
                let stalls = &mut self.accounts[gap.owner].stalls;
                stalls.add(inner, 0, gap.length(), false);
                if let Some(outer) = outer.filter(|outer| *outer != inner) {
                    stalls.add(outer, 0, gap.length(), true);
                }
            }
        });
    }
}

/// Experts run between the all-to-all that brings their tokens and the one that takes the results back.
fn between_all_to_alls(events: &RankEvents, names: &Names) -> Vec<Interval> {
    let to_all = events.exchanges.iter().filter(|exchange| exchange.peer.is_none()).map(|exchange| &exchange.span);
    let mut spans: Vec<&Span> = to_all.filter(|span| names.meaning(span.name).is_all_to_all).collect();
    if spans.iter().any(|span| span.kind == Kind::Collective) {
        spans.retain(|span| span.kind == Kind::Collective);
    }
    let pairs = spans.chunk_by(|a, b| a.step == b.step).flat_map(|step| step.chunks_exact(2));
    intervals::disjoint(pairs.map(|pair| Interval { start: pair[0].start, end: pair[1].start, owner: () }).collect())
}

impl Account {
    fn write(&self, step: &Step, is_timed: bool, identity: &ActivityRow, names: &Names, rows: &mut Vec<ActivityRow>) {
        let row = |part: Part, name: Option<Name>, start: i64, duration: i64| ActivityRow {
            part: part.as_str(),
            name: names.shared(name),
            start_ns: present(start).filter(|_| is_timed),
            duration_ns: Some(duration),
            ..identity.clone()
        };
        let (busy_ns, idle_ns) = (Some(self.busy), Some(self.idle));
        rows.push(ActivityRow {
            busy_ns,
            idle_ns,
            recorded_ns: step.recorded,
            ..row(Part::Step, None, step.start, self.length)
        });

        let lists =
            [(Part::Work, &self.work, EXPERT), (Part::Stall, &self.stalls, OUTER), (Part::Aside, &self.asides, "")];
        for (part, totals, mark) in lists {
            let mark = Text::from(mark);
            let kept = if part == Part::Stall { STALLS_KEPT } else { usize::MAX };
            rows.extend(totals.longest_first(names).into_iter().take(kept).map(|(name, total)| ActivityRow {
                count: (total.count > 0).then_some(total.count),
                detail: (total.marked_time > total.time / 2).then(|| mark.clone()),
                ..row(part, Some(name), NONE, total.time)
            }));
        }
        rows.extend(self.longest_gap.map(|gap| ActivityRow {
            detail: names.shared(gap.owner[1]),
            ..row(Part::Gap, gap.owner[0], gap.start, gap.length())
        }));
        rows.extend(self.pieces.iter().map(|piece| ActivityRow {
            busy_ns: Some(piece.busy),
            idle_ns: Some(piece.idle),
            microbatch: (piece.microbatch >= 0).then_some(piece.microbatch.into()),
            ..row(Part::Piece, piece.name, piece.start, piece.busy + piece.idle)
        }));
        rows.extend(self.exchanges.iter().map(|(Exchange { span, comm, seq, peer, bytes }, exposed)| ActivityRow {
            idle_ns: Some(*exposed),
            stream: Some(span.stream.into()),
            comm: names.shared(*comm),
            seq: *seq,
            peer: *peer,
            bytes: *bytes,
            ..row(
                if span.kind == Kind::P2p { Part::P2p } else { Part::Collective },
                Some(span.name),
                span.start,
                span.duration,
            )
        }));
    }
}
