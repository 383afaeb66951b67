//! A store in SQLite: in memory, or in a file that many processes write and one serves.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, Params, Row};
use tokio::sync::Notify;

use super::backend::{
    Backend, Changes, Counts, Edit, FORMAT, Job, ROUTER, Routing, Table, decode, encode,
    other_format,
};
use super::stored::{StoredEvent, StoredRun};
use crate::events::error::{internal, invalid};
use crate::events::records::Place;
use crate::events::{Error, ErrorKind, Event, Result, RunRecord, lock};
use crate::plumbing::database::{Database, DatabaseError, Schema};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"AiEv"),
    steps: &[include_str!("schema.sql")],
    mode: 0o644,
};
const _: () = assert!(SCHEMA.steps.len() == FORMAT as usize);
/// How soon a worker sees what another process has published.
const ROUTER_POLL: Duration = Duration::from_millis(25);
/// The other queues are filled by the worker itself, which wakes their readers.
const QUEUE_POLL: Duration = Duration::from_millis(100);

pub struct Sqlite {
    database: Database,
    path: Option<PathBuf>,
    worker: Mutex<Option<Worker>>,
}

struct Worker {
    /// The system unlocks it however the process ends.
    _lock: Option<File>,
    queues: HashMap<String, Reader>,
}

#[derive(Clone, Default)]
struct Reader {
    last_ticket: i64,
    wake: Arc<Notify>,
}

/// Keeps rusqlite's error out of the public one's conversions.
struct Fault(Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        let kind = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DiskFull) => ErrorKind::Unavailable,
            Some(ErrorCode::NotADatabase | ErrorCode::CannotOpen) => ErrorKind::InvalidArgument,
            _ => ErrorKind::Internal,
        };
        Self(kind.because(format!("SQLite: {cause}")))
    }
}

impl From<DatabaseError> for Fault {
    fn from(cause: DatabaseError) -> Self {
        Self(match cause {
            DatabaseError::Sqlite(cause) => return cause.into(),
            DatabaseError::Io(cause) => invalid(cause.to_string()),
            DatabaseError::Blank => ErrorKind::NotFound.because("the file holds no store"),
            DatabaseError::Foreign => invalid("this database is not an event store"),
            DatabaseError::Version { found, .. } => other_format(found),
            DatabaseError::Abandoned => internal(cause),
        })
    }
}

type Attempt<T> = Result<T, Fault>;

impl Sqlite {
    pub fn in_memory() -> Result<Self> {
        let database = Database::in_memory(&SCHEMA).map_err(|cause| Fault::from(cause).0)?;
        Ok(Self::new(database, None))
    }

    pub fn open(path: &Path, read_only: bool) -> Result<Self> {
        let open = || {
            let database = match read_only {
                true if !path.exists() => {
                    return Err(ErrorKind::NotFound.because("there is no such store").into());
                }
                true => Database::open_read_only(path, &SCHEMA)?,
                false => Database::open(path, &SCHEMA)?,
            };
            let real = path.canonicalize().map_err(internal)?;
            Ok(Self::new(database, Some(real)))
        };
        open().map_err(|Fault(error)| error.within(&path.to_string_lossy()))
    }

    fn new(database: Database, path: Option<PathBuf>) -> Self {
        Self {
            database,
            path,
            worker: Mutex::new(None),
        }
    }

    async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        self.database.read(work).await.map_err(|Fault(error)| error)
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        self.database
            .write(work)
            .await
            .map_err(|Fault(error)| error)
    }

    async fn select<T: Send + 'static>(
        &self,
        sql: &'static str,
        parameters: impl Params + Send + 'static,
        convert: fn(&Row) -> Attempt<T>,
    ) -> Result<Vec<T>> {
        self.query(move |connection| {
            let mut statement = connection.prepare_cached(sql)?;
            statement.query_and_then(parameters, convert)?.collect()
        })
        .await
    }

    fn reader<T>(&self, queue: &str, with: impl FnOnce(&mut Reader) -> T) -> Option<T> {
        let mut worker = lock(&self.worker);
        Some(with(
            worker.as_mut()?.queues.entry(queue.into()).or_default(),
        ))
    }

    fn wake(&self, queue: &str) {
        self.reader(queue, |reader| reader.wake.notify_one());
    }
}

