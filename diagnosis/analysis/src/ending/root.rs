//! Tells the cause of a job's end from what followed it.

use std::collections::{BTreeMap, BTreeSet};

use lagline_core::events::status::Condition::{self, *};
use lagline_core::events::status::{Outcome, Status};

use super::{EndView, ranks_of};

pub(super) const SIGHUP: i64 = 1;
const SIGINT: i64 = 2;
const SIGABRT: i64 = 6;
pub(super) const SIGKILL: i64 = 9;
pub(super) const SIGTERM: i64 = 15;

pub(super) enum Root<'a> {
    Crash(Crash<'a>),
    Timeouts(Vec<&'a Status>),
    Stacks(Vec<&'a Status>),
    /// From outside. Its condition is one of the stops.
    Stopped(Box<Status>),
    Finished,
    /// An error that the job may have survived.
    Unclear(&'a Status),
    Untold,
}

pub(super) struct Crash<'a> {
    /// The first that shows it.
    pub(super) status: &'a Status,
    /// A failure, or else `PeerLost`.
    pub(super) reason: Condition,
    pub(super) ranks: Vec<i64>,
    /// Whether the ranks are named only because all others reported something else.
    pub(super) is_by_elimination: bool,
    pub(super) had_finished: bool,
}

/// What a status comes to. An exit by a signal that people and schedulers send is a stop, unless it is one worker's.
fn meaning(status: &Status) -> Condition {
    match (status.condition, status.signal) {
        (Exit, Some(SIGINT)) => Cancelled,
        (Exit, Some(SIGTERM)) if status.local_rank.is_none() => Terminated,
        (condition, _) => condition,
    }
}

/// Where the first status of some kind stands, in each file.
struct Firsts<'a, K>(BTreeMap<(&'a Option<String>, K), Option<i64>>);

