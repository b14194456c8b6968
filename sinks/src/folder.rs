use std::path::Path;

use lagline_core::{Error, Result};

/// Makes the folder that `path` lies in, and returns it.
pub(crate) fn create_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(parent).map_err(|cause| Error::io(parent, cause))?;
    Ok(parent)
}
