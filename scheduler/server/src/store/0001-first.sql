-- A `record` column holds the engine's record as JSON. The other columns exist to find it.

CREATE TABLE scheduler (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    store TEXT NOT NULL,
    incarnation INTEGER NOT NULL,
    -- The boot of the host whose memory may hold writes that the disk lacks. NULL after a clean stop.
    unsynced_boot TEXT,
    -- Writes may have been lost, and not every node has reported since.
    recovering INTEGER NOT NULL
) STRICT;
INSERT INTO scheduler VALUES (1, lower(hex(randomblob(16))), 0, NULL, 0);

CREATE TABLE workflow_files (name TEXT PRIMARY KEY, path BLOB NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE workflows (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE nodes (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE bookings (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE learned (subject TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;

CREATE TABLE cycles (
    workflow TEXT, cycle INTEGER, live INTEGER NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (workflow, cycle)
) STRICT, WITHOUT ROWID;

CREATE TABLE tasks (
    workflow TEXT, cycle INTEGER, name TEXT, record TEXT NOT NULL,
    PRIMARY KEY (workflow, cycle, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE inputs (
    workflow TEXT, cycle INTEGER, name TEXT, record TEXT NOT NULL,
    PRIMARY KEY (workflow, cycle, name)
) STRICT, WITHOUT ROWID;

-- Owned by a task or by a job.
CREATE TABLE attempts (
    incarnation INTEGER, serial INTEGER,
    workflow TEXT, cycle INTEGER, task TEXT, job INTEGER,
    live INTEGER NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (incarnation, serial)
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_of_tasks ON attempts (workflow, cycle, task) WHERE task IS NOT NULL;
CREATE INDEX attempts_of_jobs ON attempts (job) WHERE job IS NOT NULL;
CREATE INDEX live_attempts ON attempts (live) WHERE live;

CREATE TABLE jobs (id INTEGER PRIMARY KEY, live INTEGER NOT NULL, running INTEGER NOT NULL, record TEXT NOT NULL) STRICT;
CREATE INDEX live_jobs ON jobs (id, running) WHERE live;

-- An encoded `isotach.v1.Program`. It holds the submitter's environment, so it goes when the job ends.
CREATE TABLE programs (job INTEGER PRIMARY KEY, program BLOB NOT NULL) STRICT;
