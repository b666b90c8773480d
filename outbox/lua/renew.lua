#!lua flags=allow-oom
-- Extends a lease on a room of either line.
-- KEYS  due, holds
-- ARGV  room, token, the length from now
-- Reply 1, or 0 if the token has lost the room
local hold = redis.call('HGET', KEYS[2], '#' .. ARGV[1])
if not hold or string.sub(hold, 1, 16) ~= ARGV[2] then return 0 end
redis.call('ZADD', KEYS[1], 'GT', now() + ARGV[3], ARGV[1])
return 1
