use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{Options, Scan};

/// What one of lagline's steps in a physical plan does, in terms that another process can act on.
#[derive(Clone, Debug)]
pub enum Work {
    /// Reads a registered source.
    Source {
        /// Its type.
        kind: String,
        /// Its options.
        options: Options,
        /// What the query needs of it.
        scan: Scan,
    },
    /// Computes a table from `events`.
    Derived {
        /// Its name in the registry.
        table: String,
    },
    /// Runs a registered operator over the step's one input.
    Operator {
        /// Its type.
        name: String,
        /// Its options.
        options: Options,
        /// The columns that it was planned against. The input has only those that it reads.
        offered: SchemaRef,
    },
    /// Yields what only this process knows.
    Local,
}
