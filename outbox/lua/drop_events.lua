#!lua flags=allow-oom
-- Deletes events from anywhere in a room's second line.
-- KEYS  the room's events, holds
-- ARGV  room, token, and then the events' positions
-- Reply 1, or 0 if the token has lost the room
if redis.call('HGET', KEYS[2], '#' .. ARGV[1]) ~= ARGV[2] then return 0 end
redis.call('XDEL', KEYS[1], unpack(ARGV, 3))
return 1
