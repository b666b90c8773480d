#!lua flags=allow-oom
-- Ends the marked post, queues its fan-out, and claims the next one or frees the room.
-- KEYS  as change.lua, then, if look-ups need it, the room's last known event
-- ARGV  as change.lua, then: a token for the next post or '', and the last known event or ''
-- Reply a claim; 'due' if more posts wait; 'done'; or a refusal
local last, nextToken, lastEvent = KEYS[16], ARGV[14], ARGV[15]

local refused = refusal()
if refused then return refused end

local at = now()
retire(at)
if last and lastEvent == '' then
  redis.call('DEL', last)
elseif last then
  redis.call('SET', last, lastEvent, 'PX', remember)
end

local entries = redis.call('XRANGE', stream, '-', '+', 'COUNT', 2)
if #entries == 1 then
  redis.call('DEL', stream)
  redis.call('HDEL', holds, room)
  redis.call('ZREM', due, room)
  return {'done'}
end
redis.call('XDEL', stream, entries[1][1])
if nextToken ~= '' then return claim(nextToken, entries[2], at) end
redis.call('HDEL', holds, room)
redis.call('ZADD', due, at, room)
return {'due'}
