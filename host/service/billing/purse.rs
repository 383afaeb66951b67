//! One tenant's fuel on this replica: what it has leased, and what it has yet to report.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::FuelAccount;
use crate::service::lock;
use crate::service::store::{Claim, Lease, Tally, UsageKey, now};

/// A running call takes up to this much out of the account between two yields.
const CALL_APPETITE: u64 = 2_000_000;
/// With less than this, a call could run dry before it next yields.
const LAST_DROPS: u64 = 500_000;
/// A lease this small may be all that an account has, so it is given back as soon as it is idle.
const SCARCE: u64 = 64_000_000;
const IDLE: Duration = Duration::from_secs(1);
/// How long a lease is trusted without word from the store. Others wait far longer to end it.
const TRUST: Duration = Duration::from_secs(1);
const HOUR: u64 = 3600;

pub struct Purse {
    /// The unburnt part of the lease. Calls draw on it.
    pub account: FuelAccount,
    /// Whether other replicas lease from the same accounts.
    is_shared: bool,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    /// `lease.ours` is the account's balance, plus what running calls hold, plus `spent`.
    lease: Lease,
    /// When the statement that gave the lease was sent. `None` once the balance may have changed.
    confirmed: Option<Instant>,
    /// Below this the lease is renewed, well before a call could miss the fuel.
    low_water: u64,
    wants_more: bool,
    spent: u64,
    /// By hour, plugin and entry.
    usage: BTreeMap<(u64, String, String), Tally>,
    running: u64,
    last_ran: Option<Instant>,
}

/// What has to happen before a call that draws on the account may go on.
#[derive(PartialEq, Eq)]
pub enum Supply {
    /// Nothing: there is enough, or there is no more to be had.
    Settled,
    /// The store has to be asked.
    Ask,
    /// Other replicas hold most of what is left.
    Elsewhere,
}

impl Purse {
    pub fn new(is_shared: bool) -> Self {
        Self {
            account: FuelAccount::new(0),
            is_shared,
            book: Mutex::default(),
        }
    }

    pub fn call_began(&self) {
        lock(&self.book).running += 1;
    }

    pub fn call_ended(&self) {
        let mut book = lock(&self.book);
        book.running -= 1;
        book.last_ran = Some(Instant::now());
    }

    /// Adds to the usage. `is_drawn` says whether the fuel came out of the account.
    pub fn bill(&self, plugin: &str, entry: &str, tally: Tally, is_drawn: bool) {
        let key = (now() / HOUR * HOUR, plugin.into(), entry.into());
        let mut book = lock(&self.book);
        let total = book.usage.entry(key).or_default();
        total.count += tally.count;
        total.fuel += tally.fuel;
        book.spent += if is_drawn { tally.fuel } else { 0 };
    }

    pub fn supply(&self) -> Supply {
        let (book, balance) = (lock(&self.book), self.account.balance());
        let is_trusted = |confirmed: Instant| !self.is_shared || confirmed.elapsed() < TRUST;
        let is_low = balance < book.low_water.max(book.running * CALL_APPETITE);
        if !book.confirmed.is_some_and(is_trusted) || (is_low && book.lease.unleased > 0) {
            Supply::Ask
        } else if balance < LAST_DROPS && book.lease.others > book.lease.ours {
            // Only the poorer side waits, so two replicas never wait for each other.
            Supply::Elsewhere
        } else {
            Supply::Settled
        }
    }

    /// Notes that the balance may have changed.
    pub fn doubt(&self) {
        let mut book = lock(&self.book);
        (book.confirmed, book.wants_more) = (None, true);
    }

    /// Makes the next statement ask for more.
    pub fn want_more(&self) {
        lock(&self.book).wants_more = true;
    }

    /// The usage that is in no statement yet, each part with its entry.
    pub(super) fn unreported(&self) -> Vec<(String, Tally)> {
        let book = lock(&self.book);
        let parts = book.usage.iter();
        parts
            .map(|((.., entry), tally)| (entry.clone(), *tally))
            .collect()
    }

    /// Hands over the usage, and says what this replica claims of the account, if anything.
    pub(super) fn report(
        &self,
        tenant: &str,
        usage: &mut BTreeMap<UsageKey, Tally>,
    ) -> Option<Claim> {
        let mut book = lock(&self.book);
        for ((hour, plugin, entry), tally) in std::mem::take(&mut book.usage) {
            let tenant = tenant.into();
            usage.insert(
                UsageKey {
                    tenant,
                    hour,
                    plugin,
                    entry,
                },
                tally,
            );
        }
        let (spent, wants_more) = (
            std::mem::take(&mut book.spent),
            std::mem::take(&mut book.wants_more),
        );
        // A shared lease is claimed each time, which shows that its holder is alive.
        if spent == 0 && !wants_more && !(self.is_shared && book.lease.ours > 0) {
            return None;
        }
        book.lease.ours = book.lease.ours.saturating_sub(spent);
        let has_rested = book.last_ran.is_none_or(|ran| ran.elapsed() > IDLE);
        if self.is_shared && book.running == 0 && (has_rested || book.lease.ours < SCARCE) {
            self.account.withdraw(u64::MAX);
            (book.lease.ours, book.confirmed) = (0, None);
        }
        let wanted = if wants_more {
            2 * book.running * CALL_APPETITE
        } else {
            0
        };
        Some(Claim {
            spent,
            kept: book.lease.ours,
            wanted,
        })
    }

    /// Takes the store's answer to `claim`, which was sent at `sent`.
    pub(super) fn accept(&self, claim: &Claim, mut lease: Lease, sent: Instant) {
        let mut book = lock(&self.book);
        match lease.ours.checked_sub(claim.kept) {
            Some(more) => self.account.refill(more),
            // The lease was ended in our absence. What running calls hold is taken next time.
            None => lease.ours = claim.kept - self.account.withdraw(claim.kept - lease.ours),
        }
        if claim.wanted > 0 {
            book.low_water = self.account.balance() / 2;
        }
        // An answer to a claim that asked for nothing does not settle a doubt.
        if claim.wanted > 0 || book.confirmed.is_some() {
            book.confirmed = Some(sent);
        }
        book.lease = lease;
    }
}
