-- The last few versions of each workflow. The latest that is not `undone` is the one that runs.
CREATE TABLE workflow_versions (
    name TEXT, version INTEGER, undone INTEGER NOT NULL, sources TEXT NOT NULL, account TEXT NOT NULL,
    PRIMARY KEY (name, version)
) STRICT;
