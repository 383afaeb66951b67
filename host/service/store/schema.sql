-- Version 1 of the service's tables, for SQLite and PostgreSQL alike. Times are Unix seconds.

-- One row. Each change to a plugin, a token or an account takes the next revision.
CREATE TABLE airsl_revision (revision BIGINT NOT NULL);
INSERT INTO airsl_revision VALUES (0);
CREATE TABLE airsl_changes (tenant TEXT PRIMARY KEY, revision BIGINT NOT NULL);
CREATE INDEX airsl_changes_by_revision ON airsl_changes (revision);

CREATE TABLE airsl_plugins (
    tenant TEXT NOT NULL, name TEXT NOT NULL,
    version BIGINT NOT NULL, -- the one that serves
    revision BIGINT NOT NULL, -- of the switch to it
    PRIMARY KEY (tenant, name)
);
CREATE TABLE airsl_versions (
    tenant TEXT NOT NULL, name TEXT NOT NULL, version BIGINT NOT NULL,
    created BIGINT NOT NULL, bytes BIGINT NOT NULL, lifetime TEXT NOT NULL,
    files BYTEA NOT NULL, -- a JSON object
    replaced BIGINT NOT NULL, -- the version that served when this one was stored, or 0
    PRIMARY KEY (tenant, name, version)
);

CREATE TABLE airsl_tokens (
    hash BYTEA PRIMARY KEY, -- SHA-256
    tenant TEXT NOT NULL, id TEXT NOT NULL, label TEXT NOT NULL, created BIGINT NOT NULL,
    UNIQUE (tenant, id)
);

CREATE TABLE airsl_accounts (tenant TEXT PRIMARY KEY, balance BIGINT NOT NULL);
CREATE TABLE airsl_refills (
    tenant TEXT NOT NULL, key TEXT NOT NULL, fuel BIGINT NOT NULL, created BIGINT NOT NULL,
    PRIMARY KEY (tenant, key)
);
-- The part of a balance that one replica may burn without asking.
CREATE TABLE airsl_leases (
    tenant TEXT NOT NULL, replica TEXT NOT NULL, fuel BIGINT NOT NULL,
    PRIMARY KEY (tenant, replica)
);
CREATE TABLE airsl_replicas (
    replica TEXT PRIMARY KEY,
    bill BIGINT NOT NULL, -- the number of the last bill that was entered
    beats BIGINT NOT NULL -- grows for as long as it holds a lease
);

CREATE TABLE airsl_usage (
    tenant TEXT NOT NULL, hour BIGINT NOT NULL,
    plugin TEXT NOT NULL, -- empty for /run
    entry TEXT NOT NULL, -- an outcome, `load`, or empty for fuel billed before a call's end
    count BIGINT NOT NULL, fuel BIGINT NOT NULL,
    PRIMARY KEY (tenant, hour, plugin, entry)
);
