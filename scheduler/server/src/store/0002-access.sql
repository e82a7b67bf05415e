-- Users' roles, the hashes of tokens, keys and secrets. No view shows a record of this table as it is.
CREATE TABLE access (kind TEXT, name TEXT, record TEXT NOT NULL, PRIMARY KEY (kind, name)) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY, time INTEGER NOT NULL, user TEXT NOT NULL, via TEXT NOT NULL,
    what TEXT NOT NULL, reason TEXT NOT NULL, result TEXT NOT NULL
) STRICT;
