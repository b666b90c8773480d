#!lua flags=allow-oom
-- Ends a post that is in line but not marked, for someone who does not hold the room.
-- KEYS  as change.lua, then the room's last known event, if that is to be forgotten
-- Reply 'due', 'done', 'marked', or 'changed' if the record is out of date
local stored, entry = unpack(redis.call('HMGET', posts, id, id .. 'e'))
if not current(stored) then return {'changed'} end
if isMarked() then return {'marked'} end

local at, entries = now(), redis.call('XRANGE', stream, '-', '+', 'COUNT', 2)
retire(at)
if KEYS[16] then redis.call('DEL', KEYS[16]) end
if #entries == 1 then
  redis.call('DEL', stream)
  redis.call('ZREM', due, room)
  return {'done'}
end
redis.call('XDEL', stream, entry)
if entries[1][1] ~= entry then return {'done'} end
rouse(at)
return {'due'}
