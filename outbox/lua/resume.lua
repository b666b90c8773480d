#!lua flags=allow-oom
-- Undoes pause.lua. A room that was parked is due again; if a post blocks it, its next holder parks it anew.
-- KEYS  state, paused, due
-- ARGV  the room, or '' for all
local room = ARGV[1]
if redis.call('ZSCORE', KEYS[3], room) == 'inf' then redis.call('ZADD', KEYS[3], now(), room) end
redis.call('HDEL', KEYS[1], '!' .. room)
return redis.call('SREM', KEYS[2], room)
