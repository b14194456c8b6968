use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;

/// The result of any fallible call in lagline.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Its text is complete: it names the node, the file, the place and the cause.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A wrong option, column or connection, found before any data is read.
    Config(String),
    /// An input that cannot be used.
    #[non_exhaustive]
    Input {
        /// The file or folder.
        path: PathBuf,
        /// Where in it, such as `line 12`.
        place: Option<String>,
        /// What is wrong there.
        cause: String,
    },
    /// The operating system refused to read or write.
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The refusal.
        cause: std::io::Error,
    },
    /// A failure in one node of a graph.
    #[non_exhaustive]
    Node {
        /// The node's name.
        name: String,
        /// Its failure.
        cause: Box<Error>,
    },
    /// Any other failure, such as a plugin's own.
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// A wrong option, column or connection.
    pub fn config(cause: impl Display) -> Self {
        Self::Config(cause.to_string())
    }

    /// An input that cannot be used, as a whole.
    pub fn input(path: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::Input { path: path.as_ref().into(), place: None, cause: cause.to_string() }
    }

    /// An input that is wrong at `place`, such as `line 12`.
    pub fn input_at(path: impl AsRef<Path>, place: impl Display, cause: impl Display) -> Self {
        Self::Input { path: path.as_ref().into(), place: Some(place.to_string()), cause: cause.to_string() }
    }

    /// A refusal by the operating system.
    pub fn io(path: impl AsRef<Path>, cause: std::io::Error) -> Self {
        Self::Io { path: path.as_ref().into(), cause }
    }

    /// Any other error, or a message.
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }

    /// The error without the name of the node it came from.
    pub fn without_node(self) -> Self {
        match self {
            Self::Node { cause, .. } => cause.without_node(),
            other => other,
        }
    }

    pub(crate) fn in_node(self, name: &str) -> Self {
        Self::Node { name: name.into(), cause: Box::new(self) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(cause) => f.write_str(cause),
            Self::Input { path, place: Some(place), cause } => write!(f, "{}, {place}: {cause}", path.display()),
            Self::Input { path, place: None, cause } => write!(f, "{}: {cause}", path.display()),
            Self::Io { path, cause } => write!(f, "{}: {cause}", path.display()),
            Self::Node { name, cause } => write!(f, "node `{name}`: {cause}"),
            Self::Other(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::other(error)
    }
}
