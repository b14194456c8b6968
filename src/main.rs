//! The `lagline` command.

/// Reading traces is about a fifth faster with it, for some tens of megabytes more memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lagline::cli::run(lagline::registry())
}
