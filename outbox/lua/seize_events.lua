#!lua flags=allow-oom
-- Takes a room's second line, due or not, if nobody holds it. finish_events.lua lets go of it.
-- KEYS  due, holds
-- ARGV  room, token, the lease's length
-- Reply 1, or 0 if it is held
if redis.call('HSETNX', KEYS[2], '#' .. ARGV[1], ARGV[2]) == 0 then return 0 end
redis.call('ZADD', KEYS[1], now() + ARGV[3], ARGV[1])
return 1
