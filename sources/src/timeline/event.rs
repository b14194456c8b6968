//! From one record of an export to a row.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lagline_core::Result;
use lagline_core::events::{Clock, Event, EventBuilder, Kind};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::header::Header;

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    ph: Cow<'a, str>,
    #[serde(borrow, default)]
    cat: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    pid: u64,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    #[serde(borrow, default)]
    args: Args<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Args<'a> {
    full_name: Option<String>,
    step: Option<i64>,
    microbatch: Option<i64>,
    stage: Option<i64>,
    host: Option<String>,
    device: Option<i64>,
    stream: Option<i64>,
    #[serde(borrow)]
    clock: Cow<'a, str>,
    /// Only of a member, which is not drawn and so has no `ts`.
    start_us: Option<&'a RawValue>,
    launch_us: Option<&'a RawValue>,
    comm: Option<String>,
    seq: Option<i64>,
    peer: Option<i64>,
    bytes: Option<i64>,
    state: Option<String>,
    /// False where `ts` or `dur` only says where to draw it.
    has_start: Option<bool>,
    has_duration: Option<bool>,
    attrs: BTreeMap<String, String>,
}

/// Adds the event in `text`, unless it is only for the viewer, as findings and arrows are. `None` if it is damaged.
pub(super) fn add(text: &[u8], header: &Header, rows: &mut EventBuilder) -> Option<Result<()>> {
    let Record { ph, cat, name, pid, ts, dur, args } = serde_json::from_slice(text).ok()?;
    let moment = |micros| header.base_ns.checked_add(nanoseconds(micros)?);
    let if_present = |micros: Option<_>| micros.map_or(Some(None), |micros| moment(micros).map(Some));
    let (kind, start, duration) = match (&*ph, Kind::parse(&cat)) {
        ("X", Some(kind)) => (kind, Some(moment(ts?)?), Some(nanoseconds(dur?).filter(|ns| *ns >= 0)?)),
        ("M", _) if name == "lagline_member" => (Kind::Member, if_present(args.start_us)?, None),
        ("X", None) if !matches!(&*cat, "finding" | "inferred_step") => return None,
        _ => return Some(Ok(())),
    };
    let process = header.process(pid)?;
    let attrs = Vec::from_iter(args.attrs.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let mut event = Event::new(kind, args.full_name.as_deref().unwrap_or(&name));
    (event.world_size, event.rank) = (header.world_size, process.rank);
    event.host = args.host.as_deref().or(process.host.as_deref());
    (event.device, event.stream, event.stage) = (args.device, args.stream, args.stage);
    (event.step, event.microbatch, event.launch_ns) = (args.step, args.microbatch, if_present(args.launch_us)?);
    event.start_ns = start.filter(|_| args.has_start != Some(false));
    event.duration_ns = duration.filter(|_| args.has_duration != Some(false));
    (event.comm, event.seq, event.peer, event.bytes) = (args.comm.as_deref(), args.seq, args.peer, args.bytes);
    (event.state, event.clock, event.attrs) = (args.state.as_deref(), Clock::parse(&args.clock), &attrs);
    Some(rows.push(&event))
}

/// Exact for decimals as they are written. A tool that rewrote the file may have spelled them as floats.
fn nanoseconds(micros: &RawValue) -> Option<i64> {
    let (whole, fraction) = micros.get().split_once('.').unwrap_or((micros.get(), ""));
    let exact = (fraction.len() <= 3).then(|| format!("{whole}{fraction:0<3}").parse().ok()).flatten();
    exact.or_else(|| {
        let ns = (micros.get().parse::<f64>().ok()? * 1e3).round();
        (ns.abs() < 9e18).then_some(ns as i64)
    })
}
