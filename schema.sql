-- tracegold's history. Load it with: sqlite3 results.db < schema.sql   (SQLite 3.37 or later)
-- Times are UTC in ISO 8601. Money is USD, and NULL where the price is unknown.

PRAGMA user_version = 2;

-- One row per case per run, all written in one transaction when the run closes.
CREATE TABLE IF NOT EXISTS results (
    run_id TEXT NOT NULL,
    ran_at TEXT,
    git_sha TEXT,
    agent_model TEXT,
    case_id TEXT NOT NULL,
    passed INTEGER,                             -- 1 only if every attempt passed; an error is 0
    graded_by TEXT,                             -- deterministic, the deciding judge's model, human or error
    reason TEXT,
    status TEXT DEFAULT NULL CHECK (status IN ('pass', 'fail', 'error') AND (status = 'pass') = (passed = 1)),
    attempts INTEGER NOT NULL DEFAULT 1,
    passes INTEGER DEFAULT NULL,
    errors INTEGER NOT NULL DEFAULT 0,          -- attempts that could not be graded
    extra_attempts INTEGER NOT NULL DEFAULT 0,  -- those of `attempts` that were further tries: subtract them
    extra_passes INTEGER NOT NULL DEFAULT 0,    -- and these before any statistic
    score REAL DEFAULT NULL,                    -- weighted share of checks passed, mean over the attempts
    score_sd REAL DEFAULT NULL,
    seconds REAL DEFAULT NULL,                  -- the agent's latency, mean over the attempts
    case_hash TEXT DEFAULT NULL,
    known_failing TEXT DEFAULT NULL,            -- the case's reason; NULL on a failure that it does not excuse
    outcome TEXT CHECK (outcome IN ('pass', 'flaky', 'fail', 'error')),  -- what the gate called the case
    unconfirmed INTEGER NOT NULL DEFAULT 0,     -- 1 on a FAIL that could not be tried again
    record_passes INTEGER,                      -- the record that the gate held it to; NULL if it needed none
    record_attempts INTEGER,
    recovered INTEGER NOT NULL DEFAULT 0,       -- 1 on a format 1 failure that soon passed again: a miss in the record
    record_id TEXT,                             -- as in run_cases; NULL off the main line
    ordinal REAL,                               -- as in runs
    UNIQUE (run_id, case_id)
);
CREATE INDEX IF NOT EXISTS results_by_case ON results (case_id, ordinal);
CREATE INDEX IF NOT EXISTS results_by_outcome ON results (case_id, outcome, ordinal);
CREATE INDEX IF NOT EXISTS results_by_record ON results (case_id, record_id, ordinal, outcome, recovered);
CREATE INDEX IF NOT EXISTS results_tally ON results (run_id, status, outcome);

CREATE TABLE IF NOT EXISTS runs (
    run_id TEXT PRIMARY KEY,
    ran_at TEXT,                                -- when the agent was asked; a regrade is 1 ms after its parent
    closed_at TEXT,                             -- NULL while the run is open
    kind TEXT NOT NULL DEFAULT 'full' CHECK (kind IN ('full', 'selection', 'regrade')),
    scope TEXT NOT NULL DEFAULT 'all',          -- which cases, such as 'set smoke': compare within one scope
    regrade_of TEXT REFERENCES runs,
    superseded_by TEXT REFERENCES runs,         -- the run that counts in its place: a regrade, or a regrade's parent
    git_sha TEXT,
    sha_source TEXT NOT NULL DEFAULT 'unknown' CHECK (sha_source IN ('agent', 'head', 'unknown')),
    cases_sha TEXT,                             -- HEAD of the repository that holds the cases
    dirty INTEGER NOT NULL DEFAULT 0,
    agent_model TEXT,
    versions TEXT NOT NULL DEFAULT '{}',        -- JSON: what the agent reported (prompt, tools, retrieval)
    judge TEXT,                                 -- JSON: each rung's model, with a local one's digest and quantization
    judge_hash TEXT,                            -- covers those and the judge's prompt
    options TEXT NOT NULL DEFAULT '{}',         -- JSON: what a resumed run keeps
    problem TEXT,                               -- why the run stopped early
    set_worse INTEGER NOT NULL DEFAULT 0,       -- 1 if the set as a whole tripped the gate
    baseline_cases INTEGER NOT NULL DEFAULT 0,  -- how many cases evals/baseline.json had when the agent was asked
    line TEXT NOT NULL DEFAULT 'main' CHECK (line IN ('main', 'branch', 'trial')),  -- a trial is a command's own run
    branch TEXT,                                -- NULL on a detached HEAD, or outside git
    uncommitted INTEGER NOT NULL DEFAULT 0,     -- 1 if tracked files were changed; `dirty` counts untracked ones too
    agent_hash TEXT,                            -- covers those changes and the agent's model and prompt settings
    ordinal REAL                                -- the order of runs: julianday(ran_at), unless a clock was wrong
);
CREATE INDEX IF NOT EXISTS runs_by_time ON runs (ran_at);
CREATE INDEX IF NOT EXISTS runs_in_order ON runs (ordinal);

