#!lua flags=no-writes
-- Reads how far a user has got.
-- KEYS  the user's push state, acknowledgements
-- Reply the time, the state's after, through and failures, and each device's cursor
local state = redis.call('HMGET', KEYS[1], 'after', 'through', 'failures')
return {now(), state[1], state[2], state[3], unpack(redis.call('HVALS', KEYS[2]))}
