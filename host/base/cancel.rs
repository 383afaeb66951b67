//! Stopping calls from outside.

use tokio_util::sync::CancellationToken;

/// Stops calls from another thread. Clones are the same token.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(pub(crate) CancellationToken);

impl CancelToken {
    /// A token that has not been used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends every call that holds this token, now or later, with [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until [`cancel`](Self::cancel) is called.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }
}
