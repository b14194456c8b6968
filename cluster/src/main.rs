//! The `lagline-cluster` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    lagline_cluster::run(lagline::registry())
}
