use lagline_core::{Result, blocking};

/// Runs blocking work on `state` off the runtime's own threads, and hands it back.
pub(super) async fn unblock<S: Send + 'static, T: Send + 'static>(
    mut state: S,
    work: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
) -> Result<(S, T)> {
    blocking::unblock(move || work(&mut state).map(|value| (state, value))).await
}
