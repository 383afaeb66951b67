//! What `/metrics` shows.

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::State;
use crate::Usage;

type Labelled<const LABELS: usize, M> = Family<[(&'static str, String); LABELS], M>;

pub struct Metrics {
    registry: Registry,
    requests: Labelled<2, Counter>,
    calls: Labelled<2, Counter>,
    fuel: Labelled<1, Counter>,
    call_seconds: Histogram,
    running: Gauge,
    queued: Gauge,
    tenants: Gauge,
    loaded: Gauge,
    loaded_bytes: Gauge,
    store_up: Gauge,
    pub cold_loads: Counter,
    pub evictions: Counter,
    pub policy_reloads: Counter,
    pub policy_errors: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("airsl");
        let call_seconds = Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        registry.register("call_seconds", "How long calls ran", call_seconds.clone());
        let to = &mut registry;
        Self {
            requests: add(to, "requests", "Answers, by operation and status"),
            calls: add(to, "calls", "Calls by outcome, and loads of new versions"),
            fuel: add(to, "fuel", "Fuel billed for calls that have ended"),
            running: add(to, "calls_running", "Calls that have their turn"),
            queued: add(to, "calls_queued", "Calls that wait for their turn"),
            tenants: add(to, "tenants", "Tenants with a policy in force"),
            loaded: add(to, "plugins_loaded", "Plugins in memory"),
            loaded_bytes: add(to, "plugins_loaded_bytes", "The memory that they hold"),
            store_up: add(to, "store_up", "1 while the store answers"),
            cold_loads: add(
                to,
                "plugin_cold_loads",
                "Calls that had to load their plugin",
            ),
            evictions: add(to, "plugin_evictions", "Plugins unloaded to make room"),
            policy_reloads: add(
                to,
                "policy_reloads",
                "Times that the policies were read again",
            ),
            policy_errors: add(
                to,
                "policy_errors",
                "Policies that are refused as their files stand",
            ),
            call_seconds,
            registry,
        }
    }

    pub fn count_request(&self, operation: &str, status: &str) {
        let labels = [("operation", operation.into()), ("status", status.into())];
        self.requests.get_or_create(&labels).inc();
    }

    pub fn count_call(&self, tenant: &str, outcome: String, usage: &Usage) {
        let labels = [("tenant", tenant.into()), ("outcome", outcome)];
        self.calls.get_or_create(&labels).inc();
        let [tenant, _] = labels;
        self.fuel.get_or_create(&[tenant]).inc_by(usage.fuel);
        self.call_seconds.observe(usage.wall.as_secs_f64());
    }
}

impl State {
    /// The metrics in the OpenMetrics text format.
    pub fn scrape(&self) -> Result<String, std::fmt::Error> {
        let (metrics, tenants) = (&self.metrics, self.tenants.all());
        let served = tenants.values().filter(|tenant| tenant.terms().is_ok());
        metrics.tenants.set(served.count() as i64);
        let loads = tenants.values().map(|tenant| tenant.admission.load());
        let loads: Vec<_> = loads.collect();
        metrics
            .running
            .set(loads.iter().map(|load| load.0 as i64).sum());
        metrics
            .queued
            .set(loads.iter().map(|load| load.1 as i64).sum());
        let (loaded, bytes) = self.plugins.size();
        metrics.loaded.set(loaded as i64);
        metrics.loaded_bytes.set(bytes as i64);
        metrics.store_up.set(self.health.is_good().into());
        let mut page = String::new();
        text::encode(&mut page, &metrics.registry)?;
        Ok(page)
    }
}
