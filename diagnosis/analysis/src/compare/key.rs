//! What makes two events calls of the same thing.

use std::borrow::Cow;

use lagline_core::events::{Clock, Kind};

use super::Group;
use crate::table::Text;
use crate::vocabulary::{Role, Vocabulary};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub(super) kind: Kind,
    pub(super) clock: Clock,
    pub(super) name: Text,
}

/// The rows that can be ranked against each other. The device's come first.
pub(super) type Section = (Group, std::cmp::Reverse<Clock>);

impl Key {
    pub(super) fn new(kind: Kind, clock: Option<Clock>, name: &str) -> Self {
        let is_device_work = matches!(kind, Kind::Kernel | Kind::Memory | Kind::Collective | Kind::P2p);
        let clock = clock.unwrap_or(if is_device_work { Clock::Device } else { Clock::Host });
        Self { kind, clock, name: lasting(kind, name).into() }
    }

    pub(super) fn group(&self) -> Group {
        match self.kind {
            Kind::Kernel | Kind::Memory => Group::Work,
            Kind::Collective | Kind::P2p => Group::Communication,
            Kind::Host => Group::Host,
            _ => Group::Phase,
        }
    }

    pub(super) fn section(&self) -> Section {
        (self.group(), std::cmp::Reverse(self.clock))
    }

    /// Whether its time may be spent waiting for a device or for other ranks.
    pub(super) fn waits(&self) -> bool {
        match self.group() {
            Group::Work => false,
            Group::Communication => true,
            Group::Phase | Group::Host => Vocabulary::default().meaning(&self.name).waits,
        }
    }
}

/// `name` without what differs from run to run: a step's number, or the address of a Python object.
fn lasting(kind: Kind, name: &str) -> Cow<'_, str> {
    if let Some((stem, number)) = name.rsplit_once('#')
        && number.parse::<i64>().is_ok()
        && (kind == Kind::Step || Vocabulary::default().meaning(stem).is(Role::StepMarker))
    {
        return stem.into();
    }
    match name.split_once(" at 0x") {
        Some((stem, rest)) => format!("{stem}{}", rest.trim_start_matches(|c: char| c.is_ascii_hexdigit())).into(),
        None => name.into(),
    }
}
