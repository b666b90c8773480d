#!lua flags=allow-oom
-- Rewrites a record where it is, in line or not, for someone who does not hold the room.
-- ARGV  as change.lua, then '1' if the room should be looked at now
-- Reply 'due', 'done', or 'changed' if the record is out of date
readChange()
if current then
  save()
  if ARGV[14] ~= '1' or hold ~= '' then return {'done'} end
  redis.call('ZADD', due, 'LT', now(), room)
  return {'due'}
end

if string.sub(redis.call('GET', ended) or '-', 1, 8) ~= revision then return {'changed'} end
redis.call('SET', ended, record, 'KEEPTTL')
if keep ~= '1' then redis.call('DEL', endedRequest) end
accompany()
return {'done'}
