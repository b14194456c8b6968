//! The arrows between the members of a match.

use super::Extent;
use super::json::Track;

/// An arrow binds to the slice that is open at its time, so it keeps clear of the edges, which a viewer may round.
const MARGIN_NS: i64 = 100;

/// One rank's slice of a match.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) track: Track,
    pub(super) extent: Extent,
}

impl Member {
    fn length(&self) -> i64 {
        self.extent.end - self.extent.start
    }

    fn inside(&self) -> Extent {
        let margin = MARGIN_NS.min(self.length() / 2);
        Extent { start: self.extent.start + margin, end: self.extent.end - margin }
    }
}

/// The two ends of an arrow from the member that came last to each of the others.
pub(super) fn arrows(members: &[Member]) -> impl Iterator<Item = [(Track, i64); 2]> {
    let last = (0..members.len()).min_by_key(|place| members[*place].length()).unwrap_or(0);
    members.iter().enumerate().filter(move |(place, _)| *place != last).map(move |(_, other)| {
        let (from, inside) = ((members[last].track, members[last].inside().start), other.inside());
        // An arrow cannot point back in time, as it would to a send that was over before its receive began.
        match from.1 <= inside.end {
            true => [from, (other.track, from.1.max(inside.start))],
            false => [(other.track, inside.start), from],
        }
    })
}
