//! The `lagline` command.

fn main() {}
