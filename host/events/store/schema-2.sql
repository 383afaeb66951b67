-- Only the jobs of `@delayed` are due at a time. Only a job that has had to wait has a detour.
ALTER TABLE jobs ADD COLUMN due INTEGER;
ALTER TABLE jobs ADD COLUMN detour BLOB;
CREATE INDEX jobs_by_due ON jobs (due) WHERE due IS NOT NULL;

-- The highest sequence that has been pruned, so that none is given out again.
CREATE TABLE pruned (last_sequence INTEGER NOT NULL);
INSERT INTO pruned VALUES (0);