-- A run that begins comes after all the others, whatever their clocks said. A regrade has its parent's place, and a
-- finished run that is inserted by hand has that of its time.
CREATE TRIGGER IF NOT EXISTS place_run AFTER INSERT ON runs WHEN new.ordinal IS NULL BEGIN
    UPDATE runs SET ordinal = coalesce(
        (SELECT ordinal FROM runs WHERE run_id = new.regrade_of),
        max(coalesce(julianday(new.ran_at), 0),
            iif(new.closed_at IS NULL, (SELECT coalesce(max(ordinal), 0) + 1e-8 FROM runs), 0))
    ) WHERE rowid = new.rowid;
END;

-- A result takes its place from its run. One that holds only the first eight columns, adopted or inserted by hand, gets
-- the rest worked out.
CREATE TRIGGER IF NOT EXISTS complete_result AFTER INSERT ON results BEGIN
    INSERT INTO runs (run_id, ran_at, closed_at, git_sha, agent_model)
    SELECT new.run_id, coalesce(new.ran_at, ''), coalesce(new.ran_at, ''), new.git_sha, new.agent_model
    WHERE NOT EXISTS (SELECT 1 FROM runs WHERE run_id = new.run_id);
    UPDATE results
    SET status = coalesce(status, iif(passed = 1, 'pass', iif(graded_by = 'error', 'error', 'fail'))),
        outcome = coalesce(outcome, status, iif(passed = 1, 'pass', iif(graded_by = 'error', 'error', 'fail'))),
        passes = coalesce(passes, iif(passed = 1, attempts, 0)),
        (ordinal, record_id) = (
            SELECT runs.ordinal, iif(line = 'main', coalesce(run_cases.record_id, new.case_hash), NULL)
            FROM runs LEFT JOIN run_cases INDEXED BY run_cases_by_id
                ON run_cases.run_id = runs.run_id AND run_cases.case_id = new.case_id
            WHERE runs.run_id = new.run_id
        )
    WHERE rowid = new.rowid;
END;