fn execute(connection: &Connection, sql: &str, parameters: impl Params) -> Attempt<usize> {
    Ok(connection.prepare_cached(sql)?.execute(parameters)?)
}

fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn unsigned(row: &Row, column: usize) -> Attempt<u64> {
    Ok(row.get::<_, i64>(column)?.unsigned_abs())
}

fn blob(row: &Row) -> Attempt<Vec<u8>> {
    Ok(row.get(0)?)
}

/// From a row that starts with `event, sequence`.
fn log_entry(row: &Row) -> Attempt<(u64, Event)> {
    let stored: StoredEvent = decode(&blob(row)?)?;
    Ok((unsigned(row, 1)?, stored.into_event()))
}

fn enqueue(connection: &Connection, queue: &str, sequence: u64, place: Place) -> Attempt<()> {
    let sql = "INSERT INTO jobs (queue, sequence, place, places) VALUES (?, ?, ?, ?)";
    let row = (
        queue,
        signed(sequence),
        signed(place.index),
        signed(place.of),
    );
    execute(connection, sql, row).map(drop)
}

fn append(connection: &Connection, event: &Event, routing: Routing) -> Attempt<Option<u64>> {
    let sql = "INSERT OR IGNORE INTO events (event_id, event) VALUES (?, ?)";
    let stored = encode(&StoredEvent::new(event))?;
    if execute(connection, sql, (&event.event_id, stored))? == 0 {
        return Ok(None);
    }
    let sequence = connection.last_insert_rowid().unsigned_abs();
    if routing == Routing::ByWorker {
        enqueue(connection, ROUTER, sequence, Place::ONLY)?;
    }
    Ok(Some(sequence))
}

const GET_ENTRY: &str = "SELECT value FROM entries WHERE kind = ? AND key = ?";

#[async_trait]
impl Backend for Sqlite {
    async fn append(&self, events: Vec<Event>, routing: Routing) -> Result<Vec<Option<u64>>> {
        let appended = self.write(move |connection| {
            events
                .iter()
                .map(|event| append(connection, event, routing))
                .collect()
        });
        appended.await.inspect(|_| self.wake(ROUTER))
    }

    async fn find(&self, event_id: &str) -> Result<Option<(u64, Event)>> {
        let sql = "SELECT event, sequence FROM events WHERE event_id = ?";
        Ok(self
            .select(sql, (event_id.to_owned(),), log_entry)
            .await?
            .pop())
    }

    async fn read(&self, from: u64, limit: usize) -> Result<Vec<(u64, Event)>> {
        let sql =
            "SELECT event, sequence FROM events WHERE sequence >= ? ORDER BY sequence LIMIT ?";
        self.select(sql, (signed(from), signed(limit)), log_entry)
            .await
    }

    async fn runs(&self, sequence: u64) -> Result<Vec<RunRecord>> {
        let sql = "SELECT run FROM runs WHERE sequence = ?";
        let run = |row: &Row| Ok(decode::<StoredRun>(&blob(row)?)?.into_run());
        self.select(sql, (signed(sequence),), run).await
    }

    async fn counts(&self) -> Result<Counts> {
        let sql = "SELECT (SELECT count(*) FROM events),
                          count(*) FILTER (WHERE acked), count(*) FILTER (WHERE NOT acked)
                   FROM (SELECT min(handled) AS acked FROM runs GROUP BY sequence)";
        self.query(move |connection| {
            connection.query_row_and_then(sql, (), |row| {
                Ok(Counts {
                    records: unsigned(row, 0)?,
                    acked: unsigned(row, 1)?,
                    failed: unsigned(row, 2)?,
                })
            })
        })
        .await
    }

    async fn claim(&self) -> Result<bool> {
        let taken = || {
            let advice = "for several workers, use a nats:// store";
            ErrorKind::Conflict.because(format!("another worker is serving this store; {advice}"))
        };
        let mut worker = lock(&self.worker);
        if worker.is_some() {
            return Err(taken());
        }
        let lock_file = |path: &PathBuf| {
            let file = File::create(path.with_added_extension("lock")).map_err(internal)?;
            match file.try_lock() {
                Ok(()) => Ok(file),
                Err(TryLockError::WouldBlock) => Err(taken()),
                Err(TryLockError::Error(cause)) => Err(internal(cause)),
            }
        };
        *worker = Some(Worker {
            _lock: self.path.as_ref().map(lock_file).transpose()?,
            queues: HashMap::new(),
        });
        Ok(true)
    }

