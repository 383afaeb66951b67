//! Longer turns for a script that computes.
//!
//! A script yields many times a millisecond. If each yield reached the executor, it would wake
//! another thread and often move the script there.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::{Duration, Instant};

use futures::task::AtomicWaker;

use super::outbox::Outbox;

const SLICE: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Signal {
    woken: AtomicBool,
    /// Empty during a slice, so that the executor hears of no yield.
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.task.wake();
    }
}

/// Runs `work` a slice at a time, and not while the client is behind with its reading.
pub(super) async fn in_slices(mut work: Pin<Box<impl Future<Output = ()>>>, outbox: &Outbox) {
    let signal = Arc::new(Signal::default());
    let waker = Waker::from(Arc::clone(&signal));
    poll_fn(|task| {
        ready!(outbox.poll_room(task));
        signal.task.take();
        let began = Instant::now();
        loop {
            signal.woken.store(false, SeqCst);
            if work
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_ready()
            {
                return Poll::Ready(());
            }
            if !signal.woken.load(SeqCst) || began.elapsed() >= SLICE {
                break;
            }
        }
        signal.task.register(task.waker());
        if signal.woken.load(SeqCst) {
            signal.task.wake();
        }
        Poll::Pending
    })
    .await;
}
