//! The little that the service needs of a database, so that each statement is written once.

/// Why the store did not do what was asked. Nothing has changed, unless it is `Unavailable`.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// For the operator's eyes only. A write may or may not have been made.
    #[error("{0}")]
    Unavailable(String),
    #[error("this tenant may store at most {0} plugins (service.plugins in its policy)")]
    TooManyPlugins(u64),
    #[error("this Idempotency-Key was used for a refill of {0}")]
    KeyReused(u64),
    #[error("the balance would pass {}", i64::MAX)]
    BalanceOverflow,
}

impl Fault {
    pub fn unavailable(cause: impl ToString) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

/// A parameter or a column. The schema has no nulls.
#[derive(Clone, Debug)]
pub enum Value {
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$(super::sql::Value::from($value)),*] };
}
pub(super) use values;

/// One row, whose columns are taken from left to right.
pub struct Row(std::vec::IntoIter<Value>);

impl Row {
    pub fn new(columns: Vec<Value>) -> Self {
        Self(columns.into_iter())
    }

    pub fn number(&mut self) -> Result<u64, Fault> {
        match self.0.next() {
            Some(Value::Integer(number)) => number.try_into().map_err(|_| damaged()),
            _ => Err(damaged()),
        }
    }

    pub fn text(&mut self) -> Result<String, Fault> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(damaged()),
        }
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>, Fault> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(damaged()),
        }
    }
}

pub fn damaged() -> Fault {
    Fault::unavailable("a row does not hold what the schema says")
}

/// A connection, on a thread that may block. Parameters are written `?1`, `?2` and so on.
pub trait Sql {
    /// Runs a statement once for each set of parameters, in order and with one wait for them all.
    fn each(&mut self, statement: &str, sets: &[Vec<Value>]) -> Result<Vec<Vec<Row>>, Fault>;

    fn rows(&mut self, statement: &str, values: Vec<Value>) -> Result<Vec<Row>, Fault> {
        Ok(self.each(statement, &[values])?.pop().unwrap_or_default())
    }

    fn row(&mut self, statement: &str, values: Vec<Value>) -> Result<Option<Row>, Fault> {
        Ok(self.rows(statement, values)?.pop())
    }

    /// The first column of the only row, if there is one.
    fn number(&mut self, statement: &str, values: Vec<Value>) -> Result<Option<u64>, Fault> {
        let row = self.row(statement, values)?;
        row.map(|mut row| row.number()).transpose()
    }
}
