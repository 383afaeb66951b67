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
    Backend, Changes, Counts, DELAYED, Detour, Edit, FORMAT, Job, ROUTER, Routing, Spent, Table,
    decode, encode, other_format,
};
use super::stored::{StoredEvent, StoredRun};
use crate::events::error::{internal, invalid};
use crate::events::records::Place;
use crate::events::{Error, ErrorKind, Event, Record, Result, RunRecord, lock, now};
use crate::plumbing::database::{Database, DatabaseError, Schema, files_of};

const SCHEMA: Schema = Schema {
    application_id: i32::from_be_bytes(*b"AiEv"),
    steps: &[include_str!("schema.sql"), include_str!("schema-2.sql")],
    mode: 0o644,
};
const _: () = assert!(SCHEMA.steps.len() == FORMAT as usize);
/// A reader cannot migrate a file, and uses nothing that later versions added.
const FIRST_SCHEMA: Schema = Schema {
    steps: SCHEMA.steps.split_at(1).0,
    ..SCHEMA
};
/// Whoever looks at the lock holds it for an instant, so a worker tries this many times.
const CLAIM_TRIES: u32 = 20;
const CLAIM_PAUSE: Duration = Duration::from_millis(25);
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
                true => match Database::open_read_only(path, &SCHEMA) {
                    Err(DatabaseError::Version { found: 1, .. }) => {
                        Database::open_read_only(path, &FIRST_SCHEMA)?
                    }
                    opened => opened?,
                },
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

    fn lock_path(&self) -> Option<PathBuf> {
        Some(self.path.as_ref()?.with_added_extension("lock"))
    }

    /// False if another worker has the claim.
    fn try_claim(&self) -> Result<bool> {
        let mut worker = lock(&self.worker);
        if worker.is_some() {
            return Ok(false);
        }
        let file = self
            .lock_path()
            .map(File::create)
            .transpose()
            .map_err(internal)?;
        match file.as_ref().map_or(Ok(()), File::try_lock) {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(cause)) => return Err(internal(cause)),
        }
        *worker = Some(Worker {
            _lock: file,
            queues: HashMap::new(),
        });
        Ok(true)
    }

    async fn number(&self, sql: &'static str) -> Result<u64> {
        let rows = self.select(sql, (), |row| unsigned(row, 0)).await?;
        Ok(rows.into_iter().sum())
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

fn enqueue(
    connection: &Connection,
    queue: &str,
    sequence: u64,
    place: Place,
    detour: &Detour,
) -> Attempt<()> {
    let sql = "INSERT INTO jobs (queue, sequence, place, places, due, detour)
               VALUES (?, ?, ?, ?, ?, ?)";
    let row = (
        queue,
        signed(sequence),
        signed(place.index),
        signed(place.of),
        (queue == DELAYED).then(|| signed(detour.due)),
        (!detour.is_none()).then(|| encode(detour)).transpose()?,
    );
    execute(connection, sql, row).map(drop)
}

fn remove(connection: &Connection, spent: &[Spent]) -> Attempt<()> {
    let sequences = || spent.iter().map(|spent| spent.record.sequence);
    let list = serde_json::Value::from_iter(sequences()).to_string();
    for table in ["events", "runs", "jobs"] {
        let sql = format!("DELETE FROM {table} WHERE sequence IN (SELECT value FROM json_each(?))");
        execute(connection, &sql, (&list,))?;
    }
    for Spent { record, tables } in spent {
        for table in tables {
            execute(
                connection,
                DELETE_ENTRY,
                (table.name(), &record.event.event_id),
            )?;
        }
    }
    let sql = "UPDATE pruned SET last_sequence = max(last_sequence, ?)";
    execute(connection, sql, (signed(sequences().max().unwrap_or(0)),)).map(drop)
}

fn append(connection: &Connection, event: &Event, routing: Routing) -> Attempt<Option<u64>> {
    let sql = "INSERT OR IGNORE INTO events VALUES (
                 1 + max(ifnull((SELECT max(sequence) FROM events), 0), (SELECT last_sequence FROM pruned)),
                 ?, ?)";
    let stored = encode(&StoredEvent::new(event))?;
    if execute(connection, sql, (&event.event_id, stored))? == 0 {
        return Ok(None);
    }
    let sequence = connection.last_insert_rowid().unsigned_abs();
    if routing == Routing::ByWorker {
        enqueue(
            connection,
            ROUTER,
            sequence,
            Place::ONLY,
            &Detour::default(),
        )?;
    }
    Ok(Some(sequence))
}

