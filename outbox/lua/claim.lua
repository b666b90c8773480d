#!lua flags=allow-oom
-- Takes a room that is due, or again one that this token has taken before. A mark that another token left
-- is an orphan: its post may have been sent. That is remembered until a holder has put it on record.
-- ARGV  as post.lua, of which room and token matter, then how much longer to leave a lapsed lease with its holder
-- Reply a claim, or 'done'
readPost()
local at, hold = now(), redis.call('HGET', state, roomField)
if not hold then return {'done'} end

local orphaned = #hold > 50 and string.sub(hold, 51) or nil
if string.sub(hold, 1, 16) ~= token then
  local dueAt = redis.call('ZSCORE', due, room)
  if dueAt == 'inf' or tonumber(dueAt) > at then return {'done'} end
  if hold ~= '' and ARGV[11] ~= '0' then
    redis.call('ZADD', due, at + ARGV[11], room)
    return {'done'}
  end
  orphaned = orphaned or hold ~= '' and string.sub(hold, 38, 50) or nil
end
return claim(token, redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1], at, orphaned)
