//! From the bytes of a trace, piece by piece, to compact records.

mod args;
mod collect;
mod cursor;
mod document;
mod event;
mod number;
mod recovery;
mod text;

use std::sync::Mutex;

pub(super) use args::size_in_details;
pub(super) use document::Place;

use super::flaws::Flaws;
use super::header::Header;
use super::label::{Labels, Lane};
use super::summary::Summary;
use super::wanted::Wanted;

/// Some bytes of a trace.
pub(super) struct Piece<'a> {
    pub(super) bytes: &'a [u8],
    /// Where in the file they begin.
    pub(super) offset: u64,
    /// Whether the file ends with them.
    pub(super) is_last: bool,
}

/// What a [`Piece`] held.
#[derive(Default)]
pub(super) struct Part {
    /// Its [records](super::record).
    pub(super) words: Vec<i64>,
    /// Whether some of them only begin or end a span.
    pub(super) has_edges: bool,
    pub(super) summary: Summary,
    pub(super) header: Header,
    pub(super) lane_names: Vec<(Lane, String)>,
    pub(super) id_texts: foldhash::HashMap<i64, String>,
    pub(super) flaws: Flaws,
    /// Whether the file begins here, as an object and not as a bare array.
    pub(super) opens_object: bool,
    /// How many of its bytes were dealt with. The rest have to come again, with more after them.
    pub(super) used: usize,
    /// Where that left off.
    pub(super) place: Place,
}

/// Reads a piece that begins at `place`.
pub(super) fn parse(piece: &Piece<'_>, place: Place, wanted: &Wanted, labels: &Mutex<Labels>) -> Part {
    let mut collector = collect::Collector::new(wanted, labels, piece.offset);
    let mut walk = document::Walk {
        bytes: piece.bytes,
        is_last: piece.is_last,
        at: 0,
        place,
        barren_end: 0,
        collector: &mut collector,
    };
    walk.run();
    Part { used: walk.at, place: walk.place, ..collector.part }
}
