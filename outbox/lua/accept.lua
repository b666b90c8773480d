#!lua
-- Puts a post at the tail of its room's line, unless its key is known. If the room was idle and the
-- caller gave a token, claims it too, as a solo post. A record that has ended is replaced if the caller
-- names its revision.
-- ARGV  as post.lua, then: the lease that its attempts need, the time, the most posts and bytes that
--       its sender may have in this shard, and the most posts in the room
-- Reply 'claimed', 'due' or 'behind', and its sender's load;
--       'known', the record, whether it is in line, whether it is marked; 'sender_full'; or 'room_full'
readPost()
local lease, queuedAt, senderPosts, senderBytes, roomPosts = unpack(ARGV, 11)

local stored, hold, load, allPaused, paused = unpack(redis.call('HMGET', state, id, roomField, senderField, '!', '!' .. room))
if stored then return {'known', stored, 1, hold and string.sub(hold, 17, 37) == id and 1 or 0} end
stored = redis.call('GET', ended)
if stored and string.sub(stored, 1, 8) ~= revision then return {'known', stored, 0, 0} end

load = (load or 0) + weight
if load % 2^20 > tonumber(senderPosts) or load / 2^20 >= senderBytes + 1 then return {'sender_full'} end
hold = hold and lineUp(hold)
if hold and redis.call('XLEN', stream) >= tonumber(roomPosts) then return {'room_full'} end

if stored then redis.call('DEL', ended, endedRequest) end
redis.call('ZADD', ages, queuedAt, id)
rank(alarms, alarm)
rank(troubles, trouble)
if not hold and token ~= '' and not allPaused and not paused then
  redis.call('ZADD', due, now() + lease, room)
  hold = token .. id .. string.format('%d', now()) .. ' ' .. lease .. ' ' .. sender
  redis.call('HSET', state, id, record, id .. 'r', request, senderField, load, roomField, hold)
  return {'claimed', load}
end

if not hold then redis.call('ZADD', due, now(), room) end
local entry = redis.call('XADD', stream, '*', 'p', id, 's', sender, 'l', lease)
redis.call('HSET', state, id, record, id .. 'r', request, id .. 'e', entry, senderField, load, roomField, hold or '')
return {hold and 'behind' or 'due', load}
