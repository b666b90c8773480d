#!lua flags=allow-oom
-- Takes a room that is due, or again one that this token has taken before. A mark that another token left
-- is an orphan: its post may have been sent. That is remembered until a holder has put it on record.
-- KEYS  the first four of post.lua
-- ARGV  room, token, how much longer to leave a lapsed lease with its holder
-- Reply a claim, or 'done'
state, due, ages, stream = unpack(KEYS)
room, token, roomField = ARGV[1], ARGV[2], '#' .. ARGV[1]
local at, hold = now(), redis.call('HGET', state, roomField)
if not hold then return {'done'} end
hold = lineUp(hold)

local orphaned = #hold > 50 and string.sub(hold, 51) or nil
if string.sub(hold, 1, 16) ~= token then
  local dueAt = redis.call('ZSCORE', due, room)
  if dueAt == 'inf' or tonumber(dueAt) > at then return {'done'} end
  if hold ~= '' and ARGV[3] ~= '0' then
    redis.call('ZADD', due, at + ARGV[3], room)
    return {'done'}
  end
  orphaned = orphaned or hold ~= '' and string.sub(hold, 38, 50) or nil
end
return claim(token, redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1], at, orphaned)
