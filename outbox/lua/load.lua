#!lua flags=no-writes
-- Reads a record.
-- KEYS  state, the ended record, its request
-- ARGV  id, '1' for the request too
-- Reply the record or nil, whether it is in line, the request
local id, wanted = ARGV[1], ARGV[2] == '1'
local stored = redis.call('HGET', KEYS[1], id)
if stored then return {stored, 1, wanted and redis.call('HGET', KEYS[1], id .. 'r')} end
return {redis.call('GET', KEYS[2]), 0, wanted and redis.call('GET', KEYS[3])}
