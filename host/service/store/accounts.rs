//! Balances, and the leases through which replicas share them.
//!
//! A replica burns only fuel that it has leased, and the leases of an account never add up to
//! more than its balance. A lease takes nothing off the balance: only a bill does.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::changes::announce;
use super::sql::{Fault, Row, Sql, damaged, values};
use super::usage::{self, Tally, UsageKey};
use super::{Store, now};

/// About a second of one core's work.
const LARGEST_SHARE: u64 = 4_000_000_000;

/// What one replica has to tell the store. Sending it again does no harm.
pub struct Statement {
    pub replica: String,
    /// Grows with each statement. The fuel of one with a known number is not entered again.
    pub number: u64,
    pub usage: BTreeMap<UsageKey, Tally>,
    /// By tenant. Every replica locks accounts in this order, and so none deadlock.
    pub claims: BTreeMap<String, Claim>,
}

pub struct Claim {
    /// Burnt out of the lease since the last statement.
    pub spent: u64,
    /// What is left of the lease, and is not being given back.
    pub kept: u64,
    /// The least that the replica asks for on top of that.
    pub wanted: u64,
}

/// How an account's balance is divided.
#[derive(Clone, Copy, Default)]
pub struct Lease {
    pub ours: u64,
    pub others: u64,
    pub unleased: u64,
}

impl Claim {
    fn grant(&self, balance: u64, others: u64, is_shared: bool) -> Lease {
        let free = balance.saturating_sub(others);
        let ours = match self.wanted {
            0 => self.kept,
            _ if !is_shared => free,
            // Half, so that there is some for the next replica that asks.
            wanted => (free / 2).min(LARGEST_SHARE).max(self.kept + wanted),
        };
        let ours = ours.min(free);
        Lease {
            ours,
            others,
            unleased: free - ours,
        }
    }
}

fn balance(sql: &mut dyn Sql, tenant: &str) -> Result<Option<u64>, Fault> {
    let balance = "SELECT balance FROM airsl_accounts WHERE tenant = ?1";
    sql.number(balance, values![tenant])
}

fn first_number(mut rows: Vec<Row>) -> Result<u64, Fault> {
    rows.first_mut().map_or(Ok(0), Row::number)
}

/// Notes that the replica is alive, and says whether this statement is new.
fn is_new(sql: &mut dyn Sql, statement: &Statement) -> Result<bool, Fault> {
    let entered = sql.number(
        "INSERT INTO airsl_replicas VALUES (?1, 0, 0)
         ON CONFLICT (replica) DO UPDATE SET beats = airsl_replicas.beats + 1 RETURNING bill",
        values![&statement.replica],
    )?;
    match entered.ok_or_else(damaged)?.cmp(&statement.number) {
        Ordering::Less => {}
        Ordering::Equal => return Ok(false),
        // An attempt that was given up has arrived late, and would put back old leases.
        Ordering::Greater => return Err(Fault::unavailable("a later statement has been entered")),
    }
    sql.rows(
        "UPDATE airsl_replicas SET bill = ?2 WHERE replica = ?1",
        values![&statement.replica, statement.number],
    )?;
    Ok(true)
}

