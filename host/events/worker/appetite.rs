//! How many deliveries an agent takes from a queue that other workers share.

use std::time::Duration;

use tokio::sync::watch;

use super::BATCH;

/// An agent holds about this much work: enough to hide a round trip, and little to keep from others.
const LOOKAHEAD: Duration = Duration::from_millis(250);

pub(super) struct Appetite(watch::Sender<Load>);

struct Load {
    /// Deliveries that have been taken and have not ended.
    held: usize,
    /// How many it should hold.
    window: usize,
    largest_window: usize,
}

impl Load {
    /// Waiting until half are gone makes one request for many deliveries.
    fn is_hungry(&self) -> bool {
        self.held <= self.window / 2
    }
}

impl Appetite {
    /// It stays within the mailbox's `capacity`, since a stuck agent refuses what does not fit.
    pub fn new(capacity: usize) -> Self {
        Self(watch::Sender::new(Load {
            held: 0,
            window: 1,
            largest_window: capacity.clamp(1, BATCH),
        }))
    }

    /// Waits until the agent is short of work, and says by how many deliveries.
    pub async fn wanted(&self) -> usize {
        let mut load = self.0.subscribe();
        let load = load.wait_for(Load::is_hungry).await;
        load.map_or(1, |load| load.window - load.held)
    }

    pub fn took(&self, count: usize) {
        self.change(|load| load.held += count);
    }

    pub fn refused(&self) {
        self.change(|load| load.held -= 1);
    }

    /// The window grows by one for each quick delivery, and shrinks at once after a slow one.
    pub fn ran(&self, time: Duration) {
        let fitting = LOOKAHEAD.as_micros() / time.as_micros().max(1);
        self.change(|load| {
            load.held -= 1;
            load.window = (load.window + 1)
                .min(fitting as usize)
                .clamp(1, load.largest_window);
        });
    }

    fn change(&self, change: impl FnOnce(&mut Load)) {
        self.0.send_if_modified(|load| {
            change(load);
            load.is_hungry()
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_window_doubles_while_deliveries_are_quick_and_shrinks_after_a_slow_one() {
        let appetite = Appetite::new(200);
        let round = |milliseconds| {
            let wanted = appetite.wanted().now_or_never().unwrap();
            appetite.took(wanted);
            assert_eq!(appetite.wanted().now_or_never(), None);
            (0..wanted).for_each(|_| appetite.ran(Duration::from_millis(milliseconds)));
            wanted
        };
        assert_eq!([0; 10].map(round), [1, 2, 4, 8, 16, 32, 64, 128, 200, 200]);
        assert_eq!([50, 1000, 1000].map(round), [200, 5, 1]);
    }
}
