#!lua flags=allow-oom
-- Deletes the record of a post that has left the line, unless its key has been queued again.
-- KEYS  the ended record, its request, alarms, troubles
-- ARGV  id
if redis.call('DEL', KEYS[1], KEYS[2]) > 0 then
  redis.call('ZREM', KEYS[3], ARGV[1])
  redis.call('ZREM', KEYS[4], ARGV[1])
end
return 0