impl<'a, K: Ord> Firsts<'a, K> {
    fn of(statuses: &[&'a Status], key: impl Fn(&Status) -> Option<K>) -> Self {
        Self(statuses.iter().rev().filter_map(|status| Some(((&status.file, key(status)?), status.line))).collect())
    }

    /// `None` if the status's file has no such one.
    fn precedes(&self, status: &'a Status, key: K) -> Option<bool> {
        self.0.get(&(&status.file, key)).map(|line| *line < status.line)
    }
}

pub(super) fn find<'a>(view: &'a EndView<'_>) -> Root<'a> {
    let last_step_end = view.step_ends().last().copied();
    let is_outlived = |it: &Status| it.outcome < Outcome::Final && it.time_ns.is_some() && it.time_ns < last_step_end;
    let mut live =
        Vec::from_iter(view.statuses.iter().filter(|it| it.outcome != Outcome::Survived && !is_outlived(it)));
    let finish = live.iter().copied().filter(|status| status.condition == Finished).max_by_key(|status| status.outcome);
    if let Some(finish) = finish {
        drop_shutdown(&mut live, finish);
    }
    let stop = live.iter().copied().filter(|status| meaning(status).is_stop()).min_by_key(|status| meaning(status));
    let own = without_followers(&live);
    if let Some(stop) = stop.filter(|stop| !has_failed_before(view, &live, &own, meaning(stop))) {
        let mut stop = stop.clone();
        stop.condition = meaning(&stop);
        return if stop.condition == Terminated && finish.is_some() {
            Root::Finished
        } else {
            Root::Stopped(stop.into())
        };
    }
    let all = |condition| Vec::from_iter(live.iter().copied().filter(|status| status.condition == condition));
    let timeouts = all(Timeout);
    let lost = || all(PeerLost).into_iter().find(|status| status.outcome >= Outcome::Last);
    let has_exit = live.iter().any(|status| status.condition == Exit);
    let cause = cause(&live, &own).or_else(|| {
        let first_exit = || live.iter().copied().find(|status| status.condition == Exit);
        let lost = lost().or_else(|| all(PeerLost).first().copied().filter(|_| has_exit));
        lost.map(|status| (status, PeerLost)).or_else(|| first_exit().map(by_exit)).filter(|_| timeouts.is_empty())
    });
    if let Some((status, reason)) = cause {
        let (ranks, is_by_elimination) = failed_ranks(view, &live, &own, status, reason);
        return Root::Crash(Crash { status, reason, ranks, is_by_elimination, had_finished: finish.is_some() });
    }
    match (all(Stack), live.iter().rfind(|status| status.condition <= PeerTimeout)) {
        (stacks, _) if !stacks.is_empty() => Root::Stacks(stacks),
        _ if timeouts.iter().chain(&all(PeerTimeout)).any(|it| has_exit || it.outcome >= Outcome::Last) => {
            Root::Timeouts(timeouts)
        }
        _ if finish.is_some() => Root::Finished,
        (_, Some(error)) => Root::Unclear(error),
        _ => Root::Untold,
    }
}

/// Drops what goes wrong as the processes of a finished job exit. An uncaught exception, as in the last save, stays.
fn drop_shutdown(live: &mut Vec<&Status>, finish: &Status) {
    let is_after =
        |it: &Status| if it.file == finish.file { it.line >= finish.line } else { finish.outcome == Outcome::Final };
    // A launcher that gives up raises an exception. Else it has restarted the worker that failed.
    if finish.outcome == Outcome::Final && live.iter().all(|it| it.condition != Exit || it.class.is_none()) {
        let last_exit = live.iter().copied().rfind(|it| it.condition == Exit && it.pid.and(it.local_rank).is_some());
        if let Some(exit) = last_exit.filter(|exit| exit.file != finish.file) {
            live.retain(|status| status.file != exit.file || status.line > exit.line);
        }
    }
    let is_of_shutdown = |status: &Status| match status.condition {
        Exit => status.signal != Some(SIGKILL) || status.local_rank.is_none(),
        Exception | CudaError => status.class.is_none(),
        condition => matches!(condition, Signal | Network | Unknown | PeerLost | PeerTimeout),
    };
    let has_raised =
        live.iter().any(|it| it.outcome == Outcome::Final && it.condition.is_failure() && !is_of_shutdown(it));
    let has_timeout = live.iter().any(|status| status.condition == Timeout && status.outcome == Outcome::Final);
    if !has_raised && !has_timeout {
        live.retain(|status| !(is_after(status) && is_of_shutdown(status)));
    }
    if live.iter().all(|status| status.condition != Exit) {
        live.retain(|status| status.outcome == Outcome::Final || status.condition == Stack);
    }
}

/// The failures and exits that do not follow from another process's.
fn without_followers<'a>(live: &[&'a Status]) -> Vec<&'a Status> {
    let is =
        |conditions: &'static [Condition]| move |it: &Status| conditions.contains(&it.condition).then_some(it.rank);
    let (timed_out, lost) = (Firsts::of(live, is(&[Timeout])), Firsts::of(live, is(&[PeerLost, PeerTimeout])));
    let any_timeout = Firsts::of(live, |status| (status.condition == Timeout).then_some(()));
    let stops = Firsts::of(live, |status| meaning(status).is_stop().then_some(()));
    let waiting =
        BTreeSet::from_iter(live.iter().filter(|it| matches!(it.condition, Timeout | PeerLost)).map(|it| it.rank));
    let told_to_stop = BTreeSet::from_iter(live.iter().filter(|it| it.condition == Terminated).filter_map(|it| it.pid));
    let follows = |status: &'a Status| {
        let (rank, has_waited) = (status.rank, waiting.contains(&status.rank));
        // A collective that is aborted leaves garbage in its tensors, which can cause any error.
        let is_after_timeout =
            if rank.is_some() { timed_out.precedes(status, rank) } else { any_timeout.precedes(status, ()) };
        match meaning(status) {
            GpuHardware | HostMemory => false,
            Exit => {
                let may_be_sent = matches!(status.signal, None | Some(SIGABRT | SIGKILL));
                status.signal == Some(SIGTERM)
                    || (status.signal == Some(SIGKILL) && stops.precedes(status, ()) == Some(true))
                    || status.pid.is_some_and(|pid| told_to_stop.contains(&pid))
                    || any_timeout.precedes(status, ()).unwrap_or(may_be_sent && !any_timeout.0.is_empty())
                    || (has_waited && rank.is_some())
                    || (may_be_sent
                        && status.signal != Some(SIGKILL)
                        && !waiting.is_empty()
                        && (has_waited || rank.is_none()))
            }
            _ if is_after_timeout == Some(true) => true,
            Network => has_waited,
            condition if condition >= CudaError => rank.is_some() && lost.precedes(status, rank) == Some(true),
            _ => false,
        }
    };
    live.iter().copied().filter(|it| (it.condition.is_failure() || meaning(it) == Exit) && !follows(it)).collect()
}

/// Whether the job had failed or hung when it was stopped. Stopping a job causes errors too.
fn has_failed_before(view: &EndView<'_>, live: &[&Status], own: &[&Status], stop: Condition) -> bool {
    let stops = Firsts::of(live, |status| meaning(status).is_stop().then_some(()));
    let others =
        live.iter().filter(|status| matches!(status.condition, Timeout | PeerLost | Exit) && meaning(status) != stop);
    let is_sure = |status: &Status| match status.outcome {
        // A GPU's errors last until its process exits.
        Outcome::Last => view.job.steps.is_empty() || matches!(status.condition, CudaError | GpuHardware),
        outcome => outcome == Outcome::Final,
    };
    own.iter().chain(others).any(|status| match (meaning(status), stops.precedes(status, ())) {
        (Exit, is_after) => is_after == Some(false) && status.signal != Some(SIGTERM),
        (condition, _) if condition.is_stop() || (condition == PeerLost && stop != Terminated) => false,
        (Exception | PeerLost, Some(true)) => false,
        (_, is_after) => is_sure(status) && (is_after != Some(true) || stop == Terminated),
    })
}

