-- One query a line. Each has rows, and must give the same ones on a cluster as on one machine.

-- Scans
SELECT count(*) AS n FROM events
SELECT * FROM events WHERE step = 5 AND rank IN (1, 2)
SELECT job, rank, duration_ns FROM events WHERE job = 'table' AND step BETWEEN 3 AND 9
SELECT count(*) AS n, sum(duration_ns) AS total FROM events WHERE rank = 999
SELECT 1 AS one FROM events LIMIT 3
SELECT DISTINCT kind, clock FROM events
SELECT name, start_ns, rank FROM events WHERE start_ns IS NOT NULL ORDER BY duration_ns DESC NULLS LAST, start_ns, rank LIMIT 7 OFFSET 2
SELECT upper(name) AS name, count(*) AS n FROM events WHERE name LIKE '%all%' OR regexp_like(name, '^aten::m') GROUP BY 1 ORDER BY 1

-- Aggregates
SELECT job, rank, kind, count(*) AS n, sum(duration_ns) AS total, avg(duration_ns) AS mean FROM events GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
SELECT sum(duration_ns / 7e0) AS total, avg(sqrt(duration_ns)) AS mean FROM events
SELECT name, median(duration_ns) AS p50, quantile_cont(duration_ns, [0.1234567, 0.99]) AS tails FROM events GROUP BY name
SELECT percentile_cont(0.7654321) WITHIN GROUP (ORDER BY duration_ns DESC) AS p, quantile_cont(duration_ns, [0.1, 0.3] ORDER BY duration_ns DESC) AS list FROM events
SELECT job, count(DISTINCT name) AS names, count(*) FILTER (WHERE kind = 'step') AS steps FROM events GROUP BY job
SELECT job, kind, max(duration_ns) AS longest FROM events GROUP BY ROLLUP (job, kind)
SELECT rank, array_agg(step ORDER BY job, step) AS steps FROM events WHERE kind = 'step' GROUP BY rank
SELECT rank, first_value(name ORDER BY start_ns, name) AS first FROM events WHERE kind = 'kernel' GROUP BY rank

-- Joins, subqueries, windows and sets
SELECT s.job, s.rank, count(*) AS n FROM events s JOIN events k USING (job, rank, step) WHERE s.kind = 'step' AND k.kind = 'kernel' GROUP BY 1, 2
SELECT j.job, f.cause FROM jobs j LEFT JOIN findings f ON j.job = f.job
SELECT job, rank, step FROM events WHERE kind = 'step' AND duration_ns > (SELECT avg(duration_ns) FROM events WHERE kind = 'step')
SELECT DISTINCT rank FROM events WHERE rank NOT IN (SELECT unnest(ranks) FROM findings)
SELECT DISTINCT job FROM events e WHERE NOT EXISTS (SELECT 1 FROM findings f WHERE f.job = e.job)
SELECT a.job AS a, b.job AS b FROM jobs a JOIN jobs b ON a.ranks < b.ranks
SELECT a.job AS a, b.job AS b FROM jobs a FULL JOIN jobs b ON a.ranks < b.ranks
SELECT job, rank, step, duration_ns - lag(duration_ns) OVER (PARTITION BY job, rank ORDER BY step) AS change FROM events WHERE kind = 'step'
SELECT job, rank, step, row_number() OVER (ORDER BY job, step, rank) AS n FROM events WHERE kind = 'step'
SELECT rank, count(*) AS n FROM (SELECT * FROM events WHERE kind = 'kernel' ORDER BY duration_ns DESC, start_ns LIMIT 50) GROUP BY rank
SELECT count(*) AS n FROM (SELECT * FROM events LIMIT 100)
SELECT 'events' AS t, count(*) AS n FROM events UNION ALL SELECT 'summaries', count(*) FROM summaries UNION ALL SELECT 'none', 0
SELECT rank FROM events WHERE kind = 'kernel' EXCEPT SELECT rank FROM events WHERE job = 'table'
SELECT label, count(*) AS n FROM events JOIN (VALUES (0, 'a'), (1, 'b')) v(r, label) ON rank = r GROUP BY label
SELECT value, count(*) AS n FROM generate_series(1, 3) JOIN events ON step = value GROUP BY value

-- Operators
SELECT * FROM kde(events, group_by => ['job', 'rank', 'name'])
SELECT * FROM kde(events)
SELECT * FROM kde((SELECT * FROM events WHERE kind = 'kernel'), group_by => ['name'], window => 8)
SELECT * FROM kde((SELECT * FROM events WHERE kind = 'kernel' ORDER BY duration_ns DESC, start_ns LIMIT 50), group_by => ['rank'])
SELECT count(*) AS n FROM kde((SELECT * FROM events WHERE rank = 999), group_by => ['rank'])
SELECT * FROM w1(kde(events, group_by => ['job', 'rank', 'name']), group_by => ['job', 'name']) WHERE flagged
SELECT * FROM w1_matrix((SELECT * FROM events WHERE kind = 'step'), group_by => ['job'])
SELECT * FROM zscore((SELECT job, rank, step, sum(duration_ns) AS busy FROM events WHERE kind = 'kernel' GROUP BY 1, 2, 3), value => 'busy', group_by => ['job'])
WITH steps AS (SELECT * FROM events WHERE kind = 'step') SELECT * FROM change_point(steps, group_by => ['job', 'rank'])
SELECT * FROM summarize(events, window => 10)
SELECT * FROM diagnose(events)
SELECT * FROM diagnose((SELECT * FROM events WHERE step < 20), min_cost => 0.01, table => 'jobs')
SELECT * FROM diagnose(activity)
SELECT rank, count(*) AS n FROM simulate(steps => 3) GROUP BY rank

-- Statements, and tables that the client has
CREATE VIEW steps AS SELECT * FROM events WHERE kind = 'step'; SELECT job, count(*) AS n FROM steps GROUP BY job
CREATE TABLE slow AS SELECT job, unnest(ranks) AS rank FROM findings; SELECT job, count(*) AS n FROM events JOIN slow USING (job, rank) GROUP BY job
SHOW TABLES
DESCRIBE findings
SELECT name, n FROM nodes, (SELECT count(*) AS n FROM events)
SELECT column_name, n FROM information_schema.columns, (SELECT count(*) AS n FROM events) WHERE table_name = 'jobs'