const GET_ENTRY: &str = "SELECT value FROM entries WHERE kind = ? AND key = ?";
const DELETE_ENTRY: &str = "DELETE FROM entries WHERE kind = ? AND key = ?";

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

    async fn length(&self) -> Result<u64> {
        self.number("SELECT count(*) FROM events").await
    }

    async fn bytes(&self) -> Result<u64> {
        let sql = "SELECT ifnull(sum(length(event)), 0) FROM events
                   UNION ALL SELECT ifnull(sum(length(run)), 0) FROM runs";
        self.number(sql).await
    }

    fn bytes_of(&self, record: &Record) -> Result<u64> {
        let mut bytes = encode(&StoredEvent::new(&record.event))?.len();
        for run in &record.runs {
            bytes += encode(&StoredRun::new(run))?.len();
        }
        Ok(bytes as u64)
    }

    async fn remove(&self, spent: Vec<Spent>) -> Result<()> {
        self.write(move |connection| remove(connection, &spent))
            .await
    }

    fn secret_files(&self) -> Vec<PathBuf> {
        let database = self.path.iter().flat_map(|path| files_of(path));
        database.chain(self.lock_path()).collect()
    }

    async fn claim(&self) -> Result<bool> {
        for _ in 0..CLAIM_TRIES {
            if self.try_claim()? {
                return Ok(true);
            }
            tokio::time::sleep(CLAIM_PAUSE).await;
        }
        let advice = "for several workers, use a nats:// store";
        Err(ErrorKind::Conflict.because(format!("another worker is serving this store; {advice}")))
    }

    fn is_claimed(&self) -> Option<bool> {
        match File::open(self.lock_path()?).ok()?.try_lock_shared() {
            Ok(()) => Some(false),
            Err(TryLockError::WouldBlock) => Some(true),
            Err(TryLockError::Error(_)) => None,
        }
    }

    async fn take(&self, queue: &str, limit: usize) -> Result<Vec<Job>> {
        let reader = self.reader(queue, |reader| reader.clone());
        let reader = reader.ok_or_else(|| internal("the store has not been claimed"))?;
        const NEXT: &str = "SELECT event, sequence, ticket, place, places, detour
                            FROM jobs JOIN events USING (sequence)
                            WHERE queue = ? AND ticket > ? ORDER BY ticket LIMIT ?";
        // Its one reader commits each batch before it takes the next, so it needs no bookmark.
        const DUE: &str = "SELECT event, sequence, ticket, place, places, detour
                           FROM jobs INDEXED BY jobs_by_due JOIN events USING (sequence)
                           WHERE queue = ? AND due <= ? ORDER BY due, ticket LIMIT ?";
        let (sql, bound) = match queue {
            DELAYED => (DUE, signed(now())),
            _ => (NEXT, reader.last_ticket),
        };
        let job = |row: &Row| {
            let stored: StoredEvent = decode(&blob(row)?)?;
            let detour: Option<Vec<u8>> = row.get(5)?;
            Ok(Job {
                detour: detour
                    .as_deref()
                    .map(decode)
                    .transpose()?
                    .unwrap_or_default(),
                ticket: unsigned(row, 2)?,
                place: Place {
                    index: unsigned(row, 3)? as usize,
                    of: unsigned(row, 4)? as usize,
                },
                ..stored.into_job(unsigned(row, 1)?)
            })
        };
        let wanted = (queue.to_owned(), bound, signed(limit));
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

    fn take_warnings(&self) -> Vec<String> {
        Vec::new()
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
                enqueue(connection, queue, job.sequence, job.place, &job.detour)?;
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
                    execute(connection, DELETE_ENTRY, (kind, key))?;
                }
            }
            Ok(())
        })
        .await
    }
}
