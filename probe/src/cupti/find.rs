//! Finds the CUPTI that goes with the job's CUDA.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Libraries that are installed together with CUPTI, the most reliable first.
const NEIGHBOURS: [&str; 4] = ["libcudart.so", "libcublas.so", "libnvrtc.so", "libnccl.so"];
/// From a neighbour's folder: in NVIDIA's wheels for CUDA 13 and 12, and in the toolkit.
const FROM_NEIGHBOUR: [&str; 5] =
    [".", "../../cu13/lib", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"];
const IN_TOOLKIT: [&str; 2] = ["lib64", "extras/CUPTI/lib64"];

/// The library's handle, which is never closed, and its path.
pub(super) fn open() -> Result<(*mut c_void, PathBuf), String> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mut loaded: Vec<&Path> = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..]))).collect();
    loaded.dedup();
    let can_run_13 = is_driver_for_13();
    let found = candidates(&loaded, can_run_13).into_iter().find_map(|path| {
        let name = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: NVIDIA's library is sound to load.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
        (!handle.is_null()).then_some((handle, path))
    });
    let (handle, path) = found.ok_or("libcupti was not found: put its folder on LD_LIBRARY_PATH")?;
    // Any call of CUPTI 13.2 overflows the stack if it cannot use the driver.
    if !can_run_13 && path.to_string_lossy().contains("libcupti.so.13") {
        return Err(format!("{} needs a driver for CUDA 13", path.display()));
    }
    Ok((handle, path))
}

/// By a function that came with CUDA 13, since the driver is still starting and is not to be called.
fn is_driver_for_13() -> bool {
    // SAFETY: it loads nothing. A null handle stands for the whole process.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !libc::dlsym(driver, c"cuCtxGetDevice_v2".as_ptr()).is_null()
    }
}

/// A copy that the process has loaded comes first, since two of them cannot both work.
fn candidates(loaded: &[&Path], can_run_13: bool) -> Vec<PathBuf> {
    let named = |prefix: &'static str| {
        let has_prefix =
            move |path: &&Path| path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()));
        loaded.iter().copied().filter(has_prefix)
    };
    let neighbours = NEIGHBOURS.into_iter().flat_map(named).filter_map(Path::parent);
    let toolkits = std::env::var_os("CUDA_HOME").map(PathBuf::from).into_iter().chain(["/usr/local/cuda".into()]);
    let mut folders = Vec::from_iter(neighbours.flat_map(|folder| FROM_NEIGHBOUR.map(|way| folder.join(way))));
    // A bare name is looked for on the loader's path.
    folders.push(PathBuf::new());
    folders.extend(toolkits.flat_map(|toolkit| IN_TOOLKIT.map(|way| toolkit.join(way))));

    let mut names = ["libcupti.so.13", "libcupti.so.12"];
    if !can_run_13 || named("libcudart.so.12").next().is_some() {
        names.reverse();
    }
    let unloaded = names.into_iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    named("libcupti.so").chain(named("libcupti-")).map(PathBuf::from).chain(unloaded).collect()
}