    async fn take(&self, queue: &str, limit: usize) -> Result<Vec<Job>> {
        let reader = self.reader(queue, |reader| reader.clone());
        let reader = reader.ok_or_else(|| internal("the store has not been claimed"))?;
        let sql =
            "SELECT event, sequence, ticket, place, places FROM jobs JOIN events USING (sequence)
                   WHERE queue = ? AND ticket > ? ORDER BY ticket LIMIT ?";
        let job = |row: &Row| {
            let (sequence, event) = log_entry(row)?;
            Ok(Job {
                ticket: unsigned(row, 2)?,
                place: Place {
                    index: unsigned(row, 3)? as usize,
                    of: unsigned(row, 4)? as usize,
                },
                ..Job::new(sequence, event)
            })
        };
        let wanted = (queue.to_owned(), reader.last_ticket, signed(limit));
        let jobs = self.select(sql, wanted, job).await?;
        if let Some(last) = jobs.last() {
            self.reader(queue, |reader| reader.last_ticket = signed(last.ticket));
        } else {
            let pause = if queue == ROUTER {
                ROUTER_POLL
            } else {
                QUEUE_POLL
            };
            // Woken or not, the caller looks again.
            let _ = tokio::time::timeout(pause, reader.wake.notified()).await;
        }
        Ok(jobs)
    }

    async fn commit(&self, changes: &Arc<Changes>) -> Result<()> {
        let shared = Arc::clone(changes);
        self.write(move |connection| {
            for event in &shared.events {
                append(connection, event, Routing::ByWorker)?;
            }
            for (sequence, run) in &shared.runs {
                let stored = encode(&StoredRun::new(run))?;
                let row = (signed(*sequence), run.key(), run.is_handled(), stored);
                execute(connection, "REPLACE INTO runs VALUES (?, ?, ?, ?)", row)?;
            }
            for (queue, job) in &shared.jobs {
                enqueue(connection, queue, job.sequence, job.place)?;
            }
            for &ticket in &shared.done {
                execute(
                    connection,
                    "DELETE FROM jobs WHERE ticket = ?",
                    (signed(ticket),),
                )?;
            }
            Ok(())
        })
        .await?;
        let filled = changes.jobs.iter().map(|(queue, _)| queue.as_str());
        let filled: BTreeSet<_> = filled
            .chain(changes.events.first().map(|_| ROUTER))
            .collect();
        filled.into_iter().for_each(|queue| self.wake(queue));
        Ok(())
    }

    async fn keep_alive(&self) -> Result<()> {
        Ok(())
    }

    async fn release(&self) -> Result<()> {
        *lock(&self.worker) = None;
        Ok(())
    }

    async fn backlog(&self) -> Result<BTreeMap<String, u64>> {
        let sql = "SELECT queue, count(*) FROM jobs GROUP BY queue";
        let counts = self.select(sql, (), |row| Ok((row.get(0)?, unsigned(row, 1)?)));
        Ok(counts.await?.into_iter().collect())
    }

    async fn get(&self, table: Table, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self
            .select(GET_ENTRY, (table.name(), key.to_owned()), blob)
            .await?
            .pop())
    }

    async fn list(&self, table: Table) -> Result<Vec<Vec<u8>>> {
        let sql = "SELECT value FROM entries WHERE kind = ?";
        self.select(sql, (table.name(),), blob).await
    }

    async fn edit(&self, table: Table, edits: Vec<(String, Edit)>) -> Result<()> {
        self.write(move |connection| {
            for (key, edit) in edits {
                let (kind, mut get) = (table.name(), connection.prepare_cached(GET_ENTRY)?);
                let old = get.query_and_then((kind, &key), blob)?.next().transpose()?;
                if let Some(new) = edit(old.as_deref())? {
                    execute(
                        connection,
                        "REPLACE INTO entries VALUES (?, ?, ?)",
                        (kind, key, new),
                    )?;
                } else {
                    let sql = "DELETE FROM entries WHERE kind = ? AND key = ?";
                    execute(connection, sql, (kind, key))?;
                }
            }
            Ok(())
        })
        .await
    }
}
