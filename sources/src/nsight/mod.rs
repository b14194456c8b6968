//! Nsight Systems: its SQLite exports, and what to do with the reports that they are made from.

#[cfg(feature = "sqlite")]
mod export;
#[cfg(not(feature = "sqlite"))]
mod export {
    use super::{Error, Input, Result, Survey, Task};

    pub(super) fn has_tables(_: &Input) -> bool {
        false
    }

    pub(super) fn survey(input: &Input, _: &Task) -> Result<Survey> {
        let cause = "is an Nsight Systems export; build lagline with the cargo feature `sqlite` to read it";
        Err(Error::input(input.path(), cause))
    }
}

use std::path::Path;

use lagline_core::{Error, Notice, NoticeKind, Result};

use crate::format::{FileFormat, Head, Input, Survey, Task};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";
/// How `.nsys-rep` and `.qdrep` files begin.
const REPORT_MAGIC: &[u8] = b"NVIDIA Tegra Profiler Report";
const REPORT_EXTENSIONS: [&str; 2] = ["nsys-rep", "qdrep"];
const TABLE_NAMES: [&str; 4] = ["StringIds", "CUPTI_ACTIVITY_KIND_", "NVTX_EVENTS", "TARGET_INFO_"];

pub(crate) struct NsightFormat;

impl FileFormat for NsightFormat {
    fn name(&self) -> &str {
        "an Nsight Systems export"
    }

    fn matches(&self, head: &Head<'_>) -> bool {
        let (input, head) = (head.input, &head.bytes[..]);
        if !head.starts_with(SQLITE_MAGIC) {
            // The layout of a report is not published, so its name counts too, unless it holds JSON.
            let is_named_so =
                input.path().extension().is_some_and(|own| REPORT_EXTENSIONS.iter().any(|name| own == *name));
            return head.starts_with(REPORT_MAGIC)
                || (is_named_so && !matches!(head.first(), None | Some(b'{' | b'[')));
        }
        // The list of tables may lie further in.
        TABLE_NAMES.iter().any(|name| memchr::memmem::find(head, name.as_bytes()).is_some())
            || export::has_tables(input)
    }

    fn survey(&self, input: &Input, task: &Task) -> Result<Survey> {
        if input.head()?.starts_with(SQLITE_MAGIC) {
            export::survey(input, task)
        } else {
            survey_report(input.path(), task)
        }
    }
}

fn survey_report(path: &Path, task: &Task) -> Result<Survey> {
    let export = path.with_extension("sqlite");
    let is_read = |named: &std::path::PathBuf| export.starts_with(named);
    if export != path && export.is_file() && task.options.paths.iter().any(is_read) {
        task.context.report(Notice::new(NoticeKind::Skipped, "a report whose export is read").in_file(path));
        return Ok(Survey::new(Vec::new(), |_, _, _| Ok(())));
    }
    let command = format!("nsys export --type sqlite -o {} {}", quoted(&export), quoted(path));
    Err(Error::input(
        path,
        format!("is an Nsight Systems report, which only nsys can read; export it with `{command}`"),
    ))
}

/// As one word of a shell command.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "/._-+".contains(character));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
