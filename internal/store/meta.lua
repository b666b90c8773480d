#!lua flags=allow-oom
-- Reads the meta hash, after writing to it if it is as the caller expects.
-- KEYS  meta
-- ARGV  what the hash must be for the write ('new', 'known', or '' for no write), then fields and values
-- Reply its fields and values
local state = redis.call('EXISTS', KEYS[1]) == 1 and 'known' or 'new'
if ARGV[1] == state then
  redis.call('HSET', KEYS[1], unpack(ARGV, 2))
end
return redis.call('HGETALL', KEYS[1])
