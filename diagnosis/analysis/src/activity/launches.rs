//! How long the host needs to launch a step. No what-if on another rank can make the step shorter than that.

use itertools::Itertools;
use lagline_core::events::Kind;

use super::span::{NONE, RankEvents, Span};
use crate::thresholds::model::Reduction;

/// The time between launches in which the host cannot have waited for an exchange, in runs of one step.
pub(super) fn host_times(events: &RankEvents, limits: &Reduction) -> Vec<(i64, i64)> {
    let is_launched = |span: &&Span| span.launch != NONE && !span.is_on_host() && span.kind != Kind::Phase;
    let launches = events.contents().filter(is_launched).map(|span| (span.launch, span.step)).sorted();
    let exchanges = || events.exchanges.iter().map(|exchange| &exchange.span);
    let starts = Vec::from_iter(exchanges().map(|span| span.start));
    let ends = Vec::from_iter(exchanges().map(Span::end).sorted());

    let (mut started, mut ended, mut times) = (0, 0, Vec::<(i64, i64)>::new());
    for ((before, _), (launch, step)) in launches.tuple_windows() {
        started += starts[started..].iter().take_while(|start| **start < launch).count();
        let ended_now = ends[ended..].iter().take_while(|end| **end <= launch).count();
        ended += ended_now;
        let own = match launch - before {
            gap if gap <= limits.min_launch_wait_ns => gap,
            _ if ended_now > 0 => launch - ends[ended - 1],
            gap if gap <= limits.max_dispatch_ns || started == ended => gap,
            _ => 0,
        };
        match times.last_mut().filter(|(last, _)| *last == step) {
            Some((_, ns)) => *ns += own,
            None => times.push((step, own)),
        }
    }
    times
}
