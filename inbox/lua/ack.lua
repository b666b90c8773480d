#!lua flags=allow-oom
-- Moves a device's acknowledgement forward.
-- KEYS  acknowledgements (device -> cursor), stamp counter
-- ARGV  device, cursor, how long to keep them, the most devices
-- Reply moved, behind, or ahead if no row can have had this cursor
local acks, device, cursor = KEYS[1], ARGV[1], ARGV[2]
local function stampOf(text) return tonumber(string.sub(text, 1, 14), 16) end

if stampOf(cursor) > math.max((now() + 1000) * 1000, tonumber(redis.call('GET', KEYS[2]) or 0)) then return 'ahead' end
local before = redis.call('HGET', acks, device)
if before and stampOf(before) >= stampOf(cursor) then return 'behind' end

if not before and redis.call('HLEN', acks) >= tonumber(ARGV[4]) then
  local all, last = redis.call('HGETALL', acks), 1
  for i = 3, #all, 2 do
    if stampOf(all[i + 1]) < stampOf(all[last + 1]) then last = i end
  end
  redis.call('HDEL', acks, all[last])
end
redis.call('HSET', acks, device, cursor)
redis.call('PEXPIRE', acks, ARGV[3])
return 'moved'
