//! Sharing the threads between tenants.
//!
//! A call runs in the task that read its request, and yields many times a millisecond. Between those
//! slices, each tenant is made to stand back once it has had its share. So a request waits for about
//! one share of each busy tenant, however many calls those have.

use std::num::NonZero;
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::CancelToken;
use crate::service::http::Refusal;

/// Running at once, over all tenants.
pub const MOST_CALLS: u32 = 1024;
/// A replica that is full says so soon, since another may have room.
const LONGEST_WAIT_FOR_ROOM: Duration = Duration::from_secs(5);
const SHARE_MICROSECONDS: u64 = 1000;

pub struct Scheduler {
    room: Arc<Semaphore>,
    /// Holds a token for each call that has been taken, whether it waits or runs.
    pub(super) taken: TaskTracker,
    pub(super) abort: CancellationToken,
}

impl Scheduler {
    pub fn new() -> Self {
        Self {
            room: Semaphore::new(MOST_CALLS as usize).into(),
            taken: TaskTracker::new(),
            abort: CancellationToken::new(),
        }
    }

    /// Waits for a place among the calls that run.
    pub(super) async fn room(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        let place = Arc::clone(&self.room).acquire_owned();
        match tokio::time::timeout(LONGEST_WAIT_FOR_ROOM, place).await {
            Ok(place) => place.map_err(Refusal::internal),
            Err(_) => Err(Refusal::busy("the service is running all the calls it can")),
        }
    }

    /// Waits until no call is waiting or running.
    pub async fn idle(&self) {
        self.taken.close();
        self.taken.wait().await;
    }

    pub fn cancel_all(&self) {
        self.abort.cancel();
    }
}

/// One tenant's use of the threads.
pub struct Pace {
    /// One for each thread. The tenant's other calls wait here, and not in the runtime's queues.
    lanes: Semaphore,
    /// Since the tenant last stood back.
    busy_microseconds: AtomicU64,
}

impl Pace {
    pub fn new() -> Self {
        static THREADS: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        Self {
            lanes: Semaphore::new(*THREADS),
            busy_microseconds: AtomicU64::new(0),
        }
    }

    pub(super) async fn drive<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let lane = self.lanes.acquire().await;
            if self.busy_microseconds.load(Relaxed) > SHARE_MICROSECONDS {
                self.busy_microseconds.store(0, Relaxed);
                // This returns once the thread's other tasks have run, and its sockets have been read.
                tokio::task::yield_now().await;
            }
            let began = Instant::now();
            let polled = futures::poll!(work.as_mut());
            self.busy_microseconds
                .fetch_add(began.elapsed().as_micros() as u64, Relaxed);
            drop(lane);
            match polled {
                Poll::Ready(done) => return done,
                // Until `work` wakes this task, which a call that only yielded has done already.
                Poll::Pending => futures::pending!(),
            }
        }
    }
}

/// Work whose client may go away, which drops this. It is then cancelled, and runs on to its bill.
pub(super) struct Attended<T: Send + 'static> {
    /// Empty once it has ended, and while it is polled.
    work: Option<Pin<Box<dyn Future<Output = T> + Send>>>,
    cancel: CancelToken,
}

impl<T: Send + 'static> Attended<T> {
    pub fn new(work: impl Future<Output = T> + Send + 'static, cancel: CancelToken) -> Self {
        Self {
            work: Some(Box::pin(work)),
            cancel,
        }
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }
}

impl<T: Send + 'static> Future for Attended<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        let Some(mut work) = self.work.take() else {
            return Poll::Pending;
        };
        let polled = work.as_mut().poll(context);
        self.work = polled.is_pending().then_some(work);
        polled
    }
}

impl<T: Send + 'static> Drop for Attended<T> {
    fn drop(&mut self) {
        if let (Some(work), Ok(runtime)) = (self.work.take(), Handle::try_current()) {
            self.cancel();
            runtime.spawn(work);
        }
    }
}
