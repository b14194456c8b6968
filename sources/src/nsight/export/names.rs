//! The names of one export, each kept once.

use std::rc::Rc;

use foldhash::HashMap;
use lagline_core::{Error, Notice, NoticeKind, Result};

use super::database::{Column, Database, MAX_TEXT_BYTES, Row};
use super::record::Activity;
use crate::format::Task;

const MAX_NAMES: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 256 << 20;
/// Many ids can come to one name, as what tells two calls apart is taken off.
const MAX_STRING_IDS: usize = 10_000_000;
/// What PyTorch appends to the name of an operator's range.
const OPERATOR_SUFFIXES: [&str; 5] = [", seq = ", ", stashed seq = ", ", op_id = ", ", sizes = ", ", input_op_ids = "];
const UNNAMED: &str = "unnamed";

pub(super) struct Names {
    pub(super) texts: Vec<String>,
    /// From the number in a record to a place in `texts`.
    places: Vec<u32>,
}

impl Names {
    pub(super) fn place(&self, number: u32) -> usize {
        self.places[number as usize] as usize
    }

    pub(super) fn get(&self, number: u32) -> &str {
        &self.texts[self.place(number)]
    }
}

/// Hands out numbers for names. `StringIds` also holds the job's output, so only the ids in use are looked up.
pub(super) struct Namer<'a> {
    database: &'a Database<'a>,
    texts: Vec<Rc<str>>,
    bytes: usize,
    places: Vec<u32>,
    by_text: HashMap<Rc<str>, u32>,
    by_id: HashMap<i64, (u32, Activity)>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(database: &'a Database<'a>) -> Self {
        let (by_text, by_id) = Default::default();
        Self { database, texts: vec![UNNAMED.into()], bytes: 0, places: vec![0], by_text, by_id }
    }

    pub(super) fn text(&mut self, text: &str) -> Result<u32> {
        if let Some(number) = self.by_text.get(text) {
            return Ok(*number);
        }
        self.bytes += text.len();
        if self.texts.len() > MAX_NAMES || self.bytes > MAX_NAME_BYTES {
            return Err(self.refusal(format!("{MAX_NAMES} distinct names, or {} MiB of them", MAX_NAME_BYTES >> 20)));
        }
        let (text, number) = (Rc::<str>::from(text), self.places.len() as u32);
        self.places.push(self.texts.len() as u32);
        self.texts.push(text.clone());
        self.by_text.insert(text, number);
        Ok(number)
    }

    /// The name in a text column, if it has one.
    pub(super) fn column(&mut self, row: &Row<'_>, column: usize, activity: Activity) -> Result<Option<u32>> {
        let text = row.text(column).map_err(|_| self.refusal(format!("{} MiB for one name", MAX_TEXT_BYTES >> 20)))?;
        text.map(|text| self.text(tidy(&String::from_utf8_lossy(text), activity))).transpose()
    }

    pub(super) fn id(&mut self, id: Option<i64>, activity: Activity) -> Result<u32> {
        let Some(id) = id else { return Ok(0) };
        if self.by_id.len() > MAX_STRING_IDS {
            return Err(self.refusal(format!("{MAX_STRING_IDS} strings in use")));
        }
        let entry = self.by_id.entry(id).or_insert_with(|| {
            self.places.push(0);
            (self.places.len() as u32 - 1, activity)
        });
        Ok(entry.0)
    }

    pub(super) fn finish(mut self, task: &Task) -> Result<Names> {
        let database = self.database;
        database.scan("StringIds", &[Column::Integer("id"), Column::Text("value")], |row| {
            if let Some((number, activity)) = row.integer(0).and_then(|id| self.by_id.remove(&id)) {
                let named = self.column(row, 1, activity)?.unwrap_or(0);
                self.places[number as usize] = self.places[named as usize];
            }
            Ok(())
        })?;
        let notice = Notice::new(NoticeKind::Repaired, format!("a name that is lost; its events are `{UNNAMED}`"));
        task.context.report(notice.in_file(database.path).times(self.by_id.len() as u64));
        self.by_text.clear();
        Ok(Names { texts: self.texts.into_iter().map(|text| text.to_string()).collect(), places: self.places })
    }

    fn refusal(&self, limit: String) -> Error {
        Error::input(self.database.path, format!("is over the limit of {limit}"))
    }
}

/// Without what differs from call to call, or between versions of CUDA: the `_v7000` of `cudaLaunchKernel_v7000`.
fn tidy(name: &str, activity: Activity) -> &str {
    match activity {
        Activity::Range => {
            let is_suffix = |at: &usize| OPERATOR_SUFFIXES.iter().any(|suffix| name[*at..].starts_with(suffix));
            &name[..name.match_indices(',').map(|(at, _)| at).find(is_suffix).unwrap_or(name.len())]
        }
        Activity::Call => {
            let is_version = |digits: &str| digits.len() > 3 && digits.bytes().all(|byte| byte.is_ascii_digit());
            name.rsplit_once("_v").filter(|(_, digits)| is_version(digits)).map_or(name, |(name, _)| name)
        }
        _ => name,
    }
}
