#!lua flags=allow-oom
-- Pauses a room, or all the rooms of a shard. An attempt that has been marked goes on.
-- KEYS  state, paused: a set that lists the state's pauses for the operator
-- ARGV  the room, or '' for all
redis.call('HSET', KEYS[1], '!' .. ARGV[1], 1)
return redis.call('SADD', KEYS[2], ARGV[1])
