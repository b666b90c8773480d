-- Taking a room and letting go of it, after post.lua.

local function release(dueAt)
  redis.call('HSET', state, roomField, '')
  redis.call('ZADD', due, dueAt, room)
end

-- Leases the room and marks a stream entry's post, unless the room is paused and the post is no orphan.
-- Returns the claim: 'claimed', the lease's length, ms since an orphaned mark or -1, id, record, request.
local function claim(holder, entry, at, orphaned)
  local head, lease = entry[2][2], entry[2][6]
  local stored, sealed, allPaused, paused = unpack(redis.call('HMGET', state, head, head .. 'r', '!', '!' .. room))
  if (allPaused or paused) and not orphaned then
    release(paused and 'inf' or at)
    return {'done'}
  end
  redis.call('HSET', state, roomField, holder .. head .. string.format('%d', at) .. (orphaned or ''))
  redis.call('ZADD', due, at + lease, room)
  return {'claimed', lease, orphaned and math.max(at - orphaned, 0) or -1, head, stored, sealed}
end

