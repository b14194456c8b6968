//! How much more memory this process can take, by Linux's accounts.

use std::fs;
use std::path::Path;

/// The files of a cgroup's limit and usage, and the lines of `memory.stat` with the page cache's two lists.
struct Version {
    limits: &'static [&'static str],
    usage: &'static str,
    cache: [&'static str; 2],
}

const V1: Version = Version {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file ", "total_inactive_file "],
};
const V2: Version = Version {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    cache: ["active_file ", "inactive_file "],
};

/// The least that the machine, the cgroups and the resource limits leave. `None` where the system does not tell.
pub(super) fn available() -> Option<usize> {
    available_under(Path::new("/")).map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX))
}

fn available_under(root: &Path) -> Option<u64> {
    let proc = |name: &str| read(&root.join("proc").join(name));
    let machine = number(&proc("meminfo"), "MemAvailable:").map(|kilobytes| kilobytes << 10);
    let (limits, status) = (proc("self/limits"), proc("self/status"));
    let resources = [("Max address space", "VmSize:"), ("Max data size", "VmData:")].map(|(limit, used)| {
        let (limit, used) = (number(&limits, limit)?, number(&status, used).unwrap_or(0) << 10);
        // The allocator reserves address space far ahead, which counts as used although it is still available.
        let left = limit.saturating_sub(used).max(limit / 4);
        // Threads, and the gaps between allocations, take about as much address space as the data does.
        Some(left / 2)
    });
    let cgroups = cgroups(root, &proc("self/cgroup"), &proc("self/mountinfo"));
    [machine, cgroups].into_iter().chain(resources).flatten().min()
}

/// The least that the process's cgroup and those above it leave.
fn cgroups(root: &Path, memberships: &str, mounts: &str) -> Option<u64> {
    let has_memory = |list: &str| list.split(',').any(|controller| controller == "memory");
    let left_in_mount = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let version = match Vec::from_iter(kind.split(' '))[..] {
            ["cgroup2", ..] => &V2,
            ["cgroup", _, options] if has_memory(options) => &V1,
            _ => return None,
        };
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if kind.starts_with("cgroup2") { controllers.is_empty() } else { has_memory(controllers) }).then_some(path)
        })?;
        // A container has only a part of the hierarchy mounted.
        let mut fields = place.split(' ').skip(3);
        let (top, folder) = (fields.next()?, root.join(fields.next()?.trim_start_matches('/')));
        let below = Path::new(own).strip_prefix(top).unwrap_or(Path::new(""));
        below.ancestors().filter_map(|group| left_in(&folder.join(group), version)).min()
    };
    mounts.lines().filter_map(left_in_mount).min()
}

fn left_in(group: &Path, version: &Version) -> Option<u64> {
    let value = |name: &str| number(&read(&group.join(name)), "");
    let limit = version.limits.iter().filter_map(|name| value(name)).min()?;
    let stat = read(&group.join("memory.stat"));
    let cache: u64 = version.cache.iter().filter_map(|name| number(&stat, name)).sum();
    Some(limit.saturating_sub(value(version.usage).unwrap_or(0).saturating_sub(cache)))
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The number after `name` at the start of a line. A limit that is not set has a word there.
fn number(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:  1000 kB\n")].iter().chain(files) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
        }
        available_under(root.path())
    }

    #[test]
    fn the_machine_bounds_a_process_without_limits() {
        let limits = ("proc/self/limits", "Max address space   unlimited   unlimited   bytes\n");
        assert_eq!(available_with(&[limits]), Some(1_024_000));
    }

    #[test]
    fn a_parent_cgroup_counts_and_its_page_cache_is_free() {
        let files = [
            ("proc/self/cgroup", "0::/job/step\n"),
            ("proc/self/mountinfo", "30 2 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/memory.max", "9000\n"),
            ("sys/fs/cgroup/job/memory.current", "8000\n"),
            ("sys/fs/cgroup/job/memory.stat", "anon 5000\ninactive_file 2000\nactive_file 1000\n"),
        ];
        assert_eq!(available_with(&files), Some(4000));
    }

    #[test]
    fn a_container_has_its_version_1_cgroup_at_the_top() {
        let files = [
            ("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n0::/\n"),
            ("proc/self/mountinfo", "40 3 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "total_inactive_file 500\n"),
        ];
        assert_eq!(available_with(&files), Some(4500));
    }

    #[test]
    fn a_limit_on_address_space_leaves_half_of_what_is_not_mapped() {
        let limits = ("proc/self/limits", "Max address space   204800   unlimited   bytes\n");
        assert_eq!(available_with(&[limits, ("proc/self/status", "VmSize:\t 100 kB\n")]), Some(51_200));
    }
}
