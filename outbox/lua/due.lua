#!lua flags=no-writes
-- Lists the rooms of a line that need a replica now, longest waiting first.
-- KEYS  due, holds
-- ARGV  the most rooms
-- Reply the ms until the first room is due or -1, then the rooms
local first = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2]
if not first or first == 'inf' or redis.call('HEXISTS', KEYS[2], '!') == 1 then return {-1} end
local at = now()
return {math.max(first - at, 0), unpack(redis.call('ZRANGE', KEYS[1], '-inf', at, 'BYSCORE', 'LIMIT', 0, ARGV[1]))}
