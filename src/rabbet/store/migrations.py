"""The tables, as numbered steps. A released step is never edited: add the next one."""

from collections.abc import Mapping
from typing import Protocol

from rabbet.errors import StoreError

_FIRST = """
CREATE TABLE runs (
    run {name} PRIMARY KEY,
    kind {name} NOT NULL,
    name {name} NOT NULL,
    status {name} NOT NULL,
    started DOUBLE PRECISION NOT NULL,
    remote INTEGER NOT NULL,
    models TEXT NOT NULL,
    search TEXT NOT NULL,
    model TEXT,
    input TEXT NOT NULL,
    resumed DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    duration DOUBLE PRECISION NOT NULL,
    spend TEXT NOT NULL,
    error TEXT,
    path TEXT,
    refused BIGINT NOT NULL,
    failovers BIGINT NOT NULL,
    rerun_of TEXT,
    fence BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_time ON runs (started, run);
CREATE INDEX runs_by_status ON runs (status, started, run);
CREATE INDEX runs_by_name ON runs (name, started, run);

CREATE TABLE facts (
    run {name} NOT NULL,
    seq BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    fact {name} NOT NULL,
    key {name} NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, seq)
);
CREATE INDEX facts_by_key ON facts (run, key);
CREATE INDEX signals ON facts (run, seq) WHERE fact IN ('answered', 'stop-asked');

CREATE TABLE leases (
    run {name} NOT NULL,
    visit {name} NOT NULL,
    fence BIGINT NOT NULL,
    holder TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (run, visit)
);

CREATE TABLE waits (
    run {name} NOT NULL,
    id {name} NOT NULL,
    key {name} NOT NULL,
    visit {name} NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    answered INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, id)
);
CREATE INDEX open_waits ON waits (run) WHERE answered = 0;

CREATE TABLE reuses (run {name} NOT NULL, source {name} NOT NULL, PRIMARY KEY (run, source));

CREATE TABLE parcels (
    run {name} NOT NULL,
    name {name} NOT NULL,
    seq BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, name, seq)
);

CREATE TABLE tallies (run {name} PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE rollups (
    grain BIGINT NOT NULL,
    start BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (grain, start)
);

CREATE TABLE messages (
    conversation {name} NOT NULL,
    seq BIGINT NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (conversation, seq)
);

CREATE TABLE evals (
    id {name} PRIMARY KEY,
    suite {name} NOT NULL,
    model TEXT NOT NULL,
    target TEXT NOT NULL,
    repeat BIGINT NOT NULL,
    started DOUBLE PRECISION NOT NULL,
    ended DOUBLE PRECISION,
    interrupted INTEGER NOT NULL
);
CREATE INDEX evals_by_suite ON evals (suite, started);

CREATE TABLE eval_results (
    eval_id {name} NOT NULL,
    name {name} NOT NULL,
    repeat BIGINT NOT NULL,
    status TEXT NOT NULL,
    errored INTEGER NOT NULL,
    score DOUBLE PRECISION,
    reason TEXT,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    partial INTEGER NOT NULL,
    duration DOUBLE PRECISION NOT NULL,
    run TEXT,
    time DOUBLE PRECISION NOT NULL,
    detail TEXT,
    PRIMARY KEY (eval_id, name, repeat)
)
"""

# A run that waited under format 1 is due at once if it may have an answer or a deadline.
_SECOND = """
ALTER TABLE runs ADD COLUMN resumable INTEGER NOT NULL DEFAULT 1;
ALTER TABLE runs ADD COLUMN conversation TEXT;
ALTER TABLE runs ADD COLUMN tags TEXT;
ALTER TABLE runs ADD COLUMN due DOUBLE PRECISION;
UPDATE runs SET resumable = 0 WHERE kind = 'agent';
UPDATE runs SET due = 0 WHERE status = 'waiting' AND run IN
    (SELECT run FROM waits WHERE answered = 1 OR instr(body, '"deadline"') > 0);
CREATE INDEX due_runs ON runs (due) WHERE due IS NOT NULL;

CREATE TABLE run_tags (
    run {name} NOT NULL,
    name {name} NOT NULL,
    value {name} NOT NULL,
    PRIMARY KEY (run, name)
);
CREATE INDEX runs_by_tag ON run_tags (value, run);

CREATE TABLE conversations (conversation {name} PRIMARY KEY, run {name} NOT NULL, key TEXT NOT NULL)
"""

# Spend is counted by tag from here on. Conversations get the tags of the runs that were in them.
_THIRD = """
CREATE TABLE memories (
    tag {name} NOT NULL,
    value {name} NOT NULL,
    id {name} NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL,
    model TEXT,
    vector TEXT,
    forgotten_by TEXT,
    PRIMARY KEY (tag, value, id)
);

CREATE TABLE tag_spend (
    tag {name} NOT NULL,
    value {name} NOT NULL,
    minute BIGINT NOT NULL,
    writer {name} NOT NULL,
    prompt BIGINT NOT NULL,
    completion BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    reasoning BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    unpriced BIGINT NOT NULL,
    PRIMARY KEY (tag, value, minute, writer)
);

CREATE TABLE tag_links (
    tag {name} NOT NULL,
    value {name} NOT NULL,
    kind {name} NOT NULL,
    id {name} NOT NULL,
    PRIMARY KEY (tag, value, kind, id)
);
CREATE INDEX links_by_id ON tag_links (kind, id);
INSERT INTO tag_links
    SELECT run_tags.name, value, 'conversation', conversation
    FROM run_tags JOIN runs USING (run) WHERE conversation IS NOT NULL
    UNION SELECT name, value, 'conversation', conversation
    FROM run_tags JOIN conversations USING (run);
CREATE INDEX reruns ON runs (rerun_of) WHERE rerun_of IS NOT NULL
"""

