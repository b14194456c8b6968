//! Whether NCCL would load somebody else's profiler plugin. It takes only one.

use std::path::{Path, PathBuf};

pub(super) const VARIABLE: &str = "NCCL_PROFILER_PLUGIN";
/// What NCCL loads if nothing names a plugin.
const DEFAULT_PLUGIN: &str = "libnccl-profiler.so";
const SYSTEM_FOLDERS: [&str; 6] =
    ["/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/local/lib", "/lib"];

/// A message on why NCCL would not load the probe.
pub(super) fn obstacle(probe: &Path) -> Option<String> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let is_other = |plugin: &Path| plugin.canonicalize().ok() != probe.canonicalize().ok();
    let advice = format!("set {VARIABLE}={} to use lagline's", probe.display());
    if let Some(plugin) = variable(VARIABLE) {
        return is_other(&plugin).then(|| format!("{VARIABLE} is `{}`, and is left so; {advice}", plugin.display()));
    }
    let own_settings = variable("NCCL_CONF_FILE").or_else(|| Some(variable("HOME")?.join(".nccl.conf")));
    for file in own_settings.into_iter().chain(["/etc/nccl.conf".into()]) {
        if let Some(plugin) = setting_in(&file).filter(|plugin| is_other(plugin)) {
            return Some(format!("{} sets {VARIABLE} to `{}`; {advice}", file.display(), plugin.display()));
        }
    }
    let folders = Vec::from_iter(variable("LD_LIBRARY_PATH").iter().flat_map(std::env::split_paths));
    let mut defaults = folders.into_iter().chain(SYSTEM_FOLDERS.map(PathBuf::from)).map(|at| at.join(DEFAULT_PLUGIN));
    let plugin = defaults.find(|plugin| plugin.is_file() && is_other(plugin))?;
    Some(format!("NCCL loads {} by default; {advice}", plugin.display()))
}

fn setting_in(file: &Path) -> Option<PathBuf> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(VARIABLE)?.strip_prefix('=')?.trim().into()))
}
