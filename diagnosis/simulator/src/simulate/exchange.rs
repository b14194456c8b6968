//! Collectives and sends. A transfer begins once its last member has arrived.

use super::Parallelism;
use super::engine::Engine;
use super::layout::Group;
use super::model::{self, Transfer};
use super::program::{Channel, Instruction, Needed};
use super::span::{Arrival, Comm, Exchange, Span, Stream, What};

/// Bytes a nanosecond between machines, and how many times faster a group within one machine is.
const GPU_BANDWIDTH: f64 = 25.0;
const GLOO_BANDWIDTH: f64 = 1.0;
const LOCAL_SPEEDUP: f64 = 3.0;
const GPU_LATENCY_NS: f64 = 15_000.0;
const GLOO_LATENCY_NS: f64 = 150_000.0;
const SCALAR_BYTES: f64 = 4.0;

impl Engine {
    pub(super) fn collectives(
        &mut self,
        at: Instruction,
        of: Parallelism,
        transfer: &'static Transfer,
        needed: Needed,
    ) {
        for rank in self.layout.stage(at.stage) {
            let group = self.layout.group(of, rank);
            if group.first == rank {
                let arrive = |rank| self.arrive(rank, Stream::Group(of), transfer, at.microbatch);
                let arrivals: Vec<Arrival> = group.members().map(arrive).collect();
                self.meet(Comm::Group(of), group, &arrivals);
                arrivals.iter().for_each(|arrival| self.use_result(arrival, needed));
            }
        }
    }

    pub(super) fn barrier(&mut self) {
        let world = self.layout.world();
        if world.size > 1 {
            let arrive = |rank| self.arrive(rank, Stream::World, &model::SCALAR, None);
            let arrivals: Vec<Arrival> = world.members().map(arrive).collect();
            self.meet(Comm::World, world, &arrivals);
            arrivals.iter().for_each(|arrival| self.use_result(arrival, Needed::Now));
        }
    }

    pub(super) fn send(&mut self, channel: Channel, microbatch: Option<usize>) {
        let (senders, stream) = (self.layout.stage(channel.from), Stream::Send { is_backward: channel.is_backward });
        let sends = senders.map(|rank| self.arrive(rank, stream, &model::SEND, microbatch)).collect();
        self.posted[channel.index()].push_back(sends);
    }

    pub(super) fn receive(&mut self, channel: Channel, microbatch: Option<usize>) {
        let stream = Stream::Receive { is_backward: channel.is_backward };
        for send in self.posted[channel.index()].pop_front().expect("the program has each send before its receive") {
            let rank = self.layout.counterpart(send.rank, channel.to);
            let receive = self.arrive(rank, stream, &model::RECEIVE, microbatch);
            self.meet(Comm::Channel(channel), Group::pair(send.rank, rank), &[send, receive]);
            self.use_result(&receive, Needed::Now);
        }
    }

    fn arrive(
        &mut self,
        rank: usize,
        stream: Stream,
        transfer: &'static Transfer,
        microbatch: Option<usize>,
    ) -> Arrival {
        let (launch, ready) = self.launch(rank, transfer.operator);
        Arrival { rank, stream, transfer, microbatch, launch, ready }
    }

    fn use_result(&mut self, arrival: &Arrival, needed: Needed) {
        let end = *self.ranks[arrival.rank].free_at(arrival.stream);
        match needed {
            Needed::Now => self.hold(arrival.rank, end),
            Needed::AtNextLayer => self.ranks[arrival.rank].prefetched_at = end,
            Needed::AtOptimizer => {}
        }
    }

    fn meet(&mut self, comm: Comm, group: Group, arrivals: &[Arrival]) {
        let (bytes, time) = self.payload_and_time(comm, group, arrivals[0].transfer);
        let start = |arrival: &Arrival| arrival.ready.max(*self.ranks[arrival.rank].free_at(arrival.stream));
        let done = arrivals.iter().map(start).fold(0.0, f64::max) + time;
        for &Arrival { rank, stream, transfer, microbatch, launch, ready } in arrivals {
            let state = &mut self.ranks[rank];
            let start = ready.max(*state.free_at(stream));
            let end = done + self.noise.between(0.0, self.job.end_jitter_ns());
            *state.free_at(stream) = end;
            state.issued[stream.index()] += 1;
            let peer = matches!(comm, Comm::Channel(_)).then(|| group.first + group.last() - rank);
            let what = What::Exchange(Exchange { transfer, comm, seq: state.issued[stream.index()], peer, bytes });
            self.spans.push(Span { rank, stream, microbatch, launch: Some(launch), start, end, what });
        }
    }

    fn payload_and_time(&mut self, comm: Comm, group: Group, transfer: &Transfer) -> (f64, f64) {
        let (bandwidth, latency) =
            if self.job.is_on_gpu() { (GPU_BANDWIDTH, GPU_LATENCY_NS) } else { (GLOO_BANDWIDTH, GLOO_LATENCY_NS) };
        let bytes = (transfer.share * self.job.traffic * self.job.layer_ns() * bandwidth).max(SCALAR_BYTES);
        let is_local = self.layout.host_of(group.first) == self.layout.host_of(group.last());
        let bandwidth = bandwidth * if is_local { LOCAL_SPEEDUP } else { 1.0 };
        let time = latency + bytes / bandwidth * self.effects.transfer_factor(comm, group);
        (bytes, time * self.noise.wobble(2.0 * self.job.call_noise()))
    }
}
