#!lua flags=allow-oom
-- Deletes all that is kept under a user's name. Whoever holds their turn at push loses it.
-- KEYS  the push schedule, and then the user's inbox, acknowledgements and push state
-- ARGV  the user
redis.call('ZREM', KEYS[1], ARGV[1])
return redis.call('DEL', unpack(KEYS, 2))
