//! A tenant's share of a service: the keys under `[service]`.

use super::parts::Unit;

/// What one tenant may hold of `airsl-wasm serve`. `None` is no limit. Other hosts ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServiceLimits([Option<u64>; Share::ALL.len()]);

impl ServiceLimits {
    pub(super) const DEFAULT: Self =
        Self([Some(16), Some(64), Some(1000), Some(1 << 20), Some(10)]);

    /// Calls that run at once on one replica. Default: 16.
    pub fn concurrency(&self) -> Option<u64> {
        self.get(Share::Concurrency)
    }

    /// Calls that wait for their turn on one replica. Default: 64.
    pub fn queue(&self) -> Option<u64> {
        self.get(Share::Queue)
    }

    /// Stored plugins. Default: 1,000.
    pub fn plugins(&self) -> Option<u64> {
        self.get(Share::Plugins)
    }

    /// Bytes of the files of one version. Default: 1 MiB.
    pub fn plugin_size(&self) -> Option<u64> {
        self.get(Share::PluginSize)
    }

    /// Versions that are kept of each plugin. Default: 10.
    pub fn versions(&self) -> Option<u64> {
        self.get(Share::Versions)
    }

    pub(super) fn get(&self, share: Share) -> Option<u64> {
        self.0[share as usize]
    }

    pub(super) fn set(&mut self, share: Share, value: Option<u64>) {
        self.0[share as usize] = value;
    }
}

/// One of the limits, so that they can be listed and compared one at a time.
#[derive(Clone, Copy)]
pub(super) enum Share {
    Concurrency,
    Queue,
    Plugins,
    PluginSize,
    Versions,
}

impl Share {
    pub const ALL: [Self; 5] = [
        Self::Concurrency,
        Self::Queue,
        Self::Plugins,
        Self::PluginSize,
        Self::Versions,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Concurrency => "service.concurrency",
            Self::Queue => "service.queue",
            Self::Plugins => "service.plugins",
            Self::PluginSize => "service.plugin_size",
            Self::Versions => "service.versions",
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::PluginSize => Unit::Bytes,
            _ => Unit::Count,
        }
    }

    pub fn may_be_zero(self) -> bool {
        matches!(self, Self::Queue | Self::Plugins)
    }
}

#[cfg(feature = "service")]
impl super::Policy {
    /// Whether the two differ in nothing but their `[service]` keys, which no script can notice.
    pub(crate) fn runs_like(&self, other: &Self) -> bool {
        let service = other.service;
        *other
            == Self {
                service,
                ..self.clone()
            }
    }
}
