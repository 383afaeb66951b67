-- Every BLOB is MessagePack with named fields.

CREATE TABLE events (
  sequence INTEGER PRIMARY KEY,
  event_id TEXT NOT NULL UNIQUE,
  event    BLOB NOT NULL
);

-- Unfinished work. A worker reads each queue once, by ticket, so a ticket is never reused.
CREATE TABLE jobs (
  ticket   INTEGER PRIMARY KEY AUTOINCREMENT,
  queue    TEXT NOT NULL,
  sequence INTEGER NOT NULL,
  place    INTEGER NOT NULL,
  places   INTEGER NOT NULL
);
CREATE INDEX jobs_by_queue ON jobs (queue);

CREATE TABLE runs (
  sequence INTEGER NOT NULL,
  key      TEXT NOT NULL,
  handled  INTEGER NOT NULL,
  run      BLOB NOT NULL,
  UNIQUE (sequence, key)
);

CREATE TABLE entries (
  kind  TEXT NOT NULL,
  key   TEXT NOT NULL,
  value BLOB NOT NULL,
  UNIQUE (kind, key)
);
