//! The crate's one tokio runtime: timers, I/O and threads for slow work, whatever executor the
//! embedder uses, if any.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use tokio::runtime::{Builder, Handle, Runtime};

/// Started on the first wait, which most runs never reach.
static REACTOR: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    // The C library reserves 64 MiB of addresses for each thread.
    if super::address_space::is_scarce() {
        builder.worker_threads(2);
    }
    builder.thread_name("airsl-reactor").enable_all().build()
});

pub(crate) fn handle() -> io::Result<&'static Handle> {
    let failed = |cause| io::Error::other(format!("cannot start threads: {cause}"));
    REACTOR.as_ref().map(Runtime::handle).map_err(failed)
}

/// Runs a future on this thread, in the tokio runtime that the crate starts for its own waits.
///
/// A program with no runtime of its own can use it for the crate's async functions, and for tasks
/// of its own. It fails only if the threads cannot be started.
pub fn run_with_tokio<F: Future>(future: F) -> io::Result<F::Output> {
    let _entered = handle()?.enter();
    Ok(block_on(future))
}

/// Polls `future` with the reactor as its tokio context.
pub(crate) async fn within<F: Future>(future: F) -> io::Result<F::Output> {
    let reactor = handle()?;
    let mut future = pin!(future);
    Ok(poll_fn(|context| {
        let _entered = reactor.enter();
        future.as_mut().poll(context)
    })
    .await)
}

/// Does blocking work on a thread of its own, so that it stalls no executor.
pub(crate) async fn off_executor<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    Ok(handle()?.spawn_blocking(work).await?)
}

/// Polls `future` on this thread until it ends.
///
/// Tokio makes a task wait once it has used up a budget, which only its scheduler renews. That
/// budget is turned off here, so this is safe to call inside a tokio task.
#[inline]
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    // Pinned first, so that wrapping it moves a pointer and not the whole future.
    let future = pin!(future);
    let mut future = pin!(tokio::task::unconstrained(future));
    // Most calls end in one poll, and so need no waker to be allocated.
    match future
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
    {
        Poll::Ready(output) => output,
        Poll::Pending => pollster::block_on(future),
    }
}
