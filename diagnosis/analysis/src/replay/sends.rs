//! When a send that waited its turn was asked for. Only its start is recorded, and that is when the one before it ended.
//!
//! A stream's sends come at even intervals of work, so it is taken to keep the interval that it last had.

use super::dependencies::Task;

/// The sends and receives of one rank in one step. Places in the step are measured in work done.
#[derive(Default)]
pub(super) struct Sends {
    pieces: Vec<Worked>,
    work_done: f64,
    /// Where the pass under way began, and the one before it: at the latest sends or receives that started at once.
    pass_starts: [f64; 2],
    streams: foldhash::HashMap<i32, Stream>,
}

struct Worked {
    from: f64,
    until: f64,
    start: Task,
    end: Task,
}

struct Stream {
    asked_at: f64,
    interval: f64,
}

impl Sends {
    pub(super) fn add_work(&mut self, busy: f64, start: Task, end: Task) {
        let from = self.work_done;
        self.work_done += busy;
        self.pieces.push(Worked { from, until: self.work_done, start, end });
    }

    /// Notes a send that starts now. If it was asked for earlier, that was so many nanoseconds after the task returned.
    ///
    /// Where it starts as another one ends, `worked_beside` says whether the rank worked while that was under way.
    pub(super) fn add(&mut self, tolerance: f64, stream: i32, worked_beside: Option<bool>) -> Option<(Task, f64)> {
        let now = self.work_done;
        let has_waited = |stream: &&mut Stream| worked_beside.is_some_and(|worked| worked || stream.asked_at < now);
        let Some(Stream { asked_at, interval }) = self.streams.get_mut(&stream).filter(has_waited) else {
            if now > self.pass_starts[1] {
                self.pass_starts = [self.pass_starts[1], now];
            }
            let before = self.streams.get(&stream).map_or(self.pass_starts[0], |stream| stream.asked_at);
            self.streams.insert(stream, Stream { asked_at: now, interval: now - before });
            return None;
        };
        let (place, leeway) = (*asked_at + *interval, tolerance * *interval);
        *asked_at = now;
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.until < place - leeway)..];
        let near = later.iter().take_while(|piece| piece.until <= place + leeway);
        if let Some(piece) = near.min_by(|a, b| (a.until - place).abs().total_cmp(&(b.until - place).abs())) {
            *asked_at = piece.until;
            return Some((piece.end, 0.0));
        }
        let piece = later.first()?;
        *asked_at = place;
        Some((piece.start, place - piece.from))
    }
}
