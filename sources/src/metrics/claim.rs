//! Tells files of metrics from tables of events, and from the other files in a folder.

use super::MetricsFile;
use super::containers::{Container, WALL_TIME};
use super::meaning::{Extent, Meaning};
use super::plan::Plan;
use super::row::{Column, Columns};
use super::source::{Refusal, Source};
use crate::format::{FileFormat, HEAD_BYTES, Head, Input};
use crate::log::LogFormat;
use crate::table::events::{TableFormat, is_event_column};

pub(super) fn is_metrics(mut file: MetricsFile, head: &Head<'_>) -> bool {
    let (path, is_named) = (head.input.path(), head.is_named());
    let is_table = matches!(file.container, Container::Table(_));
    if (is_table && !head.options.pattern.is_empty()) || (!is_named && file.container.is_redundant(path)) {
        return false;
    }
    if is_named && !is_table {
        return true;
    }
    // What is wrong with the head is for the survey to say.
    let _ = file.read(&Input::excerpt(path, &head.bytes, head.bytes.clone()), None, &mut |_, _| Ok(()));
    let plan = file.reader.try_plan();
    let columns = &file.reader.columns;
    if !is_table {
        // An event file can begin with a long graph.
        return plan.is_ok() || head.bytes.len() as u64 == HEAD_BYTES;
    }
    // The first line of a log with `,` or `|` between its values is no header.
    let has_value = |name: &str| name.split([' ', '=', ':']).any(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let with_numbers = columns.all.iter().filter(|column| has_value(&column.name)).count();
    if !columns.is_panel && 3 * with_numbers >= 2 * columns.all.len() {
        return false;
    }
    let is_training = columns.is_panel || columns.all.iter().any(|it| it.meaning.is_of_training() || is_known_time(it));
    if TableFormat.matches(head) {
        return tells_more(columns, &plan, is_training);
    }
    match plan {
        Ok(plan) => {
            is_training || (is_named && plan.counter.is_some()) || columns.all[plan.source.column()].name == WALL_TIME
        }
        // It is taken so that its survey can say what it lacks, unless its times are in the text of its rows.
        Err(refusal) => is_training && (is_named || matches!(refusal, Refusal::NoUnit(_))) && !LogFormat.matches(head),
    }
}

fn is_known_time(column: &Column) -> bool {
    column.is_known && matches!(column.meaning, Meaning::Time(_))
}

/// Whether a table of timings is better read as metrics: for its clock, its epochs or its runs.
fn tells_more(columns: &Columns, plan: &Result<Plan, Refusal>, is_training: bool) -> bool {
    let has = |is: &dyn Fn(&Column) -> bool| columns.all.iter().any(is);
    let clock = plan.as_ref().ok().map(|plan| plan.source).filter(|source| matches!(source, Source::Clock { .. }));
    let has_durations = columns.all.iter().enumerate().any(|(place, column)| {
        matches!(&column.meaning, Meaning::Time(time) if time.unit.is_some() && time.extent != Extent::Clock)
            && !column.is_known
            && clock.is_none_or(|clock| clock.column() != place)
    });
    let has_event_columns = has(&|column| is_event_column(&column.name));
    let has_clock = has(&|it| matches!(&it.meaning, Meaning::Time(time) if time.extent == Extent::Clock));
    match plan.as_ref().map(|plan| plan.source) {
        _ if columns.is_panel => true,
        _ if has_event_columns && (has_durations || !is_training || plan.is_err()) => false,
        Ok(Source::Clock { .. } | Source::Rate { .. }) => is_training || !has_durations,
        Ok(Source::Column { .. }) => {
            is_training
                && (!has_durations
                    || has_clock
                    || has(&is_known_time)
                    || has(&|column| column.meaning == Meaning::Epoch))
        }
        Err(_) => is_training && !has_durations,
    }
}
