#!lua flags=no-writes
-- Lists part of a sorted set, in either direction. Members that share a score are never parted.
-- KEYS  the set
-- ARGV  the first score, the last, about how many are wanted
-- Reply the score that it got to, or '' if there are no more; then members and scores
local function range(to, ...)
  if tonumber(ARGV[1]) > tonumber(ARGV[2]) then return redis.call('ZRANGE', KEYS[1], ARGV[1], to, 'BYSCORE', 'REV', 'WITHSCORES', ...) end
  return redis.call('ZRANGE', KEYS[1], ARGV[1], to, 'BYSCORE', 'WITHSCORES', ...)
end

local ties = redis.call('ZCOUNT', KEYS[1], ARGV[1], ARGV[1])
local reached = range(ARGV[2], 'LIMIT', ties + ARGV[3], 1)[2]
local reply = range(reached or ARGV[2])
table.insert(reply, 1, reached or '')
return reply
