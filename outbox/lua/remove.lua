#!lua flags=allow-oom
-- Ends a post that is in line but not marked, for someone who does not hold the room.
-- KEYS  as change.lua, then the room's last known event, if that is to be forgotten
-- Reply 'due', 'done', 'marked', or 'changed' if the record is out of date
readChange()
if not current then return {'changed'} end
if string.sub(hold, 17, 37) == id then return {'marked'} end

local entry, head = redis.call('HGET', state, id .. 'e'), redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
if KEYS[13] then redis.call('DEL', KEYS[13]) end
if retire() then return {'done'} end
redis.call('XDEL', stream, entry)
if head[1] ~= entry then return {'done'} end
redis.call('ZADD', due, 'LT', now(), room)
return {'due'}
