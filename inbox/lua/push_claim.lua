#!lua flags=allow-oom
-- Leases the user who has been due for longest. A user's time in the schedule is also the lease's token.
-- KEYS  the push schedule
-- ARGV  the lease's length
-- Reply the user and the token, or nothing
local at = now()
local user = redis.call('ZRANGE', KEYS[1], '-inf', at, 'BYSCORE', 'LIMIT', 0, 1)[1]
if not user then return {} end
redis.call('ZADD', KEYS[1], at + ARGV[1], user)
return {user, at + ARGV[1]}
