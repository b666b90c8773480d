#!lua flags=no-writes
-- Reads part of a room's line. A solo post has the place that lineUp in post.lua would give it.
-- KEYS  state, the room's stream
-- ARGV  room, the place after which to start, the most posts
-- Reply each post's id and place
local reply = {}
for _, entry in ipairs(redis.call('XRANGE', KEYS[2], '(' .. ARGV[2], '+', 'COUNT', ARGV[3])) do
  reply[#reply + 1] = entry[2][2]
  reply[#reply + 1] = entry[1]
end
local hold = #reply == 0 and ARGV[2] == '0-0' and redis.call('HGET', KEYS[1], '#' .. ARGV[1])
return hold and {string.sub(hold, 17, 37), '0-1'} or reply
