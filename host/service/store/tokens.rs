//! Tenants' tokens, of which only hashes are kept.

use super::Store;
use super::changes::announce;
use super::sql::{Fault, values};

pub type TokenHash = [u8; 32];

#[derive(Clone)]
pub struct StoredToken {
    pub id: String,
    pub label: String,
    pub created: u64,
}

impl Store {
    pub async fn add_token(
        &self,
        tenant: String,
        hash: TokenHash,
        token: StoredToken,
    ) -> Result<(), Fault> {
        self.write(move |sql| {
            sql.rows(
                "INSERT INTO airsl_tokens VALUES (?1, ?2, ?3, ?4, ?5)",
                values![
                    hash.to_vec(),
                    &tenant,
                    &token.id,
                    &token.label,
                    token.created
                ],
            )?;
            Ok(())
        })
        .await
    }

    pub async fn tenant_of_token(&self, hash: TokenHash) -> Result<Option<String>, Fault> {
        self.read(move |sql| {
            let owner = "SELECT tenant FROM airsl_tokens WHERE hash = ?1";
            let row = sql.row(owner, values![hash.to_vec()])?;
            row.map(|mut row| row.text()).transpose()
        })
        .await
    }

    pub async fn tokens(&self, tenant: String) -> Result<Vec<StoredToken>, Fault> {
        self.read(move |sql| {
            let all = "SELECT id, label, created FROM airsl_tokens WHERE tenant = ?1 ORDER BY id";
            let rows = sql.rows(all, values![&tenant])?.into_iter();
            rows.map(|mut row| {
                Ok(StoredToken {
                    id: row.text()?,
                    label: row.text()?,
                    created: row.number()?,
                })
            })
            .collect()
        })
        .await
    }

    /// Says whether there was such a token.
    pub async fn revoke_token(&self, tenant: String, id: String) -> Result<bool, Fault> {
        self.write(move |sql| {
            announce(sql, &tenant)?;
            let remove = "DELETE FROM airsl_tokens WHERE tenant = ?1 AND id = ?2 RETURNING id";
            Ok(sql.row(remove, values![&tenant, &id])?.is_some())
        })
        .await
    }
}
