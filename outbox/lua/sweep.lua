#!lua flags=allow-oom
-- Lists the posts whose time has come, and forgets the troubles whose records are gone.
-- KEYS  ages, alarms, troubles
-- ARGV  the time before which posts have expired, the time, how many of each to skip, the most of each,
--       and then ranges of scores to remove from troubles
-- Reply ids
local ids = redis.call('ZRANGE', KEYS[1], '-inf', ARGV[1], 'BYSCORE', 'LIMIT', ARGV[3], ARGV[4])
for _, id in ipairs(redis.call('ZRANGE', KEYS[2], '-inf', ARGV[2], 'BYSCORE', 'LIMIT', ARGV[3], ARGV[4])) do
  ids[#ids + 1] = id
end
if redis.call('EXISTS', KEYS[3]) == 1 then
  for i = 5, #ARGV, 2 do redis.call('ZREMRANGEBYSCORE', KEYS[3], ARGV[i], ARGV[i + 1]) end
end
return ids
