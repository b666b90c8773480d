#!lua
-- Puts a post at the tail of its room's line, unless its key is known. If the room was idle and the
-- caller gave a token, claims it too. A record that has ended is replaced if the caller names its revision.
-- ARGV  as post.lua, then: what its sender is charged, the lease that its attempts need, the time,
--       and the most posts and bytes that its sender may have here, and the most posts in the room
-- Reply 'claimed', 'due' or 'behind', and its sender's load;
--       'known', the record, whether it is in line, whether it is marked; 'sender_full'; or 'room_full'
local weight, lease, queuedAt, senderPosts, senderBytes, roomPosts = unpack(ARGV, 10)

local stored = redis.call('HGET', posts, id)
if stored then return {'known', stored, 1, isMarked() and 1 or 0} end
stored = redis.call('GET', ended)
if stored and not current(stored) then return {'known', stored, 0, 0} end

local charged = (redis.call('HGET', load, sender) or 0) + weight
if charged % 2^20 > tonumber(senderPosts) or math.floor(charged / 2^20) > tonumber(senderBytes) then return {'sender_full'} end
local depth = redis.call('XLEN', stream)
if depth >= tonumber(roomPosts) then return {'room_full'} end

if stored then redis.call('DEL', ended, endedRequest) end
local entry = redis.call('XADD', stream, '*', 'p', id, 's', sender, 'l', lease)
redis.call('HSET', posts, id, record, id .. 'r', request, id .. 'e', entry)
redis.call('HINCRBY', load, sender, weight)
redis.call('ZADD', ages, queuedAt, id)
index()

if depth > 0 then return {'behind', charged} end
if token == '' then
  redis.call('ZADD', due, now(), room)
  return {'due', charged}
end
return {mark(token, id, lease, now()) and 'claimed' or 'behind', charged}
