#!lua flags=allow-oom
-- Stores a user's state, and sets their next turn. With through set, every try sends the same notice.
-- KEYS  the push schedule, the user's push state
-- ARGV  the user, the token, retention, the cursors after which and through which the rows run, the failures so far, the pause
-- Reply the new token, or 0 if the lease was lost
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) ~= tonumber(ARGV[2]) then return 0 end
redis.call('HSET', KEYS[2], 'after', ARGV[4], 'through', ARGV[5], 'failures', ARGV[6])
redis.call('PEXPIRE', KEYS[2], ARGV[3])
local due = now() + ARGV[7]
redis.call('ZADD', KEYS[1], due, ARGV[1])
return due
