//! The `lagline` command.

/// Reading traces is about a fifth faster with it, for some tens of megabytes more memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;

fn main() -> std::process::ExitCode {
    // By default it keeps freed memory for a second, which is as long as most runs take.
    #[allow(unsafe_code)]
    // SAFETY: it only stores a number, and no other thread runs yet.
    unsafe {
        libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, 50);
    }
    lagline::cli::run(lagline::registry())
}
