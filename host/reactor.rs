//! Timers and I/O readiness, whatever executor the embedder uses, if any.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use tokio::runtime::{Builder, Runtime};

/// Started on the first wait, which most runs never reach.
static REACTOR: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("airsl-reactor")
        .enable_all()
        .build()
});

/// Polls `future` with the reactor as its tokio context.
pub(crate) async fn within<F: Future>(future: F) -> Result<F::Output, &'static io::Error> {
    let reactor = REACTOR.as_ref()?;
    let mut future = pin!(future);
    Ok(poll_fn(|context| {
        let _entered = reactor.enter();
        future.as_mut().poll(context)
    })
    .await)
}

/// Safe inside a tokio task: its cooperative budget, which only the scheduler renews, is off.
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
