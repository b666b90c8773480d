#!lua flags=no-writes
-- Counts a room's posts by sender.
-- KEYS  the room's stream
-- Reply senders and counts
local counts, reply = {}, {}
for _, entry in ipairs(redis.call('XRANGE', KEYS[1], '-', '+')) do
  counts[entry[2][4]] = (counts[entry[2][4]] or 0) + 1
end
for sender, count in pairs(counts) do
  reply[#reply + 1] = sender
  reply[#reply + 1] = count
end
return reply
