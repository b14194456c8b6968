//! From an address in object storage to its objects and stores, in the order of a folder's files.

use std::io::ErrorKind;
use std::path::Path;

use lagline_core::{Error, NoticeKind, Result};
use lagline_store as store;
use lagline_store::cloud::{Listing, Object, Place, Stat};

use super::{InputFile, Search, as_glob};
use crate::format::{Input, Threads};

/// Looking at an object's head is nearly all waiting.
const HEADS_AT_ONCE: usize = 16;

/// An object, or a prefix if it has no [`Stat`].
type Member = (Place, Option<Stat>);

impl Search<'_> {
    pub(super) fn add_address(&mut self, path: &Path) -> Result<()> {
        let place = Place::parse(path)?;
        let is_prefix = place.key.is_empty() || path.to_string_lossy().ends_with('/');
        let stat = match (!is_prefix).then(|| place.bucket.stat(&place.key)).transpose() {
            // With access to only this prefix, a missing object is reported as permission denied.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => None,
            stat => stat.map_err(|error| Error::io(path, error))?,
        };
        // An empty object may only mark a folder.
        let listing = if stat.as_ref().is_some_and(|stat| stat.size > 0) { Vec::new() } else { place.list()? };
        let mut objects = Vec::new();
        match (stat, as_glob(path)) {
            _ if !listing.is_empty() => self.add_prefix(&place, listing, &mut objects)?,
            (Some(stat), _) => return self.add_object(path, &place, &stat),
            (None, None) => return Err(Error::input(path, "no such object or prefix")),
            (None, Some(_)) => {
                let mut matches = Vec::new();
                let parts: Vec<&str> = place.key.split('/').collect();
                expand(path, &place.with_key(""), &parts, &mut matches)?;
                matches.retain(|(_, stat)| !is_prefix || stat.is_none());
                if matches.is_empty() {
                    return Err(Error::input(path, "no object matches this pattern"));
                }
                matches.into_iter().for_each(|member| self.add_listed(member, &mut objects));
            }
        }
        self.add_objects(objects)
    }

    fn add_object(&mut self, path: &Path, place: &Place, stat: &Stat) -> Result<()> {
        if self.seen.insert(place.path()) {
            let input = Input::object(path, Object::new(place, stat))?;
            self.found.files.push(InputFile::sniff(input, self.options, true)??);
        }
        self.usable += 1;
        Ok(())
    }

    fn add_prefix(&mut self, prefix: &Place, listing: Listing, objects: &mut Vec<(Place, Stat)>) -> Result<()> {
        if store::is_store_listing(&listing) {
            return self.add_store(&prefix.path(), prefix.path());
        }
        for (name, stat) in listing {
            match prefix.join(&name) {
                member if name.starts_with('.') => self.skip_hidden(&member.path()),
                member => self.add_listed((member, stat), objects),
            }
        }
        Ok(())
    }

    /// Its failure does not stop the rest.
    fn add_listed(&mut self, (place, stat): Member, objects: &mut Vec<(Place, Stat)>) {
        if let Some(stat) = stat {
            objects.push((place, stat));
        } else if let Err(error) = place.list().and_then(|listing| self.add_prefix(&place, listing, objects)) {
            self.refuse(NoticeKind::Dropped, &place.path(), error);
        }
    }

    fn add_objects(&mut self, objects: Vec<(Place, Stat)>) -> Result<()> {
        let options = self.options;
        let sniffed = Threads::new(HEADS_AT_ONCE).map(&objects, |(place, stat)| {
            InputFile::sniff(Input::object(&place.path(), Object::new(place, stat))?, options, false)
        })?;
        for ((place, _), outcome) in objects.iter().zip(sniffed) {
            match outcome {
                Ok(Ok(file)) => {
                    self.usable += 1;
                    self.found.files.extend(self.seen.insert(place.path()).then_some(file));
                }
                Ok(Err(error)) => self.refuse(NoticeKind::Skipped, &place.path(), error),
                Err(error) => self.refuse(NoticeKind::Dropped, &place.path(), error),
            }
        }
        Ok(())
    }
}

/// Adds what lies under `prefix` and matches the remaining `parts` of `pattern`. It lists nothing above the first
/// wildcard.
fn expand(pattern: &Path, prefix: &Place, parts: &[&str], matches: &mut Vec<Member>) -> Result<()> {
    let [part, rest @ ..] = parts else {
        matches.push((prefix.clone(), None));
        return Ok(());
    };
    if as_glob(Path::new(part)).is_none() && !rest.is_empty() {
        return expand(pattern, &prefix.join(part), rest, matches);
    }
    let names = glob::Pattern::new(part).map_err(|error| Error::input(pattern, error))?;
    let is_any_depth = *part == "**";
    if is_any_depth {
        expand(pattern, prefix, rest, matches)?;
        if rest.is_empty() {
            return Ok(());
        }
    }
    for (name, stat) in prefix.list()?.into_iter().filter(|(name, _)| names.matches(name)) {
        match stat {
            None => expand(pattern, &prefix.join(&name), if is_any_depth { parts } else { rest }, matches)?,
            Some(_) if rest.is_empty() => matches.push((prefix.join(&name), stat)),
            Some(_) => {}
        }
    }
    Ok(())
}
