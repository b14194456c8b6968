//! Decides which files are read: none that another file or a store holds, or holds a later version of.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use lagline_core::{Result, Scan, events};
use lagline_jobs::{LogOwner, assign as jobs};
use lagline_store::InputInfo;
use lagline_store::read::{Catalog, Destination, RowKeys, Selection};

use super::discover::InputFile;
use super::hashes::families;
use super::identity::{Identity, Resume};
use crate::format::{Emitter, FileFormat, Task};
use crate::trace::xplane;
use crate::{flight_recorder, log, table};

pub(super) const EARLIER_VERSION: &str = "the beginning of another input";

pub(super) enum Decision {
    /// With its identity, where a store or a likely copy makes that worth knowing.
    Read(Option<InputInfo>),
    /// With the reason.
    Skip(&'static str),
    /// The store that is written has it.
    Stored,
}

/// What is read of each file, and of the stores.
pub(super) struct Deduplicated {
    /// An error here is that file's alone.
    pub(super) decisions: Vec<Result<Decision>>,
    /// The hashes of the files, as far as they are known.
    pub(super) given: HashSet<String>,
    pub(super) selection: Selection,
}

pub(super) fn deduplicate(
    files: &[InputFile],
    stores: &Catalog,
    destination: Option<&Destination<'_>>,
    task: &Task,
) -> Result<Deduplicated> {
    let written = destination.map_or(&[][..], |destination| destination.inputs);
    let known = Resume::new(&Vec::from_iter(written.iter().chain(stores.inputs()).cloned()), true);
    let json_copies = xplane::json_copies(files.iter().map(|file| file.input.path()));
    let mut wanted = vec![destination.is_some() || !known.stored.is_empty(); files.len()];
    let heads = Vec::from_iter(files.iter().map(|file| file.head_prefixes.as_str()));
    families(&heads).into_iter().flatten().for_each(|index| wanted[index] = true);
    let mut identities = task.threads.map(&Vec::from_iter(files.iter().zip(wanted)), |(file, is_wanted)| {
        (*is_wanted && !json_copies.contains(file.input.path())).then(|| identify(file, &known, task)).transpose()
    })?;

    tell_ranks_apart(files, &mut identities, &known);

    let mut outgrown = stores.outgrown(&task.context)?;
    outgrown.extend(outgrown_files(files, &mut identities, task)?);
    outgrown.extend(identities.iter().flatten().flatten().flat_map(|identity| identity.earlier.iter().cloned()));
    let mut current = HashSet::new();
    for (file, identity) in files.iter().zip(&identities) {
        let Ok(Some(Identity { record, .. })) = identity else { continue };
        let is_new = stores.find(&record.hash).is_none() && !outgrown.contains(&record.hash);
        if is_new && stores.later_version(record, &|| rows_of(file, task), &task.context)?.is_some() {
            outgrown.insert(record.hash.clone());
        }
        current.extend((!outgrown.contains(&record.hash)).then(|| record.hash.clone()));
    }
    let selection = Selection::new(stores, &current, &outgrown, destination.is_some())?;

    let given = identities.iter().flatten().flatten().map(|identity| identity.record.hash.clone()).collect();
    let (mut decisions, mut hashes, mut replaced) = (Vec::new(), HashSet::new(), HashSet::new());
    for (file, identity) in files.iter().zip(identities) {
        let Ok(Some(Identity { mut record, earlier })) = identity else {
            decisions.push(identity.map(|_| match json_copies.contains(file.input.path()) {
                true => Decision::Skip("made from the `.xplane.pb` beside it"),
                false => Decision::Read(None),
            }));
            continue;
        };
        let held = destination.map(|it| it.holder(&record, &|| rows_of(file, task), &task.context)).transpose()?;
        decisions.push(Ok(match destination.zip(held.flatten()) {
            _ if selection.holds(&record.hash) => Decision::Skip("read from a store that holds it"),
            Some((destination, _)) if destination.skips(&record.hash) => Decision::Stored,
            _ if outgrown.contains(&record.hash) => Decision::Skip(EARLIER_VERSION),
            _ if !hashes.insert(record.hash.clone()) => Decision::Skip("a copy of another file"),
            // Other nodes need its rows. The store recognizes this record, and skips them.
            Some((_, held)) => {
                (record.hash, record.replaces) = (held.hash.clone(), None);
                Decision::Read(Some(record))
            }
            None => {
                let is_stored = |hash: &String| destination.is_none_or(|it| it.find(hash).is_some());
                record.replaces = earlier.into_iter().rfind(is_stored).filter(|hash| replaced.insert(hash.clone()));
                Decision::Read(Some(record))
            }
        }));
    }
    Ok(Deduplicated { decisions, given, selection })
}

fn identify(file: &InputFile, known: &Resume, task: &Task) -> Result<Identity> {
    let mut identity = known.identify_fully(&file.input, task)?;
    if let Some(rank) = flight_recorder::rank_of(&*file.format, &file.input) {
        // Dumps of different ranks can be alike, and none grows.
        let InputInfo { name, hash, offset, .. } = identity.record;
        identity = Identity { record: InputInfo::new(name, format!("{hash}-{rank}"), offset), earlier: Vec::new() };
    }
    Ok(identity)
}

/// Tables and logs that get their rank from their name can be alike without being copies. All but the first get another hash.
fn tell_ranks_apart(files: &[InputFile], identities: &mut [Result<Option<Identity>>], known: &Resume) {
    let rank_of = |record: &InputInfo| {
        let path = Path::new(&record.name);
        let of_log = || log::log_part(path).owner.filter(|(owner, _)| *owner != LogOwner::Suffix);
        table::events::rank_in_name(path).or_else(|| Some(of_log()?.1))
    };
    let mut owners: HashMap<_, _> = known.stored.iter().map(|record| (record.hash.clone(), rank_of(record))).collect();
    let has_named_rank = |file: &InputFile| file.is_log() || file.format.name() == table::events::TableFormat.name();
    for (_, identity) in files.iter().zip(identities).filter(|(file, _)| has_named_rank(file)) {
        let Ok(Some(Identity { record, earlier })) = identity else { continue };
        let Some(rank) = rank_of(record) else { continue };
        let mut own = |hash: &String| match owners.entry(hash.clone()).or_insert(Some(rank)) {
            Some(owner) if *owner != rank => format!("{hash}-{rank}"),
            _ => hash.clone(),
        };
        *earlier = earlier.iter().map(&mut own).filter(|hash| known.find(hash).is_some()).collect();
        if let Some(hash) = Some(own(&record.hash)).filter(|hash| *hash != record.hash) {
            (record.hash, record.prefixes) = (hash, format!("rank {rank} {}", record.prefixes));
        }
    }
}

/// The hashes of the files that others begin with. A file that cannot be read again gets that error.
fn outgrown_files(
    files: &[InputFile],
    identities: &mut [Result<Option<Identity>>],
    task: &Task,
) -> Result<Vec<String>> {
    let identified =
        identities.iter().enumerate().filter_map(|(index, it)| Some((index, &it.as_ref().ok()?.as_ref()?.record)));
    let (places, records): (Vec<usize>, Vec<&InputInfo>) = identified.filter(|(_, it)| !it.prefixes.is_empty()).unzip();
    let mut outcomes = Vec::new();
    for mut family in families(&Vec::from_iter(records.iter().map(|record| record.prefixes.as_str()))) {
        let members = Resume::new(&Vec::from_iter(family.iter().map(|member| records[*member].clone())), true);
        let shortest = members.stored.iter().map(|record| record.offset).min();
        family.retain(|member| Some(records[*member].offset) > shortest);
        let identify = |member: &usize| (places[*member], members.identify_fully(&files[places[*member]].input, task));
        outcomes.extend(task.threads.map(&family, identify)?);
    }
    let mut outgrown = Vec::new();
    for (place, outcome) in outcomes {
        match outcome {
            Ok(identity) => outgrown.extend(identity.earlier),
            Err(error) => identities[place] = Err(error),
        }
    }
    Ok(outgrown)
}

/// Reads a file apart from the others, to compare it with a stored input. `None` if it cannot be read.
fn rows_of(file: &InputFile, task: &Task) -> Result<Option<RowKeys>> {
    let (task, mut keys) = (Task { scan: Scan::default(), needs_jobs: true, ..task.quiet() }, RowKeys::default());
    let outcome = file.format.survey(&file.input, &task).and_then(|mut survey| {
        let mut captures = std::mem::take(&mut survey.captures);
        jobs::assign(captures.iter_mut().collect(), jobs::Known::default(), false);
        let put = &mut |batch| keys.add(&batch);
        survey.emit(&*file.format, &file.input, &task, &mut Emitter::new(events::schema(), &captures, put))?;
        keys.captures = captures;
        Ok(())
    });
    file.input.reset_progress();
    task.check_running()?;
    Ok(outcome.ok().map(|()| keys))
}
