-- An alarm is live while it is open, dismissed or owed to a channel.
CREATE TABLE alarms (id INTEGER PRIMARY KEY, live INTEGER NOT NULL, record TEXT NOT NULL) STRICT;
CREATE INDEX live_alarms ON alarms (id) WHERE live;

CREATE TABLE silences (pattern TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