-- Every form that a case has had: its input and checks, as JSON.
CREATE TABLE IF NOT EXISTS case_versions (
    case_hash TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- The cases that a run set out to ask, as they were then.
CREATE TABLE IF NOT EXISTS run_cases (
    run_id TEXT NOT NULL REFERENCES runs,
    position INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    case_hash TEXT NOT NULL REFERENCES case_versions,
    about TEXT NOT NULL,                        -- JSON: tags, note, known_failing, meta and the source trace
    record_id TEXT,                             -- the hash, and when `baseline` last accepted a lower record, if ever
    PRIMARY KEY (run_id, position)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS run_cases_by_id ON run_cases (run_id, case_id);

-- Attempts that count in a case's record without being a run of the main line: those of `promote` and `baseline`.
CREATE TABLE IF NOT EXISTS proofs (
    case_id TEXT NOT NULL,
    record_id TEXT NOT NULL,                    -- as in run_cases
    proved_at TEXT NOT NULL,
    passes INTEGER NOT NULL,
    attempts INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS proofs_by_case ON proofs (case_id, record_id);

-- The random name of this history's share in evals/baseline.json. `baseline` writes the one row.
CREATE TABLE IF NOT EXISTS identity (id TEXT NOT NULL);

-- The rows of the view `answers`, which is the one to query. Here each of `output`, `tool_calls`, `steps` and `turns`
-- holds only what follows its `answer_parts`.
CREATE TABLE IF NOT EXISTS stored_answers (
    run_id TEXT NOT NULL REFERENCES runs,
    case_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,                   -- from 1; those past the run's --repeat are further tries
    error TEXT,
    model TEXT,
    git_sha TEXT,
    trace_id TEXT,
    seconds REAL,
    versions TEXT NOT NULL DEFAULT '{}',        -- JSON
    checks TEXT NOT NULL DEFAULT '[]',          -- JSON: [{name, status, detail}]
    output TEXT,                                -- JSON: read a text with json_extract(output, '$')
    tool_calls TEXT,                            -- JSON: [{name, args, result, missed}]; NULL if the agent did not say
    steps TEXT NOT NULL DEFAULT '[]',           -- JSON: the built-in tool loop's trajectory
    turns TEXT NOT NULL DEFAULT '[]',           -- JSON: the earlier turns as they went, [{input, output, tool_calls, seconds}]
    input_tokens INTEGER,                       -- of every step and turn that was counted, cached ones included
    output_tokens INTEGER,
    cost REAL,                                  -- all three are NULL if unknown, and in a regrade, which asks nobody
    cost_is_partial INTEGER NOT NULL DEFAULT 0, -- 1 if some step or turn has no known cost
    usage TEXT,                                 -- JSON: the model, tokens and cost of each model call
    answer_id INTEGER PRIMARY KEY,
    UNIQUE (run_id, case_id, attempt)
);
CREATE INDEX IF NOT EXISTS answers_spend ON stored_answers (run_id, cost, cost_is_partial, input_tokens, output_tokens);

-- Each long text, such as a tool's result, once.
CREATE TABLE IF NOT EXISTS payloads (
    payload_id INTEGER PRIMARY KEY,
    sha256 BLOB NOT NULL UNIQUE,
    body TEXT NOT NULL
);

-- Where the payloads go in an answer.
CREATE TABLE IF NOT EXISTS answer_parts (
    answer_id INTEGER NOT NULL REFERENCES stored_answers,
    field TEXT NOT NULL,                        -- the column of `answers`
    position INTEGER NOT NULL,
    prefix TEXT NOT NULL,                       -- the short text before the payload
    payload_id INTEGER NOT NULL REFERENCES payloads,
    PRIMARY KEY (answer_id, field, position)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS parts_by_payload ON answer_parts (payload_id);

-- The text of each part. CROSS JOIN makes SQLite read them in the order of their key.
CREATE VIEW IF NOT EXISTS answer_texts AS
SELECT answer_id, field, prefix || body AS text FROM answer_parts CROSS JOIN payloads USING (payload_id);

-- One row per attempt, whole. The triggers below let it be written to like a table.
CREATE VIEW IF NOT EXISTS answers AS
SELECT run_id, case_id, attempt, error, model, git_sha, trace_id, seconds, versions, checks,
       coalesce((SELECT group_concat(text, '') FROM answer_texts
                 WHERE answer_id = stored.answer_id AND field = 'output'), '') || output AS output,
       coalesce((SELECT group_concat(text, '') FROM answer_texts
                 WHERE answer_id = stored.answer_id AND field = 'tool_calls'), '') || tool_calls AS tool_calls,
       coalesce((SELECT group_concat(text, '') FROM answer_texts
                 WHERE answer_id = stored.answer_id AND field = 'steps'), '') || steps AS steps,
       coalesce((SELECT group_concat(text, '') FROM answer_texts
                 WHERE answer_id = stored.answer_id AND field = 'turns'), '') || turns AS turns,
       input_tokens, output_tokens, cost, cost_is_partial, usage, answer_id AS rowid
FROM stored_answers AS stored;

CREATE TRIGGER IF NOT EXISTS insert_answer INSTEAD OF INSERT ON answers BEGIN
    INSERT INTO stored_answers VALUES (
        new.run_id, new.case_id, new.attempt, new.error, new.model, new.git_sha, new.trace_id, new.seconds,
        coalesce(new.versions, '{}'), coalesce(new.checks, '[]'), new.output, new.tool_calls,
        coalesce(new.steps, '[]'), coalesce(new.turns, '[]'),
        new.input_tokens, new.output_tokens, new.cost, coalesce(new.cost_is_partial, 0), new.usage, NULL
    );
END;

CREATE TRIGGER IF NOT EXISTS update_answer INSTEAD OF UPDATE ON answers BEGIN
    UPDATE stored_answers
    SET run_id = new.run_id, case_id = new.case_id, attempt = new.attempt, error = new.error, model = new.model,
        git_sha = new.git_sha, trace_id = new.trace_id, seconds = new.seconds, versions = new.versions,
        checks = new.checks, input_tokens = new.input_tokens, output_tokens = new.output_tokens, cost = new.cost,
        cost_is_partial = new.cost_is_partial, usage = new.usage,
        output = iif(new.output IS old.output, output, new.output),
        tool_calls = iif(new.tool_calls IS old.tool_calls, tool_calls, new.tool_calls),
        steps = iif(new.steps IS old.steps, steps, new.steps),
        turns = iif(new.turns IS old.turns, turns, new.turns)
    WHERE answer_id = old.rowid;
    DELETE FROM answer_parts WHERE changes() AND answer_id = old.rowid AND CASE field
        WHEN 'output' THEN new.output IS NOT old.output
        WHEN 'tool_calls' THEN new.tool_calls IS NOT old.tool_calls
        WHEN 'steps' THEN new.steps IS NOT old.steps
        WHEN 'turns' THEN new.turns IS NOT old.turns
    END;
END;

CREATE TRIGGER IF NOT EXISTS delete_answer INSTEAD OF DELETE ON answers BEGIN
    DELETE FROM answer_parts WHERE answer_id = old.rowid;
    DELETE FROM stored_answers WHERE answer_id = old.rowid;
END;

-- A row that was replaced fires no trigger, so its parts may still be there when its id is used again.
CREATE TRIGGER IF NOT EXISTS clear_parts AFTER INSERT ON stored_answers BEGIN
    DELETE FROM answer_parts WHERE answer_id = new.answer_id;
END;

-- A payload goes with the last answer that holds it.
CREATE TRIGGER IF NOT EXISTS delete_payload AFTER DELETE ON answer_parts BEGIN
    DELETE FROM payloads
    WHERE payload_id = old.payload_id AND NOT EXISTS (SELECT 1 FROM answer_parts WHERE payload_id = old.payload_id);
END;

-- What each judge, and any person, said of one answer on one criterion.
CREATE TABLE IF NOT EXISTS verdicts (
    run_id TEXT NOT NULL REFERENCES runs,
    case_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    criterion TEXT NOT NULL,
    rung TEXT NOT NULL CHECK (rung IN ('cheap', 'strict', 'human')),
    model TEXT NOT NULL,                        -- 'human' for a person
    verdict TEXT NOT NULL CHECK (verdict IN ('pass', 'fail', 'error')),
    confidence TEXT,
    reason TEXT NOT NULL DEFAULT '',
    decides INTEGER NOT NULL DEFAULT 0,         -- 1 where the judges' ladder ended
    subject TEXT NOT NULL,                      -- hash of all that was judged: the same answer has the same one
    call_id INTEGER REFERENCES judge_calls,
    weight REAL,                                -- how many answers a human verdict stands for
    given_at TEXT NOT NULL,
    unseen INTEGER NOT NULL DEFAULT 0,          -- characters of tool results that were cut from the judge's prompt
    PRIMARY KEY (run_id, case_id, attempt, criterion, rung)
);
CREATE INDEX IF NOT EXISTS human_verdicts ON verdicts (subject) WHERE rung = 'human';

-- Where an edited case turned green: whether the criteria and checks that the edit dropped pass the run's new answers.
CREATE TABLE IF NOT EXISTS old_forms (
    run_id TEXT NOT NULL REFERENCES runs,
    case_id TEXT NOT NULL,
    case_hash TEXT NOT NULL REFERENCES case_versions,  -- the old form
    passed INTEGER NOT NULL,
    PRIMARY KEY (run_id, case_id, case_hash)
) WITHOUT ROWID;

-- Every request to a judge: the bill, and the verdict cache. A row is written before its request leaves.
CREATE TABLE IF NOT EXISTS judge_calls (
    call_id INTEGER PRIMARY KEY,
    job TEXT NOT NULL,                          -- who paid: a run id, or a command and its time
    sent_at TEXT NOT NULL,
    request_key TEXT NOT NULL,                  -- hash of the whole request, the endpoint and a local model's digest
    prompt_hash TEXT NOT NULL,                  -- hash of the judge's instructions
    model TEXT NOT NULL,
    batch_token TEXT REFERENCES batches,
    status TEXT NOT NULL DEFAULT 'sent' CHECK (status IN ('sent', 'ok', 'error')),
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost REAL,
    held REAL,                                  -- the most it could cost; counts against a cap until `cost` is known
    list_cost REAL,                             -- the same tokens, live
    strict_cost REAL,                           -- the same tokens, live, from the strict judge
    error TEXT,
    reply TEXT,                                 -- as the model wrote it
    refused INTEGER NOT NULL DEFAULT 0          -- 1 if the error is the model's refusal
);
CREATE INDEX IF NOT EXISTS judge_calls_by_request ON judge_calls (request_key);
CREATE INDEX IF NOT EXISTS judge_calls_by_job ON judge_calls (job);

-- A row is written before the batch is submitted, and its token is in every custom_id.
CREATE TABLE IF NOT EXISTS batches (
    token TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    batch_id TEXT,                              -- NULL until we know that the API accepted it
    state TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'collected')),
    submitted_at TEXT NOT NULL,
    requests INTEGER NOT NULL,
    judge TEXT NOT NULL,                        -- JSON: the model and any stated price
    reply_schema TEXT NOT NULL
);

-- Each finished `judge calibrate`, `judge audit` and `grade --strict`.
CREATE TABLE IF NOT EXISTS judge_checks (
    job TEXT PRIMARY KEY,                       -- as in judge_calls
    kind TEXT NOT NULL CHECK (kind IN ('calibration', 'audit', 'strict')),
    finished_at TEXT NOT NULL,
    judge_hash TEXT NOT NULL,                   -- as in runs: another one makes the check stale
    status TEXT NOT NULL CHECK (status IN ('pass', 'fail', 'inconclusive')),
    summary TEXT NOT NULL,
    detail TEXT NOT NULL                        -- JSON: what the command prints with --json
);

-- The answers that review queues were drawn from, each once. The weights of human verdicts come from here.
CREATE TABLE IF NOT EXISTS review_pool (
    subject TEXT PRIMARY KEY,                   -- as in verdicts
    week TEXT NOT NULL,                         -- the ISO week and newest run of the first queue that could draw it
    verdict TEXT NOT NULL,                      -- the ladder's, then
    drawn INTEGER NOT NULL DEFAULT 0            -- 1 if it was reviewed because a queue drew it
) WITHOUT ROWID;

-- What the agent used in each run that asked it, with failed attempts and further tries.
-- With `cost_is_partial`, some of that work has no known cost, and `cost` is the rest.
CREATE VIEW IF NOT EXISTS agent_spend AS
SELECT run_id, ran_at, count(*) AS attempts, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
       round(sum(cost), 9) AS cost, count(cost) > 0 AND max(cost IS NULL OR cost_is_partial) AS cost_is_partial
FROM runs JOIN answers USING (run_id)
WHERE regrade_of IS NULL AND (line != 'trial' OR trace_id IS NOT NULL)  -- not what `compare` copied from the history
GROUP BY run_id;

-- Each closed run that is not superseded, and no trial. Errors count against the rate.
-- `cost` is the agent's, from `agent_spend`. A regrade takes the place of the run that asked, and so shows its cost.
CREATE VIEW IF NOT EXISTS pass_rate AS
WITH RECURSIVE asked (run_id, asked_in) AS (
    SELECT run_id, run_id FROM runs WHERE regrade_of IS NULL
    UNION ALL SELECT runs.run_id, asked_in FROM runs JOIN asked ON runs.regrade_of = asked.run_id
), bills AS MATERIALIZED (
    SELECT asked.run_id, cost, cost_is_partial FROM asked JOIN agent_spend ON agent_spend.run_id = asked_in
)
SELECT runs.run_id, runs.ran_at, runs.git_sha, runs.agent_model, runs.kind, runs.scope,
       count(*) AS cases, sum(passed) AS passed, sum(status = 'fail') AS failed, sum(status = 'error') AS errors,
       1.0 * sum(passed) / count(*) AS pass_rate, cost, coalesce(cost_is_partial, 0) AS cost_is_partial
FROM runs JOIN results USING (run_id) LEFT JOIN bills USING (run_id)
WHERE superseded_by IS NULL AND line != 'trial'
GROUP BY runs.run_id;

-- The main line's results for the cases that are still in the set, each case's newest first (`age` 1). Those that are
-- ERROR are left out, since they say nothing about the answer, and so are runs that a regrade has replaced.
CREATE VIEW IF NOT EXISTS main_line_results AS
WITH since_last_full_run AS (
    SELECT run_id FROM runs
    WHERE line = 'main' AND superseded_by IS NULL AND ordinal >= (
        SELECT coalesce(max(ordinal), 0) FROM runs
        WHERE scope IN ('all', 'all, no judge') AND closed_at IS NOT NULL AND superseded_by IS NULL
    )
)
SELECT results.*, runs.versions, runs.judge_hash, runs.uncommitted AND runs.sha_source = 'head' AS uncommitted,
       row_number() OVER (PARTITION BY case_id ORDER BY results.ordinal DESC, results.rowid DESC) AS age
FROM results JOIN runs USING (run_id)
WHERE line = 'main' AND superseded_by IS NULL AND outcome != 'error' AND case_id IN (
    SELECT case_id FROM results WHERE run_id IN since_last_full_run
    UNION SELECT case_id FROM run_cases WHERE run_id IN since_last_full_run
);

-- The same rows, without the gate's columns.
CREATE VIEW IF NOT EXISTS case_history AS
SELECT run_id, ran_at, git_sha, agent_model, case_id, passed, graded_by, reason, status, attempts, passes, errors,
       extra_attempts, extra_passes, score, score_sd, seconds, case_hash, known_failing, versions, judge_hash,
       uncommitted, age
FROM main_line_results;

-- Cases that once passed and are FAIL now, with the run and commit where the main line first saw it. Where the two
-- commits are one, the cause is not a commit. A case that began to fail when it was itself edited is not a regression.
CREATE VIEW IF NOT EXISTS regressions AS
WITH recent AS MATERIALIZED (
    SELECT case_id, age, run_id, ran_at, git_sha, agent_model, outcome, case_hash, known_failing, reason
    FROM main_line_results
), good AS (
    SELECT case_id, min(age) AS age, run_id, git_sha, case_hash FROM recent WHERE outcome != 'fail' GROUP BY case_id
)
SELECT good.case_id, bad.run_id, bad.ran_at, bad.git_sha, bad.agent_model,
       good.run_id AS last_good_run, good.git_sha AS last_good_sha, bad.age AS failing_runs,
       now.known_failing, now.reason
FROM good
JOIN recent AS bad ON bad.case_id = good.case_id AND bad.age = good.age - 1
JOIN recent AS now ON now.case_id = good.case_id AND now.age = 1
WHERE coalesce(bad.case_hash = good.case_hash, 1);

-- Cases that were FLAKY in their present form in their last 20 results (`mixed_runs` times), and are not FAIL now.
-- The counts leave out further tries, and runs in which the case was FAIL. `flips` are changes of status between two
-- runs with nothing changed that we record.
CREATE VIEW IF NOT EXISTS flaky_cases AS
WITH recent AS (
    SELECT *, first_value(case_hash) OVER back AS present_hash, first_value(outcome) OVER back AS present_outcome,
           iif(git_sha != 'unknown' AND NOT uncommitted,
               json_array(git_sha, agent_model, versions, judge_hash), NULL) AS conditions
    FROM main_line_results WHERE age <= 20
    WINDOW back AS (PARTITION BY case_id ORDER BY age)
), steps AS (
    SELECT *, status != lag(status) OVER back AND conditions = lag(conditions) OVER back AS flipped
    FROM recent WHERE case_hash IS present_hash AND 'fail' NOT IN (outcome, present_outcome)
    WINDOW back AS (PARTITION BY case_id ORDER BY age)
)
SELECT case_id, count(*) AS runs, sum(passes - extra_passes) AS passes, sum(attempts - extra_attempts) AS attempts,
       sum(outcome = 'flaky') AS mixed_runs, sum(flipped IS 1) AS flips, max(ran_at) AS last_ran_at
FROM steps
GROUP BY case_id
HAVING mixed_runs > 0;

-- Each judge against the people who reviewed the same answers. A judge's error is not an agreement.
CREATE VIEW IF NOT EXISTS judge_agreement AS
SELECT rung, model, count(*) AS reviewed, sum(agrees) AS agreed,
       sum(weight * agrees) / sum(weight) AS agreement
FROM (
    SELECT judge.rung, judge.model, judge.verdict = human.verdict AS agrees, coalesce(human.weight, 1.0) AS weight,
           max(human.given_at)
    FROM verdicts AS human JOIN verdicts AS judge USING (run_id, case_id, attempt, criterion)
    WHERE human.rung = 'human' AND judge.rung != 'human'
    GROUP BY human.subject, judge.rung, judge.model
)
GROUP BY rung, model;

-- What was paid, by day, job and model. One call of unknown price makes the sum unknown.
CREATE VIEW IF NOT EXISTS spend AS
SELECT date(sent_at) AS day, job, model, batch_token IS NOT NULL AS batched, count(*) AS calls,
       sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
       iif(count(cost) >= count(input_tokens), total(cost), NULL) AS cost
FROM judge_calls
WHERE status != 'sent'
GROUP BY day, job, model, batched;
