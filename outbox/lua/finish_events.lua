#!lua flags=allow-oom
-- Drops the events that have been fanned out, and lets go of the room. It stays in the schedule while it
-- rests, even with no events, so that no replica fetches its members again too soon.
-- KEYS  the room's events, due, holds, ages
-- ARGV  room, token, the position after the last event that is done, the rest
-- Reply 1, or 0 if the token has lost the room
local events, due, holds, ages = unpack(KEYS)
local room, rest = ARGV[1], tonumber(ARGV[4])
if redis.call('HGET', holds, '#' .. room) ~= ARGV[2] then return 0 end

redis.call('HDEL', holds, '#' .. room)
redis.call('XTRIM', events, 'MINID', ARGV[3])
local head = redis.call('XRANGE', events, '-', '+', 'COUNT', 1)[1]
if head then
  redis.call('ZADD', ages, string.sub(head[1], 1, -6), room) -- a position is about the time in microseconds
else
  redis.call('DEL', events)
  redis.call('ZREM', ages, room)
end
if head or rest > 0 then
  redis.call('ZADD', due, now() + rest, room)
else
  redis.call('ZREM', due, room)
end
return 1