fn settle(sql: &mut dyn Sql, statement: &Statement, is_shared: bool) -> Result<Vec<Lease>, Fault> {
    let (replica, claims) = (&statement.replica, &statement.claims);
    let is_new = is_new(sql, statement)?;
    let debits: Vec<_> = claims
        .iter()
        .map(|(tenant, claim)| values![tenant, if is_new { claim.spent } else { 0 }])
        .collect();
    // This also locks each account, and with it its leases.
    let balances = sql.each(
        "UPDATE airsl_accounts SET balance = CASE WHEN balance > ?2 THEN balance - ?2 ELSE 0 END
         WHERE tenant = ?1 RETURNING balance",
        &debits,
    )?;
    let keys: Vec<_> = claims
        .keys()
        .map(|tenant| values![tenant, replica])
        .collect();
    let others = sql.each(
        "SELECT CAST(coalesce(sum(fuel), 0) AS BIGINT) FROM airsl_leases
         WHERE tenant = ?1 AND replica != ?2",
        &keys,
    )?;
    let (mut leases, mut held, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    for ((tenant, claim), (balance, others)) in claims.iter().zip(balances.into_iter().zip(others))
    {
        let lease = claim.grant(first_number(balance)?, first_number(others)?, is_shared);
        match lease.ours {
            0 => ended.push(values![tenant, replica]),
            fuel => held.push(values![tenant, replica, fuel]),
        }
        leases.push(lease);
    }
    sql.each(
        "INSERT INTO airsl_leases VALUES (?1, ?2, ?3)
         ON CONFLICT (tenant, replica) DO UPDATE SET fuel = ?3",
        &held,
    )?;
    sql.each(
        "DELETE FROM airsl_leases WHERE tenant = ?1 AND replica = ?2",
        &ended,
    )?;
    if is_new {
        usage::add(sql, &statement.usage)?;
    }
    Ok(leases)
}

impl Store {
    /// `None` if the tenant has no account.
    pub async fn balance(&self, tenant: String) -> Result<Option<u64>, Fault> {
        self.read(move |sql| balance(sql, &tenant)).await
    }

    /// Opens the account if need be, and gives its balance. A known `key` adds nothing.
    pub async fn refill(
        &self,
        tenant: String,
        fuel: u64,
        key: Option<String>,
    ) -> Result<u64, Fault> {
        self.write(move |sql| {
            announce(sql, &tenant)?;
            if let Some(key) = &key {
                let earlier = "SELECT fuel FROM airsl_refills WHERE tenant = ?1 AND key = ?2";
                match sql.number(earlier, values![&tenant, key])? {
                    Some(same) if same == fuel => {
                        return balance(sql, &tenant)?.ok_or_else(damaged);
                    }
                    Some(other) => return Err(Fault::KeyReused(other)),
                    None => sql.rows(
                        "INSERT INTO airsl_refills VALUES (?1, ?2, ?3, ?4)",
                        values![&tenant, key, fuel, now()],
                    )?,
                };
            }
            let room = i64::MAX.unsigned_abs().checked_sub(fuel);
            let refilled = sql.number(
                "INSERT INTO airsl_accounts VALUES (?1, ?2)
                 ON CONFLICT (tenant) DO UPDATE SET balance = airsl_accounts.balance + ?2
                 WHERE airsl_accounts.balance <= ?3 RETURNING balance",
                values![&tenant, fuel, room.ok_or(Fault::BalanceOverflow)?],
            )?;
            refilled.ok_or(Fault::BalanceOverflow)
        })
        .await
    }

    /// Enters a statement, and gives a lease for each of its claims, in their order.
    pub async fn settle(&self, statement: Arc<Statement>) -> Result<Vec<Lease>, Fault> {
        let is_shared = self.is_shared();
        self.write(move |sql| settle(sql, &statement, is_shared))
            .await
    }

    /// The replicas that hold a lease, each with a count that grows while it is alive.
    pub async fn leaseholders(&self) -> Result<Vec<(String, u64)>, Fault> {
        self.read(|sql| {
            let rows = sql.rows(
                "SELECT replica, beats FROM airsl_replicas
                 WHERE replica IN (SELECT replica FROM airsl_leases)",
                values![],
            )?;
            let rows = rows.into_iter();
            rows.map(|mut row| Ok((row.text()?, row.number()?)))
                .collect()
        })
        .await
    }

    /// Ends a replica's leases, unless it has been heard from since its count was `beats`.
    pub async fn end_leases(&self, replica: String, beats: u64) -> Result<(), Fault> {
        self.write(move |sql| {
            let silent = sql.row(
                "UPDATE airsl_replicas SET beats = beats + 1
                 WHERE replica = ?1 AND beats = ?2 RETURNING beats",
                values![&replica, beats],
            )?;
            if silent.is_some() {
                let end = "DELETE FROM airsl_leases WHERE replica = ?1";
                sql.rows(end, values![&replica])?;
            }
            Ok(())
        })
        .await
    }

    /// Forgets a replica that will send no more statements.
    pub async fn retire(&self, replica: String) -> Result<(), Fault> {
        self.write(move |sql| {
            for forget in [
                "DELETE FROM airsl_replicas WHERE replica = ?1",
                "DELETE FROM airsl_leases WHERE replica = ?1",
            ] {
                sql.rows(forget, values![&replica])?;
            }
            Ok(())
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::service::store::UsageRange;

    fn statement(replica: &str, number: u64, spent: u64, wanted: u64) -> Arc<Statement> {
        let key = UsageKey {
            tenant: "acme".into(),
            hour: 0,
            plugin: String::new(),
            entry: "ok".into(),
        };
        let claim = Claim {
            spent,
            kept: 0,
            wanted,
        };
        Arc::new(Statement {
            replica: replica.into(),
            number,
            usage: [(
                key,
                Tally {
                    count: 1,
                    fuel: spent,
                },
            )]
            .into(),
            claims: [("acme".into(), claim)].into(),
        })
    }

    #[tokio::test]
    async fn a_statement_that_is_sent_again_is_billed_once() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path().join("service.db").as_os_str())
            .await
            .unwrap();
        store.refill("acme".into(), 100, None).await.unwrap();
        for _ in 0..2 {
            let leases = store.settle(statement("a", 1, 30, 1)).await.unwrap();
            assert_eq!(leases[0].ours, 70);
        }
        assert_eq!(store.balance("acme".into()).await.unwrap(), Some(70));
        let range = UsageRange {
            tenant: "acme".into(),
            hours: 0..1,
        };
        assert_eq!(store.usage_total(range).await.unwrap().fuel, 30);

        let leases = store.settle(statement("b", 1, 0, 1)).await.unwrap();
        assert_eq!((leases[0].ours, leases[0].others), (0, 70));
    }
}
