CREATE TABLE rows(id INTEGER PRIMARY KEY, name TEXT, score REAL);
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
INSERT INTO rows SELECT n, printf('%x', n * 2654435761 % 4294967296), n % 977 FROM numbers;
CREATE INDEX by_name ON rows(name);
SELECT count(*) FROM (SELECT substr(name, 1, 4), avg(score) FROM rows GROUP BY 1 ORDER BY 2);
