#!lua flags=allow-oom
-- Rewrites a record where it is, in line or not, for someone who does not hold the room.
-- ARGV  as change.lua, then '1' if the room should be looked at now
-- Reply 'due', 'done', or 'changed' if the record is out of date
local at = now()
if current(redis.call('HGET', posts, id)) then
  save(at)
  if ARGV[14] ~= '1' then return {'done'} end
  rouse(at)
  return {'due'}
end

if not current(redis.call('GET', ended)) then return {'changed'} end
redis.call('SET', ended, record, 'KEEPTTL')
if keep ~= '1' then redis.call('DEL', endedRequest) end
index()
announce(at)
return {'done'}
