#!lua flags=allow-oom
-- Takes a room whose fan-out is due, or again one that this token has taken before.
-- KEYS  the room's events, due, holds
-- ARGV  room, token, the lease's length, the most events
-- Reply the oldest events, each as its position and itself
local events, due, holds = unpack(KEYS)
local room, token, at = ARGV[1], ARGV[2], now()

if redis.call('HGET', holds, '#' .. room) ~= token then
  local dueAt = redis.call('ZSCORE', due, room)
  if not dueAt or tonumber(dueAt) > at then return {} end
end

local batch = {}
for _, entry in ipairs(redis.call('XRANGE', events, '-', '+', 'COUNT', ARGV[4])) do
  batch[#batch + 1] = string.sub(entry[1], 1, -3)
  batch[#batch + 1] = entry[2][2]
end
if #batch == 0 then -- it was only resting
  redis.call('ZREM', due, room)
  redis.call('HDEL', holds, '#' .. room)
else
  redis.call('ZADD', due, at + ARGV[3], room)
  redis.call('HSET', holds, '#' .. room, token)
end
return batch
