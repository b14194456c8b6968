//! Reads the stored rows of an untrusted database, and as many as possible if it is damaged.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use lagline_core::{Error, Notice, NoticeKind, Result};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;

use crate::format::Input;

/// Longer texts are never loaded.
pub(super) const MAX_TEXT_BYTES: i64 = 1 << 20;
/// How many row numbers after damage are searched for the next readable row.
const MAX_SKIPPED_ROWS: i64 = 1 << 32;
/// The statements that define nothing that a plain `SELECT` would run, once views are switched off.
const HARMLESS: [&str; 5] =
    ["CREATE TABLE ", "CREATE INDEX ", "CREATE UNIQUE INDEX ", "CREATE VIEW ", "CREATE TRIGGER "];

/// A column to read. One that the table lacks is null.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Integer(&'static str),
    Text(&'static str),
}

pub(super) struct Row<'a>(&'a rusqlite::Row<'a>);

/// A text over [`MAX_TEXT_BYTES`].
pub(super) struct TooLong;

impl Row<'_> {
    pub(super) fn integer(&self, column: usize) -> Option<i64> {
        self.0.get_ref(column + 1).ok()?.as_i64().ok()
    }

    pub(super) fn text(&self, column: usize) -> Result<Option<&[u8]>, TooLong> {
        match self.0.get_ref(column + 1) {
            Ok(ValueRef::Text(text)) => Ok(Some(text)),
            Ok(ValueRef::Integer(_)) => Err(TooLong),
            _ => Ok(None),
        }
    }
}

pub(super) struct Database<'a> {
    connection: Connection,
    pub(super) path: &'a Path,
    tables: HashSet<String>,
    /// The tables that could not be read whole.
    damaged: RefCell<BTreeSet<&'static str>>,
    _copy: Option<NamedTempFile>,
}

impl<'a> Database<'a> {
    pub(super) fn open(input: &'a Input) -> Result<Self> {
        let path = input.path();
        let copy = super::copy::if_needed(input)?;
        let stored = std::path::absolute(copy.as_ref().map_or(path, NamedTempFile::path));
        let connection = connect(&stored.map_err(|error| Error::io(path, error))?)
            .map_err(|error| Error::input(path, format!("the database is cut or damaged: {error}")))?;
        let mut database = Self { connection, path, tables: HashSet::new(), damaged: RefCell::default(), _copy: copy };
        let mut tables = HashSet::new();
        database.scan_columns("sqlite_master", "name, substr(sql, 1, 20)", |row| {
            let text = |column| String::from_utf8_lossy(row.text(column).ok().flatten().unwrap_or_default());
            match HARMLESS.iter().position(|start| text(1).starts_with(start)) {
                Some(0) => drop(tables.insert(text(0).to_ascii_lowercase())),
                None if text(1).to_ascii_uppercase().starts_with("CR") => {
                    return Err(Error::input(path, "the database defines a virtual table, or its schema is damaged"));
                }
                _ => {}
            }
            Ok(())
        })?;
        database.tables = tables;
        Ok(database)
    }

    pub(super) fn has(&self, table: &str) -> bool {
        self.tables.contains(&table.to_ascii_lowercase())
    }

    /// The table's columns, in lower case. `None` if it is absent or unreadable, or computes one of them.
    pub(super) fn columns(&self, table: &'static str) -> Option<HashSet<String>> {
        let list = || -> rusqlite::Result<Option<HashSet<String>>> {
            let mut statement = self.connection.prepare(&format!("PRAGMA table_xinfo({table})"))?;
            let stored = |row: &rusqlite::Row<'_>| {
                let name = row.get::<_, String>("name")?.to_ascii_lowercase();
                Ok((row.get::<_, i64>("hidden")? == 0 && name != "rowid").then_some(name))
            };
            statement.query_map([], stored)?.collect()
        };
        let columns = self.has(table).then(list)?.ok().flatten().filter(|columns| !columns.is_empty());
        if columns.is_none() {
            self.damaged.borrow_mut().insert(table);
        }
        columns
    }

    /// Visits the rows of a table, if it is there.
    pub(super) fn scan(
        &self,
        table: &'static str,
        wanted: &[Column],
        visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(present) = self.columns(table) else { return Ok(()) };
        // Neither `typeof` nor `octet_length` loads the value.
        let select = |column: &Column| match *column {
            Column::Integer(name) | Column::Text(name) if !present.contains(&name.to_ascii_lowercase()) => {
                "NULL".into()
            }
            Column::Integer(name) => format!("iif(typeof([{name}]) = 'integer', [{name}], NULL)"),
            Column::Text(name) => format!("iif(octet_length([{name}]) > {MAX_TEXT_BYTES}, 0, CAST([{name}] AS TEXT))"),
        };
        self.scan_columns(table, &wanted.iter().map(select).collect::<Vec<String>>().join(", "), visit)
    }

    /// After damage, goes on at the next row that can be reached. Row numbers have to rise, so no page is read twice.
    fn scan_columns(
        &self,
        table: &'static str,
        columns: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let query = format!("SELECT rowid, {columns} FROM {table} NOT INDEXED WHERE rowid > ?1 ORDER BY rowid");
        let Ok(mut statement) = self.connection.prepare(&query) else {
            self.damaged.borrow_mut().insert(table);
            return Ok(());
        };
        let (mut last, mut skipped) = (-1_i64, 0);
        while skipped < MAX_SKIPPED_ROWS {
            if let Ok(mut rows) = statement.query([last.saturating_add(skipped)]) {
                while let Ok(row) = rows.next() {
                    let Some(row) = row else { return Ok(()) };
                    let Some(number) = row.get(0).ok().filter(|number| *number > last) else { break };
                    (last, skipped) = (number, 0);
                    visit(&Row(row))?;
                }
            }
            self.damaged.borrow_mut().insert(table);
            skipped += 1 + skipped / 64;
        }
        Ok(())
    }

    pub(super) fn is_damaged(&self) -> bool {
        !self.damaged.borrow().is_empty()
    }

    pub(super) fn notices(&self) -> Vec<Notice> {
        let notice = |table| {
            let reason = format!("rows of {table} that cannot be read, as the database is cut or damaged");
            Notice::new(NoticeKind::Dropped, reason).in_file(self.path)
        };
        self.damaged.borrow().iter().map(notice).collect()
    }
}

/// `immutable` takes no lock, and leaves any journal alone.
fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let escape = |byte: &u8| if *byte == b'/' { "/".into() } else { format!("%{byte:02x}") };
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(escape).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let root = if escaped.starts_with('/') { "//" } else { "" };
    let connection = Connection::open_with_flags(format!("file:{root}{escaped}?immutable=1"), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    // Despite its name, this is what lets SQLite read a file that is shorter than its header says.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    connection.execute_batch("PRAGMA cell_size_check = ON")?;
    Ok(connection)
}
