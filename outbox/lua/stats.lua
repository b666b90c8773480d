#!lua flags=no-writes
-- Counts one shard.
-- KEYS  ages, due, the events' ages, troubles
-- ARGV  a range of scores for each kind of trouble
-- Reply posts in line, the oldest's time, rooms, rooms with events, the oldest's time, each kind's count
local function oldest(key) return redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] or 0 end
local stats = {redis.call('ZCARD', KEYS[1]), oldest(KEYS[1]), redis.call('ZCARD', KEYS[2]), redis.call('ZCARD', KEYS[3]), oldest(KEYS[3])}
for i = 1, #ARGV, 2 do stats[#stats + 1] = redis.call('ZCOUNT', KEYS[4], ARGV[i], ARGV[i + 1]) end
return stats
