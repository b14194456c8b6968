//! The files that a pipeline's nodes read and write, so that no output destroys an input or another output.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::{Error, Result, lock};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Clones share what has been claimed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Claims(Arc<Mutex<HashMap<PathBuf, Access>>>);

impl Claims {
    pub(crate) fn add(&self, path: &Path, access: Access) -> Result<()> {
        let scheme = path.to_str().and_then(|text| Some(text.split_once("://")?.0));
        if scheme.is_some_and(|scheme| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            return match access {
                Access::Read => Ok(()),
                Access::Write => Err(Error::config("only a store can be written to object storage; name a local file")),
            };
        }
        // Pipes and devices, such as /dev/null, have no content to lose.
        if path == Path::new("-") || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(());
        }
        let real =
            path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|cause| Error::io(path, cause))?;
        let mut claims = lock(&self.0);
        let clash = match (claims.get(&real), access) {
            (None, _) | (Some(Access::Read), Access::Read) => {
                claims.insert(real, access);
                return Ok(());
            }
            (Some(Access::Write), Access::Write) => "is the output of two sinks",
            (Some(_), _) => "is both an input and an output",
        };
        Err(Error::config(format!("{} {clash}; write to another path", path.display())))
    }
}
