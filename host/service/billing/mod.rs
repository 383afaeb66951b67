//! Billing: calls add to their tenant's purse in memory, and statements take that to the store.

mod purse;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

pub use self::purse::{Purse, Supply};
use super::State;
use super::store::{Fault, LOAD, Statement, Tally};
use super::tenants::Tenant;

/// The time between two statements, and so about the most that a crash leaves unbilled.
const PERIOD: Duration = Duration::from_millis(250);
/// How long a call waits for other replicas to give back fuel. They do so after a second's rest.
const PATIENCE: Duration = Duration::from_millis(2500);
const RETRY: Duration = Duration::from_millis(50);
/// How long a replica may be silent before the others end its leases.
const LEASE_EXPIRY: Duration = Duration::from_secs(10);
/// How long a service that is stopping tries to enter its last bill.
const CLOSING_PATIENCE: Duration = Duration::from_secs(10);

pub struct Ledger {
    replica: String,
    /// How many statements have been drawn up.
    drawn_up: AtomicU64,
    outbox: tokio::sync::Mutex<Outbox>,
}

#[derive(Default)]
struct Outbox {
    /// A statement that may not have arrived, with the tenant of each claim. It is sent again as it is.
    unanswered: Option<(Arc<Statement>, Vec<Arc<Tenant>>)>,
    /// The number of the last statement that arrived.
    answered: u64,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            replica: uuid::Uuid::now_v7().to_string(),
            drawn_up: AtomicU64::new(0),
            outbox: tokio::sync::Mutex::default(),
        }
    }
}

impl State {
    /// Returns once the store has all that was billed or wanted before this call.
    ///
    /// Those who call it at the same time share one statement.
    pub async fn settle(&self) -> Result<(), Fault> {
        let needed = self.ledger.drawn_up.load(Ordering::SeqCst) + 1;
        let mut outbox = self.ledger.outbox.lock().await;
        while outbox.answered < needed {
            let (statement, tenants) = outbox.unanswered.get_or_insert_with(|| self.draw_up());
            if !statement.usage.is_empty() || !statement.claims.is_empty() {
                let sent = Instant::now();
                let leases = self.store.settle(Arc::clone(statement)).await?;
                for ((claim, tenant), lease) in statement.claims.values().zip(&*tenants).zip(leases)
                {
                    tenant.purse.accept(claim, lease, sent);
                }
            }
            outbox.answered = statement.number;
            outbox.unanswered = None;
        }
        Ok(())
    }

    fn draw_up(&self) -> (Arc<Statement>, Vec<Arc<Tenant>>) {
        let mut statement = Statement {
            replica: self.ledger.replica.clone(),
            number: self.ledger.drawn_up.fetch_add(1, Ordering::SeqCst) + 1,
            usage: BTreeMap::new(),
            claims: BTreeMap::new(),
        };
        let mut claimants = Vec::new();
        // Both are sorted by name, so the claims and the claimants correspond.
        for (name, tenant) in self.tenants.all().iter() {
            if let Some(claim) = tenant.purse.report(name, &mut statement.usage) {
                statement.claims.insert(name.clone(), claim);
                claimants.push(Arc::clone(tenant));
            }
        }
        (Arc::new(statement), claimants)
    }

    /// Leases what fuel there is for `purse`. Says whether it gave up waiting for other replicas.
    pub async fn lease(&self, purse: &Purse) -> Result<bool, Fault> {
        let began = Instant::now();
        loop {
            purse.want_more();
            self.settle().await?;
            if purse.supply() != Supply::Elsewhere {
                return Ok(false);
            }
            if began.elapsed() > PATIENCE {
                return Ok(true);
            }
            sleep(RETRY).await;
        }
    }

    pub async fn keep_billing(&self) {
        loop {
            sleep(PERIOD).await;
            let settled = self.settle().await;
            self.health.billing.note(settled.err());
        }
    }

    /// Frees the fuel of replicas that have died.
    ///
    /// Silence is timed here, while the store answers. So no clocks need agree, and an outage of the
    /// store ends nobody's leases.
    pub async fn keep_reaping(&self) {
        let mut silent_since = HashMap::new();
        loop {
            sleep(LEASE_EXPIRY / 10).await;
            let holders = self.store.leaseholders().await.unwrap_or_default();
            let since = |holder| {
                let since = silent_since.get(&holder).copied();
                (holder, since.unwrap_or_else(Instant::now))
            };
            silent_since = holders.into_iter().map(since).collect();
            for ((replica, beats), since) in &silent_since {
                if since.elapsed() > LEASE_EXPIRY
                    && self.store.end_leases(replica.clone(), *beats).await.is_ok()
                {
                    tracing::warn!(replica, "ended the leases of a silent replica");
                }
            }
        }
    }

    /// Enters the last statement, once no call runs, and gives back every lease.
    ///
    /// It fails only if something is left unbilled, and then logs what.
    pub async fn close_ledger(&self) -> Result<(), Fault> {
        let mut fault = Fault::unavailable("the store did not answer");
        let attempts = async {
            let mut has_warned = false;
            while let Err(cause) = self.settle().await {
                fault = cause;
                if self.unbilled().await.is_empty() {
                    return;
                }
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!(%fault, "waiting for the store to take the last bill");
                }
                sleep(PERIOD).await;
            }
            // Leases that are not given back are ended by another replica, or by the next start.
            let _ = self.store.retire(self.ledger.replica.clone()).await;
        };
        let _ = timeout(CLOSING_PATIENCE, attempts).await;
        let unbilled = self.unbilled().await;
        for (tenant, Tally { count: calls, fuel }) in &unbilled {
            tracing::error!(tenant, calls, fuel, "this was not billed");
        }
        if unbilled.is_empty() {
            Ok(())
        } else {
            Err(fault)
        }
    }

    /// The calls and fuel that the store has not acknowledged, by tenant.
    async fn unbilled(&self) -> BTreeMap<String, Tally> {
        let mut totals = BTreeMap::<_, Tally>::new();
        let mut add = |tenant: &str, entry: &str, tally: Tally| {
            let total = totals.entry(tenant.to_owned()).or_default();
            total.count += if entry == LOAD { 0 } else { tally.count };
            total.fuel += tally.fuel;
        };
        if let Some((statement, _)) = &self.ledger.outbox.lock().await.unanswered {
            for (key, tally) in &statement.usage {
                add(&key.tenant, &key.entry, *tally);
            }
        }
        for (name, tenant) in self.tenants.all().iter() {
            for (entry, tally) in tenant.purse.unreported() {
                add(name, &entry, tally);
            }
        }
        totals
    }
}
