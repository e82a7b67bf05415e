//! Keeping slow work off the one thread that serves HTTP.

const SMALL_BYTES: usize = 8 << 10;

/// For what takes time in proportion to a request or an answer, so that a large one holds up no page.
pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("putting things into words does not panic")
}

/// Most messages take less time than a change of thread would.
pub async fn aside_if_large<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if bytes > SMALL_BYTES { aside(work).await } else { work() }
}
