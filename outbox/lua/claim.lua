#!lua flags=allow-oom
-- Takes a room that is due, or again one that this token has taken before. A mark that another token left
-- is an orphan: its post may have been sent. That is remembered until a holder has put it on record.
-- ARGV  as post.lua, of which room and token matter
-- Reply a claim, or 'done'
local at, hold = now(), redis.call('HGET', holds, room)
local orphaned = hold and #hold > 50 and string.sub(hold, 51) or nil

if not hold or string.sub(hold, 1, 16) ~= token then
  local dueAt = redis.call('ZSCORE', due, room)
  if not dueAt or dueAt == 'inf' or tonumber(dueAt) > at then return {'done'} end
  orphaned = orphaned or hold and string.sub(hold, 38, 50) or nil
end

local head = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
if head then return claim(token, head, at, orphaned) end
redis.call('ZREM', due, room)
redis.call('HDEL', holds, room)
return {'done'}
