//! Where conversations are kept.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{AgentError, Message, Role, async_trait};
use crate::HostResult;
use crate::plumbing::database::{Database, DatabaseError, Schema};

const SCHEMA: Schema = Schema {
    // The released files carry no mark.
    application_id: 0,
    steps: &[VERSION_1],
    mode: 0o644,
};
const VERSION_1: &str = "
    CREATE TABLE sessions (id TEXT PRIMARY KEY, session TEXT NOT NULL);
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        session_id TEXT NOT NULL REFERENCES sessions,
        created_us INTEGER NOT NULL,
        message TEXT NOT NULL
    );
    CREATE INDEX messages_by_session ON messages (session_id, id);
    CREATE TABLE interfaces (name TEXT PRIMARY KEY, session_id TEXT NOT NULL REFERENCES sessions);
";
/// Made on first use and with no new version, since earlier releases can ignore it.
const RECORDS: &str = "
    CREATE TABLE IF NOT EXISTS records (
        session_id TEXT NOT NULL REFERENCES sessions,
        name TEXT NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (session_id, name)
    );
";

/// A conversation, and what is needed to resume it. A store may keep it in its serialized form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Session {
    /// Unique among conversations.
    pub id: String,
    /// The name that the agent runs under.
    pub agent: String,
    /// What `build` is given.
    pub args: BTreeMap<String, String>,
    /// The conversation that caused this one.
    pub trigger_session_id: Option<String>,
    /// 0, or 1 for a spawned child.
    pub depth: u32,
}

/// A message, and when it was stored.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredMessage {
    /// The message.
    pub message: Message,
    /// When it was stored.
    pub created_at: SystemTime,
}

impl StoredMessage {
    /// A record with these fields.
    pub fn new(message: Message, created_at: SystemTime) -> Self {
        Self {
            message,
            created_at,
        }
    }
}

/// The conversation that a user interface shows at present.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct InterfaceSession {
    /// The interface's name.
    pub interface: String,
    /// The conversation.
    pub session_id: String,
}

impl InterfaceSession {
    /// A record with these fields.
    pub fn new(interface: impl Into<String>, session_id: impl Into<String>) -> Self {
        Self {
            interface: interface.into(),
            session_id: session_id.into(),
        }
    }
}

/// Storage for conversations. The default is [`SqliteConversations`], in the workspace.
#[async_trait]
pub trait ConversationStore: Send + Sync {
    /// Starts a conversation.
    async fn create(&self, session: &Session) -> HostResult<()>;

    /// Finds a conversation.
    async fn session(&self, id: &str) -> HostResult<Option<Session>>;

    /// Adds all of the messages, or none. An unknown conversation is an error.
    async fn append(&self, id: &str, messages: &[Message], time: SystemTime) -> HostResult<()>;

    /// The messages, oldest first. An unknown conversation has none.
    async fn messages(&self, id: &str) -> HostResult<Vec<StoredMessage>>;

    /// Makes a conversation the active one of an interface.
    async fn attach(&self, interface: &str, id: &str) -> HostResult<()>;

    /// The active conversation of each interface.
    async fn interface_sessions(&self) -> HostResult<Vec<InterfaceSession>>;

    /// The newest `most` conversations, of one agent or of all, newest first. By default it fails.
    async fn sessions(&self, agent: Option<&str>, most: usize) -> HostResult<Vec<Session>> {
        let _ = (agent, most);
        Err("this conversation store cannot list its conversations".into())
    }

    /// Keeps a text beside a conversation, in the place of any of that name: its to-do list, its
    /// compacted history or its outcome. By default it is dropped, and a resume does without.
    async fn set_record(&self, id: &str, name: &str, text: &str) -> HostResult<()> {
        let _ = (id, name, text);
        Ok(())
    }

    /// What [`set_record`](Self::set_record) kept.
    async fn record(&self, id: &str, name: &str) -> HostResult<Option<String>> {
        let _ = (id, name);
        Ok(None)
    }

    /// How many messages were stored after `time`.
    async fn count_since(&self, id: &str, time: SystemTime) -> HostResult<u64> {
        Ok(self
            .messages(id)
            .await?
            .iter()
            .filter(|stored| stored.created_at > time)
            .count() as u64)
    }

    /// When the last message that is not a system one was stored. The scheduler asks on every tick.
    ///
    /// Notifications must not count, or idle entries that report would re-arm each other for ever.
    async fn latest(&self, id: &str) -> HostResult<Option<SystemTime>> {
        Ok(self
            .messages(id)
            .await?
            .iter()
            .rfind(|stored| stored.message.role != Role::System)
            .map(|stored| stored.created_at))
    }
}

/// Conversations in an SQLite file, which several processes may share.
#[derive(Clone, Debug)]
pub struct SqliteConversations(Database);

fn microseconds(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_micros().try_into().unwrap_or(i64::MAX)
}

fn from_microseconds(count: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(count.try_into().unwrap_or_default())
}

impl SqliteConversations {
    /// Opens or creates the file. One written by a newer version is refused.
    pub fn open(file: impl AsRef<Path>) -> Result<Self, AgentError> {
        let file = file.as_ref();
        let database = Database::open(file, &SCHEMA).map_err(|cause| {
            let cause = match cause {
                DatabaseError::Version { found, known } => {
                    format!("its schema version is {found}, and this program reads {known}")
                }
                other => other.to_string(),
            };
            AgentError::Store(
                format!(
                    "cannot open the conversations in `{}`: {cause}",
                    file.display()
                )
                .into(),
            )
        })?;
        Ok(Self(database))
    }