# Every run begins as unsettled, so old ones get into the index as new ones do: see `indexing`.
_FOURTH = """
{text_index};
CREATE INDEX passages_by_run ON passages (run);
ALTER TABLE runs ADD COLUMN unsettled INTEGER NOT NULL DEFAULT 1;
ALTER TABLE runs ADD COLUMN indexed_to BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tallies ADD COLUMN seq BIGINT NOT NULL DEFAULT 0;

ALTER TABLE runs RENAME COLUMN search TO agents;
ALTER TABLE runs ADD COLUMN answered_by TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN usd DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET
    tokens = coalesce(CAST({json[spend tokens prompt]} AS BIGINT), 0)
        + coalesce(CAST({json[spend tokens completion]} AS BIGINT), 0),
    usd = coalesce(CAST({json[spend usd]} AS DOUBLE PRECISION), 0),
    unpriced = CASE WHEN instr(spend, '"partial":true') > 0 THEN 1 ELSE 0 END,
    agents = coalesce((SELECT {joined}('\n' || agent || '\n', '') FROM (
        SELECT DISTINCT {json[body agent]} AS agent FROM facts
        WHERE facts.run = runs.run AND fact IN ('prompted', 'handed-off', 'agent-begun')
    ) AS named), ''),
    answered_by = coalesce((SELECT {joined}('\n' || answerer || '\n', '') FROM (
        SELECT CASE WHEN fact = 'step-heard' THEN {json[body step model]}
            ELSE {json[body usage provider]} || '/' || {json[body usage model]} END AS answerer
        FROM facts WHERE facts.run = runs.run AND fact IN ('replied', 'step-heard')
        GROUP BY 1 ORDER BY min(seq)
    ) AS named), '');
CREATE INDEX unsettled_runs ON runs (started) WHERE unsettled = 1;

ALTER TABLE leases ADD COLUMN watched DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE leases ADD COLUMN drafts TEXT;
CREATE INDEX turns ON runs (conversation, started, run) WHERE conversation IS NOT NULL;

ALTER TABLE run_tags ADD COLUMN started DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE run_tags ADD COLUMN failed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE run_tags ADD COLUMN tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE run_tags ADD COLUMN usd DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE run_tags ADD COLUMN unpriced INTEGER NOT NULL DEFAULT 0;
DROP INDEX runs_by_tag;
UPDATE run_tags SET (started, failed, tokens, usd, unpriced) = (
    SELECT started, CASE WHEN status = 'failed' THEN 1 ELSE 0 END, tokens, usd, unpriced
    FROM runs WHERE runs.run = run_tags.run
);
CREATE INDEX runs_by_tag ON run_tags (name, value, started, run, failed, tokens, usd, unpriced);
CREATE INDEX results_by_run ON eval_results (run)
"""

STEPS = [_FIRST, _SECOND, _THIRD, _FOURTH]


class _JsonField:
    """In a step, `{json[body usage model]}` is the field `usage.model` of the column `body`."""

    def __init__(self, sql: str, separator: str) -> None:
        self._sql, self._separator = sql, separator

    def __getitem__(self, words: str) -> str:
        column, *path = words.split()
        return self._sql.format(column=column, path=self._separator.join(path))


# What differs in the two dialects. `name` is text that sorts by bytes.
SQLITE = {
    "name": "TEXT",
    "joined": "group_concat",
    "json": _JsonField("json_extract({column}, '$.{path}')", "."),
    "text_index": """
CREATE TABLE passages (id INTEGER PRIMARY KEY, run TEXT NOT NULL, text TEXT NOT NULL);
CREATE VIRTUAL TABLE grams
    USING fts5(words, content = '', detail = none, columnsize = 0, tokenize = ascii)""",
}
POSTGRES = {
    "name": 'TEXT COLLATE "C"',
    "joined": "string_agg",
    # It reads no field of a text that has NUL anywhere.
    "json": _JsonField(r"(replace({column}, '\u0000', '\ufffd')::json #>> '{{{path}}}')", ","),
    "text_index": """
CREATE TABLE passages (run TEXT COLLATE "C" NOT NULL, text TEXT NOT NULL, grams TSVECTOR NOT NULL);
CREATE INDEX grams ON passages USING gin (grams)""",
}


class Connection(Protocol):
    """All that a migration needs of a backend."""

    def execute(self, sql: str) -> object: ...


def check_version(version: int, target: str) -> None:
    if version > len(STEPS):
        raise StoreError(
            f"{target} is a store from a newer version of Rabbet (format {version}; this one reads "
            f"up to {len(STEPS)}) and was left as it is; upgrade Rabbet, or name another store"
        )


def not_a_store(target: str, what: str) -> StoreError:
    return StoreError(
        f"{target} is not a Rabbet store ({what}) and was left as it is; "
        "set RABBET_STORE to a store, or to a place for a new one"
    )


def migrate(db: Connection, version: int, dialect: Mapping[str, object]) -> None:
    """Take the steps after `version`."""
    for step in STEPS[version:]:
        for statement in step.format_map(dialect).split(";"):
            db.execute(statement)
