//! A dump as events. `docs/hangs.md` describes the rows.

use foldhash::HashMap;
use lagline_core::Result;
use lagline_core::events::{Clock, Event, Kind};

use super::dump::Dump;
use super::group::Group;
use crate::format::{Emitter, Task};

pub(super) fn emit(dump: &Dump<'_>, rank: i64, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let world_size = dump.world_size();
    let mut push = |mut event: Event<'_>| {
        (event.rank, event.world_size) = (Some(rank), world_size);
        out.push(&event)
    };

    let states = [
        (dump.is_empty, "empty"),
        (dump.is_incomplete, "incomplete"),
        (dump.is_running, "running"),
        (dump.has_unretired, "unretired"),
    ];
    let state = states.into_iter().find_map(|(holds, state)| holds.then_some(state));
    let last: HashMap<&str, i64> = dump.entries.iter().map(|entry| (entry.comm, entry.collectives)).collect();
    for (comm, group) in &dump.groups {
        let name = group_name(group);
        let mut event = Event::new(Kind::Member, &name);
        let counted = group.counters.map(|counters| counters.enqueued.max(0));
        // Entries count collectives alone. But they may be lost, or have been left out when they finished.
        let is_busy = || group.counters.is_none_or(|counters| counters.enqueued != counters.completed);
        let listed = last.get(comm).copied().filter(|_| !dump.has_gaps && (dump.keeps_finished || is_busy()));
        (event.comm, event.seq, event.state) = (Some(*comm), listed.or(counted), state);
        push(event)?;
    }
    if dump.groups.is_empty() {
        let mut event = Event::new(Kind::Member, "no group");
        event.state = state;
        push(event)?;
    }

    for entry in &dump.entries {
        let mut texts = Vec::new();
        if task.scan.reads("attrs") {
            texts.extend(entry.dtype.map(|dtype| ("dtype", dtype.to_string())));
            texts.extend(entry.timeout_ms.map(|ms| ("timeout_ms", ms.to_string())));
            texts.extend(entry.frame.map(|(file, line, function)| ("frame", format!("{file}({line}): {function}"))));
        }
        let attrs: Vec<(&str, &str)> = texts.iter().map(|(key, text)| (*key, text.as_str())).collect();
        let ranks = dump.groups.get(entry.comm).map_or(&[][..], |group| &group.ranks);
        let is_world = entry.comm == "0";
        let mut event = Event::new(if entry.is_p2p { Kind::P2p } else { Kind::Collective }, entry.name);
        (event.comm, event.seq, event.bytes) = (Some(entry.comm), Some(entry.seq()), entry.bytes);
        event.peer = entry.peer_position().and_then(|at| ranks.get(at).copied().or(is_world.then_some(at as i64)));
        (event.state, event.launch_ns, event.attrs) = (entry.state, entry.created_ns, &attrs);
        // A start is only noticed when the watchdog next looks, which is too coarse to put beside a duration.
        event.start_ns = entry.seen_started_ns.filter(|_| entry.state.is_some());
        event.duration_ns = entry.duration_ns.filter(|_| entry.state.is_none());
        event.clock = Some(if entry.name.starts_with("gloo") { Clock::Host } else { Clock::Device });
        push(event)?;
    }
    Ok(())
}

/// The description and the ranks, as in `TENSOR [8-11]` or `PIPELINE [0-24/8]`: a rank with no dump is known by this.
fn group_name(group: &Group<'_>) -> String {
    let description = group.description.filter(|text| !text.is_empty()).unwrap_or("undefined");
    let mut ranks = group.ranks.clone();
    ranks.sort_unstable();
    ranks.dedup();
    let (mut parts, mut rest) = (Vec::new(), &ranks[..]);
    while let [first, others @ ..] = rest {
        let stride = others.first().map_or(1, |second| second - first);
        let steps = rest.windows(2).take_while(|pair| pair[1] - pair[0] == stride).count();
        let steps = if steps < 2 { 0 } else { steps };
        parts.push(match (steps, stride) {
            (0, _) => first.to_string(),
            (_, 1) => format!("{first}-{}", rest[steps]),
            _ => format!("{first}-{}/{stride}", rest[steps]),
        });
        rest = &rest[steps + 1..];
    }
    if parts.is_empty() { description.into() } else { format!("{description} [{}]", parts.join(" ")) }
}