    async fn read<T: Send + 'static>(
        &self,
        id: &str,
        work: impl FnOnce(&Connection, &str) -> HostResult<T> + Send + 'static,
    ) -> HostResult<T> {
        let id = id.to_owned();
        self.0.read(move |db| work(db, &id)).await
    }

    async fn write(
        &self,
        id: &str,
        work: impl FnOnce(&Connection, &str) -> HostResult<()> + Send + 'static,
    ) -> HostResult<()> {
        let id = id.to_owned();
        self.0.write(move |db| work(db, &id)).await
    }
}

#[async_trait]
impl ConversationStore for SqliteConversations {
    async fn create(&self, session: &Session) -> HostResult<()> {
        let text = serde_json::to_string(session)?;
        self.write(&session.id, move |db, id| {
            db.execute("INSERT INTO sessions VALUES (?, ?)", [id, &text])?;
            Ok(())
        })
        .await
    }

    async fn session(&self, id: &str) -> HostResult<Option<Session>> {
        self.read(id, |db, id| {
            let text: Option<String> = db
                .query_row("SELECT session FROM sessions WHERE id = ?", [id], |row| {
                    row.get(0)
                })
                .optional()?;
            Ok(text.map(|text| serde_json::from_str(&text)).transpose()?)
        })
        .await
    }

    async fn append(&self, id: &str, messages: &[Message], time: SystemTime) -> HostResult<()> {
        let texts = messages
            .iter()
            .map(serde_json::to_string)
            .collect::<Result<Vec<_>, _>>()?;
        self.write(id, move |db, id| {
            if !db
                .prepare("SELECT 1 FROM sessions WHERE id = ?")?
                .exists([id])?
            {
                return Err(format!("there is no conversation `{id}`").into());
            }
            for text in texts {
                db.prepare_cached(
                    "INSERT INTO messages (session_id, created_us, message) VALUES (?, ?, ?)",
                )?
                .execute(params![id, microseconds(time), text])?;
            }
            Ok(())
        })
        .await
    }

    async fn messages(&self, id: &str) -> HostResult<Vec<StoredMessage>> {
        self.read(id, |db, id| {
            db.prepare("SELECT message, created_us FROM messages WHERE session_id = ? ORDER BY id")?
                .query_and_then([id], |row| {
                    let message = serde_json::from_str(row.get_ref(0)?.as_str()?)?;
                    Ok(StoredMessage::new(message, from_microseconds(row.get(1)?)))
                })?
                .collect()
        })
        .await
    }

    async fn attach(&self, interface: &str, id: &str) -> HostResult<()> {
        let interface = interface.to_owned();
        self.write(id, move |db, id| {
            db.execute(
                "INSERT OR REPLACE INTO interfaces VALUES (?, ?)",
                [&interface, id],
            )?;
            Ok(())
        })
        .await
    }

    async fn interface_sessions(&self) -> HostResult<Vec<InterfaceSession>> {
        self.read("", |db, _| {
            db.prepare("SELECT name, session_id FROM interfaces ORDER BY name")?
                .query_and_then([], |row| {
                    Ok(InterfaceSession {
                        interface: row.get(0)?,
                        session_id: row.get(1)?,
                    })
                })?
                .collect()
        })
        .await
    }

    async fn sessions(&self, agent: Option<&str>, most: usize) -> HostResult<Vec<Session>> {
        let (agent, most) = (
            agent.map(str::to_owned),
            i64::try_from(most).unwrap_or(i64::MAX),
        );
        self.read("", move |db, _| {
            let query = "SELECT session FROM sessions WHERE ?1 IS NULL OR session ->> 'agent' = ?1
                         ORDER BY rowid DESC LIMIT ?2";
            db.prepare(query)?
                .query_and_then(params![agent, most], |row| {
                    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?)
                })?
                .collect()
        })
        .await
    }

    async fn set_record(&self, id: &str, name: &str, text: &str) -> HostResult<()> {
        let (name, text) = (name.to_owned(), text.to_owned());
        self.write(id, move |db, id| {
            db.execute_batch(RECORDS)?;
            db.execute(
                "INSERT OR REPLACE INTO records VALUES (?, ?, ?)",
                [id, &name, &text],
            )?;
            Ok(())
        })
        .await
    }

    async fn record(&self, id: &str, name: &str) -> HostResult<Option<String>> {
        let name = name.to_owned();
        self.read(id, move |db, id| {
            let table = "SELECT 1 FROM sqlite_schema WHERE name = 'records'";
            if !db.prepare(table)?.exists([])? {
                return Ok(None);
            }
            let query = "SELECT record FROM records WHERE session_id = ? AND name = ?";
            Ok(db
                .query_row(query, [id, &name], |row| row.get(0))
                .optional()?)
        })
        .await
    }

    async fn count_since(&self, id: &str, time: SystemTime) -> HostResult<u64> {
        self.read(id, move |db, id| {
            let query = "SELECT count(*) FROM messages WHERE session_id = ? AND created_us > ?";
            Ok(db
                .query_row(query, params![id, microseconds(time)], |row| {
                    row.get::<_, i64>(0)
                })?
                .try_into()?)
        })
        .await
    }

    async fn latest(&self, id: &str) -> HostResult<Option<SystemTime>> {
        self.read(id, |db, id| {
            let query = "SELECT created_us FROM messages
                         WHERE session_id = ? AND message ->> 'role' != 'system'
                         ORDER BY id DESC LIMIT 1";
            Ok(db
                .query_row(query, [id], |row| row.get(0))
                .optional()?
                .map(from_microseconds))
        })
        .await
    }
}
