//! Work that is shared out unevenly, and what it costs.
