-- The pass rate by commit, oldest first. Errors count against it.
-- `last_pct` is the commit's last run alone, where a drop with no new commit shows.
-- sqlite3 -box evals/results.db < evals/passrate.sql
SELECT substr(min(ran_at), 1, 19) || 'Z' AS first_run,
       substr(git_sha, 1, 7) AS git_sha,
       agent_model,
       scope,
       count(*) AS runs,
       sum(passed) AS passed,
       sum(cases) AS cases,
       sum(errors) AS errors,
       round(100.0 * sum(passed) / sum(cases), 1) AS pass_pct,
       round(100.0 * max(last_rate), 1) AS last_pct
FROM (
    SELECT *, first_value(pass_rate) OVER (PARTITION BY git_sha, agent_model, scope ORDER BY ran_at DESC) AS last_rate
    FROM pass_rate
) AS pass_rate
GROUP BY pass_rate.git_sha, agent_model, scope
ORDER BY min(ran_at);
