//! The service's statements on PostgreSQL.

use futures::future::try_join_all;
use tokio::runtime::Handle;
use tokio_postgres::types::{ToSql, Type};

use super::sql::{Fault, Row, Sql, Value};
use crate::plumbing::reactor::off_executor;
use crate::service::postgres::{Pool, Schema, Session, Trouble};

pub const SCHEMA: Schema = Schema {
    name: "service",
    steps: &[include_str!("schema.sql")],
};

impl From<Trouble> for Fault {
    fn from(trouble: Trouble) -> Self {
        Self::unavailable(trouble)
    }
}

/// Does `work` to its end even if this future is dropped.
pub async fn run<T: Send + 'static>(
    pool: &Pool,
    in_transaction: bool,
    work: impl FnOnce(&mut dyn Sql) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let mut blocking = Blocking {
        session: pool.session().await?,
        runtime: Handle::current(),
    };
    let task = off_executor(move || {
        if !in_transaction {
            return work(&mut blocking);
        }
        blocking.runtime.block_on(blocking.session.begin())?;
        let result = work(&mut blocking);
        blocking.runtime.block_on(blocking.session.end(result))
    });
    task.await.map_err(Fault::unavailable)?
}

struct Blocking {
    session: Session,
    runtime: Handle,
}

impl Value {
    fn parameter(&self) -> &(dyn ToSql + Sync) {
        match self {
            Self::Integer(number) => number,
            Self::Text(text) => text,
            Self::Bytes(bytes) => bytes,
        }
    }

    fn sql_type(&self) -> Type {
        match self {
            Self::Integer(_) => Type::INT8,
            Self::Text(_) => Type::TEXT,
            Self::Bytes(_) => Type::BYTEA,
        }
    }
}

fn convert(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let columns = row.columns().iter().enumerate();
    let values = columns.map(|(index, column)| match *column.type_() {
        Type::INT8 => row.try_get(index).map(Value::Integer),
        Type::BYTEA => row.try_get(index).map(Value::Bytes),
        _ => row.try_get(index).map(Value::Text),
    });
    values.collect::<Result<_, _>>().map(Row::new)
}

impl Sql for Blocking {
    fn each(&mut self, statement: &str, sets: &[Vec<Value>]) -> Result<Vec<Vec<Row>>, Fault> {
        let Some(first) = sets.first() else {
            return Ok(Vec::new());
        };
        let types: Vec<_> = first.iter().map(Value::sql_type).collect();
        let statement = statement.replace('?', "$");
        let exchange = self.session.exchange(|client| async move {
            let statement = &client.prepare_typed_cached(&statement, &types).await?;
            let queries = sets.iter().map(|values| async move {
                let parameters: Vec<_> = values.iter().map(Value::parameter).collect();
                let rows = client.query(statement, &parameters).await?;
                rows.iter().map(convert).collect::<Result<Vec<_>, _>>()
            });
            // A query is sent when it is first polled, and this polls them in order.
            try_join_all(queries).await
        });
        Ok(self.runtime.block_on(exchange)?)
    }
}
