#!lua flags=allow-oom
-- Replaces a room's last known member list, unless that has expired.
-- KEYS  members, as in freeze.lua
-- ARGV  the list
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('HSET', KEYS[1], 'list', ARGV[1]) end
