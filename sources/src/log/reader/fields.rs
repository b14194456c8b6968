//! The values of a match's groups.

use super::{CUT_OFF, LogReader};
use crate::log::matcher::Match;
use crate::log::values::{self, DURATION_GROUPS, Reason, rounded, time_unit};
use crate::number::{DecimalMark, proven_mark};

impl LogReader {
    /// A count, whose digits may be grouped with commas.
    pub(super) fn integer(&self, found: &Match<'_>, group: &str) -> Result<Option<i64>, Reason> {
        let Some(text) = found.text(group) else { return Ok(None) };
        let is_grouped = text.contains(',') && text.split(',').skip(1).all(|digits| digits.len() == 3);
        let number = if is_grouped { text.replace(',', "").parse() } else { text.parse::<i64>() };
        number.ok().filter(|number| *number >= 0).map(Some).ok_or("a step, rank or count that is not a whole number")
    }

    /// `mark` is the decimal mark to assume. Without one, the log's other numbers decide.
    pub(super) fn number(
        &mut self,
        found: &Match<'_>,
        group: &str,
        mark: Option<DecimalMark>,
    ) -> Result<Option<f64>, Reason> {
        let (Some(text), Some(place)) = (found.text(group), found.groups.name(group)) else { return Ok(None) };
        // A number at the very end of the file is whole if it has as many decimals as the one before.
        let decimals = text.rsplit_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
        let before = std::mem::replace(&mut self.decimals, decimals);
        if self.is_open && decimals < before && matches!(&found.line[place.end()..], "" | "." | ",") {
            return Err(CUT_OFF);
        }
        if mark.is_none() && self.learned.decimal_mark.is_none() {
            self.learned.decimal_mark = proven_mark(text);
            self.is_stale |= self.learned.decimal_mark.is_some() && self.notes.first_loss.is_some();
        }
        values::number(text, mark.or(self.learned.decimal_mark)).map(Some)
    }

    /// In nanoseconds, from whichever group holds it.
    pub(super) fn duration(&mut self, found: &Match<'_>, mark: Option<DecimalMark>) -> Result<Option<i64>, Reason> {
        let Some((group, unit)) = DURATION_GROUPS.into_iter().find(|(group, _)| found.has(group)) else {
            return Ok(None);
        };
        let scale = unit.or(found.text("unit")).map_or(self.patterns.unit, time_unit);
        let scale = scale.ok_or("a time whose unit is not ns, us, ms, s or min")?;
        self.number(found, group, mark)?.map(|number| rounded(number * scale)).transpose()
    }
}
