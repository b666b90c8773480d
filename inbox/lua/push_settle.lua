#!lua flags=allow-oom
-- Records that rows up to a cursor need no more notices. The next row, if there is one, sets the user's next turn.
-- KEYS  the push schedule, the user's push state, inbox
-- ARGV  the user, the token, retention, the cursor or '', push.after
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) ~= tonumber(ARGV[2]) then return end
local inbox, cursor = KEYS[3], ARGV[4]
local length = redis.call('LLEN', inbox)
redis.call('DEL', KEYS[2])
if length > 0 then
  redis.call('HSET', KEYS[2], 'after', cursor)
  redis.call('PEXPIRE', KEYS[2], ARGV[3])
end

local next = firstAfter(inbox, length, tonumber('0' .. string.sub(cursor, 1, 14), 16))
if next == length then
  redis.call('ZREM', KEYS[1], ARGV[1])
else
  redis.call('ZADD', KEYS[1], math.ceil(stampAt(inbox, next) / 1000) + ARGV[5], ARGV[1])
end