fn by_exit(status: &Status) -> (&Status, Condition) {
    (status, if status.signal.is_some() { Signal } else { Unknown })
}

/// The status that shows why the job crashed, and the reason.
fn cause<'a>(live: &[&'a Status], own: &[&'a Status]) -> Option<(&'a Status, Condition)> {
    let timeouts = Firsts::of(live, |status| (status.condition == Timeout).then_some(()));
    let waiting = ranks_of(live.iter().copied().filter(|status| status.condition == Timeout));
    let failures = || own.iter().copied().filter(|status| status.condition.is_failure());
    let order = |status: &&'a Status| (timeouts.precedes(status, ()) == Some(true), status.condition);
    let certain = failures().filter(|status| status.outcome == Outcome::Final).min_by_key(order);
    // A report that names its process says more than a launcher's own exit.
    let exits = own.iter().copied().filter(|status| status.condition == Exit);
    let exit =
        exits.min_by_key(|it| (it.signal.is_none_or(|signal| signal == SIGABRT), it.signal.or(it.exit_code).is_none()));
    let is_killed = |exit: &&Status| exit.signal.is_some_and(|signal| signal != SIGABRT);
    let known = match certain {
        Some(status) if status.condition <= Signal => Some((status, status.condition)),
        _ => exit.filter(is_killed).map(by_exit).or(certain.map(|it| (it, it.condition))).or(exit.map(by_exit)),
    };
    let has_ended = live.iter().any(|it| it.outcome == Outcome::Final && (PeerLost..=Exit).contains(&it.condition));
    let explains = |status: &&Status| match known {
        Some((_, CudaError | Network)) => matches!(status.condition, GpuHardware | GpuMemory),
        Some((known, Signal)) if known.signal == Some(SIGKILL) => status.condition == HostMemory,
        Some((known, Signal)) => status.condition <= CudaError && known.signal != Some(SIGHUP),
        Some((_, Unknown)) => status.condition < Unknown || status.outcome == Outcome::Last,
        Some(_) => false,
        // A rank that went on to wait has survived its error.
        None if !timeouts.0.is_empty() => match status.rank {
            _ if matches!(status.condition, GpuHardware | Network) => true,
            Some(rank) => waiting.binary_search(&rank).is_err(),
            None => status.condition < Exception,
        },
        None => status.outcome == Outcome::Last || has_ended,
    };
    let open = failures().filter(|status| status.outcome < Outcome::Final).filter(explains);
    // Of the exceptions that may have been caught, the last is the likeliest cause.
    let best =
        open.min_by_key(|it| (it.condition, it.line.filter(|_| it.condition == Exception).map(std::cmp::Reverse)));
    best.map(|status| (status, status.condition)).or(known)
}

/// The ranks that failed in the way of `first`, and whether they are only those that are left.
fn failed_ranks(
    view: &EndView<'_>,
    live: &[&Status],
    own: &[&Status],
    first: &Status,
    reason: Condition,
) -> (Vec<i64>, bool) {
    let is_alike = |status: &&Status| {
        (status.condition, status.signal, status.exit_code) == (first.condition, first.signal, first.exit_code)
            && (first.condition != Exception || status.class == first.class)
    };
    let alike = Vec::from_iter(own.iter().copied().filter(is_alike));
    let mut named = ranks_of(alike.iter().copied().chain([first]).filter(|_| reason != PeerLost));
    // The message may name no rank, but the launcher may have said who exited.
    let unnamed = alike.iter().filter(|status| status.rank.is_none()).count();
    let exits = || own.iter().copied().filter(|it| it.condition == Exit && it.rank.is_some());
    let is_killed = |exit: &&Status| reason == HostMemory && exit.signal == Some(SIGKILL);
    let how = exits().find(is_killed).or(exits().next()).map(|exit| (exit.signal, exit.exit_code));
    let exited = ranks_of(exits().filter(|exit| Some((exit.signal, exit.exit_code)) == how));
    let may_be_followers = live.iter().any(|status| status.condition == PeerLost && status.rank.is_none())
        && how.is_some_and(|(signal, _)| signal.is_none());
    if named.is_empty() && reason != PeerLost && !(may_be_followers && exited.len() > unnamed) {
        named = exited;
    }
    if !named.is_empty() {
        return (named, false);
    }
    let silent = view.silent_ranks(live);
    if silent.len() == alike.len().max(1) { (silent, true) } else { (Vec::new(), false) }
}
