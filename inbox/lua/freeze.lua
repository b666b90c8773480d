#!lua flags=allow-oom
-- Fixes the extent of a room's next batch and its member list, unless a batch that covers its first event is
-- fixed already. The list stays behind as the room's last known one.
-- KEYS  members: a hash of from, through, listed, room, list and fetched
-- ARGV  the first event's position, the last one's, the room whose members are wanted or '',
--       a list just fetched or '', how long to keep it all
-- Reply the position that the batch runs through (0 if the caller's events are out of date),
--       and its list: 'yours', another, or '' for none
local key, first, last, room, list = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local from, through, listed, knownRoom, known = unpack(redis.call('HMGET', key, 'from', 'through', 'listed', 'room', 'list'))
if from and tonumber(from) > tonumber(first) then return {0, ''} end

if not through or tonumber(through) < tonumber(first) then
  if list ~= '' then
    if list ~= known then redis.call('HSET', key, 'list', list) end
    redis.call('HSET', key, 'room', room, 'fetched', now())
    knownRoom, known = room, list
  end
  through, listed = last, room == knownRoom and '1' or '0'
  redis.call('HSET', key, 'from', first, 'through', through, 'listed', listed)
  redis.call('PEXPIRE', key, ARGV[5])
end

if listed ~= '1' or not known then return {through, ''} end
return {through, known == list and 'yours' or known}
