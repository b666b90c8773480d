#!lua flags=allow-oom
-- Adds a replica's report, and forgets the old ones.
-- KEYS  reports
-- ARGV  the report, how long reports are kept
redis.call('XADD', KEYS[1], 'MINID', '~', now() - ARGV[2], '*', 'r', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
