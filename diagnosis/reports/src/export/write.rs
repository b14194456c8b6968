//! Writes a timeline. `lagline-sources` reads it back, so a change here may need a new [`VERSION`].

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use lagline_core::events::{Clock, Kind};
use lagline_diagnosis::names::Name;
use lagline_jobs::short_name;

use super::Extent;
use super::json::{Object, Quoted, Records, array};
use super::kept::Event;
use super::links::{Member, arrows};
use super::observed::Identity;
use super::timeline::{Matches, Rank, Timeline};
use super::tracks::{Lane, Nester};

const VERSION: u32 = 1;
const FINDINGS_PID: usize = 1;
/// Perfetto shows a process's number after its name, and a small one would pass for the rank.
const FIRST_RANK_PID: usize = 1000;

impl Timeline {
    /// Writes it as Chrome trace JSON, through a buffer of its own.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let base = self.steps.values().map(|step| step.start).fold(self.extent.start, i64::min);
        let mut records = Records::begin(out, &self.header(base), base, FIRST_RANK_PID + self.ranks.len())?;
        self.write_findings(&mut records)?;
        let mut matches = vec![Vec::new(); self.last_arrivals.len()];
        for (pid, rank) in (FIRST_RANK_PID..).zip(&self.ranks) {
            records.process(pid, &self.title(rank))?;
            for member in &rank.kept.members {
                let mut args = self.args(&records, rank, member);
                args.put("full_name", self.quoted(Some(self.dictionary.label(member).name)));
                args.put("start_us", member.start.get().map(|start| records.time(rank.aligned(start))));
                records.metadata(pid, "lagline_member", &args)?;
            }
            let events = self.events_of(rank).map_err(io::Error::other)?;
            if !events.iter().any(|event| self.dictionary.label(event).kind == Kind::Step) {
                self.write_unmarked_steps(&mut records, pid, rank)?;
            }
            self.write_events(&mut records, pid, rank, &events, &mut matches)?;
        }
        matches.iter().flat_map(|members| arrows(members)).try_for_each(|ends| records.arrow(ends))?;
        records.end()
    }

    /// Epoch times are strings, since many tools read every number as a float.
    fn header(&self, base: i64) -> Object {
        let steps = &self.steps;
        let process = |(pid, rank): (usize, &Rank)| {
            let mut process = Object::default();
            process.put("pid", Some(pid)).put("rank", rank.number);
            process.put("host", rank.number.and(self.host(rank)).map(Quoted));
            process.put("clock_offset_ns", rank.observed.offset);
            process
        };
        let mut header = Object::default();
        header
            .put("version", Some(VERSION))
            .put("job", Some(Quoted(&self.job.name)))
            .put("world_size", self.world_size);
        header
            .put("base_ns", Some(Quoted(&base.to_string())))
            .put("end_ns", Some(Quoted(&self.extent.end.to_string())));
        header
            .put("steps", steps.keys().next().zip(steps.keys().next_back()).map(|(first, last)| array([first, last])));
        header.put("ranks", Some(array((FIRST_RANK_PID..).zip(&self.ranks).map(process))));
        header
    }

    fn host<'a>(&'a self, rank: &'a Rank) -> Option<&'a str> {
        rank.observed.host.as_deref().or(rank.kept.host.map(|host| &**self.dictionary.names.text(host)))
    }

    fn quoted(&self, name: Option<Name>) -> Option<Quoted<'_>> {
        name.map(|name| Quoted(self.dictionary.names.text(name)))
    }

    fn title(&self, rank: &Rank) -> String {
        let mut title = rank.number.map_or("no rank".into(), |number| format!("rank {number}"));
        let device = rank.observed.device.map(|device| format!("GPU {device}"));
        let place = Vec::from_iter(self.host(rank).into_iter().chain(device.as_deref()));
        if !place.is_empty() {
            title += &format!(" ({})", place.join(", "));
        }
        let own = self.findings.iter().filter(|finding| rank.number.is_some_and(|rank| finding.ranks.contains(&rank)));
        let causes = Vec::from_iter(BTreeSet::from_iter(own.map(|finding| finding.cause.as_str())));
        if !causes.is_empty() {
            title += &format!(" - culprit: {}", causes.join(", "));
        }
        title
    }

    fn write_findings(&self, records: &mut Records<impl Write>) -> io::Result<()> {
        let marks = self.findings.iter().map(|finding| (finding, self.extents_of(finding)));
        for (place, (finding, mut extents)) in marks.filter(|(_, extents)| !extents.is_empty()).enumerate() {
            if place == 0 {
                records.process(FINDINGS_PID, "findings")?;
            }
            let texts = |texts: &[String]| Some(array(texts.iter().map(|text| Quoted(text))));
            let mut args = Object::default();
            args.put("cause", Some(Quoted(finding.cause.as_str()))).put("culprits", Some(array(&finding.ranks)));
            args.put("hosts", texts(&finding.hosts)).put("cost", Some(finding.cost).filter(|cost| cost.is_finite()));
            args.put("first_step", finding.first_step).put("last_step", finding.last_step);
            args.put("evidence", texts(&finding.evidence)).put("ruled_out", texts(&finding.ruled_out));
            args.put("advice", Some(Quoted(&finding.advice))).put("sql", Some(Quoted(&finding.sql)));
            let (title, mut nester, mut tracks) = (finding.cause.as_str(), Nester::default(), Vec::new());
            extents.sort_by_key(|extent| (extent.start, Reverse(extent.end)));
            for extent in extents {
                let track = nester.place(extent, false);
                if track == tracks.len() {
                    tracks.push(records.track(FINDINGS_PID, title, track)?);
                }
                records.slice(tracks[track], "finding", &finding.summary, extent, &args)?;
            }
        }
        Ok(())
    }

    /// Where no event marks a rank's steps, those that the diagnosis found show what `--steps` and findings refer to.
    fn write_unmarked_steps(&self, records: &mut Records<impl Write>, pid: usize, rank: &Rank) -> io::Result<()> {
        let mut steps = Vec::from_iter(rank.judged_steps());
        steps.sort_by_key(|(_, extent)| (extent.start, Reverse(extent.end)));
        let (mut nester, mut tracks) = (Nester::default(), Vec::new());
        for (number, extent) in steps {
            let track = nester.place(extent, true);
            if track == tracks.len() {
                tracks.push(records.track(pid, "steps, inferred", track)?);
            }
            let name = format!("step {number}");
            records.slice(
                tracks[track],
                "inferred_step",
                &name,
                extent,
                Object::default().put("step", Some(number)),
            )?;
        }
        Ok(())
    }

    fn write_events(
        &self,
        records: &mut Records<impl Write>,
        pid: usize,
        rank: &Rank,
        events: &[Event],
        matches: &mut [Vec<Member>],
    ) -> io::Result<()> {
        let own_matches = self.matches_of(rank).map_err(io::Error::other)?;
        let (dictionary, mut titles) = (&self.dictionary, foldhash::HashMap::<Name, Cow<'_, str>>::default());
        let mut slices = Vec::from_iter(events.iter().map(|event| (self.drawn(rank, event), event)));
        let lane_of = |event| Lane::of(dictionary.label(event));
        slices.sort_by_key(|(extent, event)| (lane_of(*event), extent.start, Reverse(extent.end)));
        for lane in slices.chunk_by(|a, b| lane_of(a.1) == lane_of(b.1)) {
            let (mut nester, mut tracks) = (Nester::default(), Vec::new());
            let places = Vec::from_iter(lane.iter().map(|&(extent, event)| {
                let (label, matched) = (dictionary.label(event), self.match_of(event, &own_matches));
                // An arrow binds to the innermost slice, so nothing may lie in a slice that has one.
                let may_hold = matched.is_none() && (!label.is_exchange() || label.state.is_some());
                (nester.place(extent, may_hold), matched)
            }));
            for (&(extent, event), (track, matched)) in lane.iter().zip(places) {
                if track == tracks.len() {
                    tracks.push(records.track(pid, lane_of(event), track)?);
                }
                let label = dictionary.label(event);
                let name = &**dictionary.names.text(label.name);
                let title: Cow<'_, str> = match (label.kind, event.step.get()) {
                    (Kind::Step, Some(step)) => format!("step {step}").into(),
                    (Kind::Step | Kind::Phase | Kind::Host, _) => name.into(),
                    _ => Cow::Borrowed(titles.entry(label.name).or_insert_with(|| short_name(name))),
                };
                let mut args = self.args(records, rank, event);
                args.put("full_name", (title != name).then_some(Quoted(name)));
                args.put("has_start", event.start.get().is_none().then_some(false));
                args.put("has_duration", event.duration.get().is_none().then_some(false));
                if let Some(matched) = matched {
                    args.put("match", Some(matched)).put("came_last", self.last_arrivals[matched]);
                    matches[matched].push(Member { track: tracks[track], extent });
                }
                records.slice(tracks[track], label.kind.as_str(), &title, extent, &args)?;
            }
        }
        Ok(())
    }

    /// What never finished runs to the end.
    fn drawn(&self, rank: &Rank, event: &Event) -> Extent {
        let is_open = event.duration.get().is_none() && self.dictionary.label(event).state.is_some();
        let extent = rank.extent(event);
        if is_open { Extent { end: self.extent.end, ..extent } } else { extent }
    }

    fn match_of(&self, event: &Event, matches: &Matches) -> Option<usize> {
        // Where no collectives are recorded, the diagnosis matches the phases that stand for them.
        let label =
            Some(self.dictionary.label(event)).filter(|label| label.is_exchange() || label.kind == Kind::Phase)?;
        let (start, duration) = (event.start.get()?, event.duration.get()?);
        let (seq, peer) = if label.is_exchange() { (event.seq.get(), label.peer) } else { (None, None) };
        matches.get(&Identity { start, duration, name: label.name, seq, peer }).copied()
    }

    /// The event's columns that the record itself has no place for.
    fn args(&self, records: &Records<impl Write>, rank: &Rank, event: &Event) -> Object {
        let (label, mut args) = (self.dictionary.label(event), Object::default());
        args.put("step", event.step.get()).put("microbatch", label.microbatch).put("stage", label.stage);
        args.put("host", self.quoted(label.host)).put("device", label.device).put("stream", label.stream);
        args.put("clock", label.clock.map(Clock::as_str).map(Quoted));
        args.put("launch_us", event.launch.get().map(|launch| records.time(rank.aligned(launch))));
        args.put("comm", self.quoted(label.comm)).put("seq", event.seq.get()).put("peer", label.peer);
        args.put("bytes", event.bytes.get()).put("state", self.quoted(label.state));
        args.put("attrs", self.dictionary.attrs(event));
        args
    }
}
