#!lua flags=allow-oom
-- Ends the marked post, queues its fan-out, and claims the next one or frees the room.
-- KEYS  as change.lua, then, if look-ups need it, the room's last known event
-- ARGV  as change.lua, then: a token for the next post or '', the last known event or '', and a lease's length
-- Reply a claim; 'due' if more posts wait; 'done'; 'lost' if the token does not hold the room;
--       or 'changed', the record and the request
readChange()
local last, nextToken, lastEvent = KEYS[13], ARGV[14], ARGV[15]

if not holding then
  -- A repeat of a call that ran but was not confirmed keeps the next post's lease, or that would be taken for an orphan.
  if hold and string.sub(hold, 1, 16) == nextToken and nextToken ~= '' then redis.call('ZADD', due, 'GT', now() + ARGV[16], room) end
  return {'lost'}
end
if not current then return {'changed', stored, redis.call('HGET', state, id .. 'r')} end

if last and lastEvent == '' then
  redis.call('DEL', last)
elseif last then
  redis.call('SET', last, lastEvent, 'PX', remember)
end
if retire() then return {'done'} end

local entries = redis.call('XRANGE', stream, '-', '+', 'COUNT', 2)
redis.call('XDEL', stream, entries[1][1])
if nextToken ~= '' then return claim(nextToken, entries[2], now()) end
release(now())
return {'due'}
