#!lua flags=no-writes
-- Lists the rooms whose holders may be sending: those with a hold whose lease has not run out.
-- KEYS  state, due
local rooms = {}
for _, room in ipairs(redis.call('ZRANGE', KEYS[2], now(), '(inf', 'BYSCORE')) do
  if redis.call('HSTRLEN', KEYS[1], '#' .. room) > 0 then rooms[#rooms + 1] = room end
end
return rooms
