//! Plugins of kinds that other crates define, such as file formats and detectors.

use std::any::Any;
use std::sync::Arc;

use crate::{Error, Result};

/// Named plugins, looked up by their type. That is usually `Arc<dyn SomeTrait>`.
///
/// A [`Registry`](crate::Registry) hands its own to each source and operator that it makes, and a
/// [`Pipeline`](crate::Pipeline) those of its [`Settings`](crate::Settings).
#[derive(Clone, Debug, Default)]
pub struct Extensions(Vec<(String, Arc<dyn Any + Send + Sync>)>);

impl Extensions {
    /// Adds a plugin. It is an error if one of its type has that name; `kind` is what the message calls the type.
    pub fn add<T: Any + Send + Sync>(&mut self, kind: &str, name: &str, plugin: T) -> Result<()> {
        if self.0.iter().any(|(taken, other)| taken == name && other.is::<T>()) {
            return Err(Error::config(format!("the {kind} `{name}` is already registered")));
        }
        self.0.push((name.into(), Arc::new(plugin)));
        Ok(())
    }

    /// The plugins of one type, in the order in which they were added.
    pub fn all<T: Any>(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(|(_, plugin)| plugin.downcast_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_taken_only_for_its_own_type() -> Result<()> {
        let mut extensions = Extensions::default();
        extensions.add("number", "b", 2_u8)?;
        extensions.add("number", "a", 1_u8)?;
        extensions.add("text", "a", "one")?;
        assert!(extensions.add("number", "a", 3_u8).is_err());
        assert_eq!(Vec::from_iter(extensions.all::<u8>()), [&2, &1]);
        Ok(())
    }
}
