//! The feed that tells each replica which tenants' rows have changed.

use super::Store;
use super::sql::{Fault, Sql, damaged, values};

/// Takes the next revision for a change to `tenant`.
///
/// The counter's row stays locked until the commit. So these changes take turns, and revisions
/// become visible in order.
pub(super) fn announce(sql: &mut dyn Sql, tenant: &str) -> Result<u64, Fault> {
    let next = "UPDATE airsl_revision SET revision = revision + 1 RETURNING revision";
    let revision = sql.number(next, values![])?.ok_or_else(damaged)?;
    sql.rows(
        "INSERT INTO airsl_changes VALUES (?1, ?2) ON CONFLICT (tenant) DO UPDATE SET revision = ?2",
        values![tenant, revision],
    )?;
    Ok(revision)
}

impl Store {
    /// Whether anything was ever stored for `tenant`. A plugin or an account leaves a change.
    pub async fn knows_tenant(&self, tenant: String) -> Result<bool, Fault> {
        self.read(move |sql| {
            let found = sql.row(
                "SELECT tenant FROM airsl_changes WHERE tenant = ?1
                 UNION ALL SELECT tenant FROM airsl_tokens WHERE tenant = ?1
                 UNION ALL SELECT tenant FROM airsl_usage WHERE tenant = ?1 LIMIT 1",
                values![&tenant],
            )?;
            Ok(found.is_some())
        })
        .await
    }

    /// Each tenant that has changed since `revision`, with its latest revision.
    pub async fn changes_since(&self, revision: u64) -> Result<Vec<(String, u64)>, Fault> {
        self.read(move |sql| {
            let changed = "SELECT tenant, revision FROM airsl_changes WHERE revision > ?1";
            let rows = sql.rows(changed, values![revision])?.into_iter();
            rows.map(|mut row| Ok((row.text()?, row.number()?)))
                .collect()
        })
        .await
    }
}
