-- What every script that changes a post shares. A script passes as many of the keys and arguments as it needs.
local posts,   -- hash of the posts in line: id -> record, id..'r' -> sealed request, id..'e' -> stream entry
  due,         -- rooms, by when each next needs a replica
  holds,       -- room -> the holder's token, the marked post's id, when, and when an orphaned mark was made
  load,        -- sender -> bytes * 2^20 + posts
  ages,        -- ids, by when they joined the line
  alarms,      -- ids, by when they need attention wherever they are
  troubles,    -- ids that the operator should see, by kind and time
  paused,      -- '#'..room, or '*' for all
  stream,      -- the room's line. An entry is p: id, s: sender, l: the lease that its attempts need
  ended,       -- the record, once it has left the line
  endedRequest -- and its request, if that may be needed again
  = unpack(KEYS)

local id, room, sender,
  revision, -- of the record that this change is based on
  record,
  request,  -- '' to keep it
  alarm,    -- its score in alarms: '' to keep it, '0' for none
  trouble,  -- likewise
  token     -- under which the caller holds the room, or would like to
  = unpack(ARGV)

local function current(stored)
  return stored and string.sub(stored, 1, 8) == revision
end

local function isMarked()
  local hold = redis.call('HGET', holds, room)
  return hold and string.sub(hold, 17, 37) == id
end

local function rank(index, score)
  if score == '0' then
    redis.call('ZREM', index, id)
  elseif score ~= '' then
    redis.call('ZADD', index, score, id)
  end
end

local function index()
  rank(alarms, alarm)
  rank(troubles, trouble)
end

-- Leases the room and marks its head, unless the room is paused. Returns the lease's length.
local function mark(holder, head, lease, at, orphaned)
  local pauses = redis.call('SMISMEMBER', paused, '*', '#' .. room)
  if pauses[1] + pauses[2] > 0 and not orphaned then
    redis.call('HDEL', holds, room)
    redis.call('ZADD', due, pauses[2] == 1 and 'inf' or at, room)
    return nil
  end
  redis.call('HSET', holds, room, holder .. head .. at .. (orphaned or ''))
  redis.call('ZADD', due, at + lease, room)
  return lease
end

-- Marks a stream entry, and returns the claim: 'claimed', lease, ms since an orphaned mark or -1, id, record, request.
local function claim(holder, entry, at, orphaned)
  local head = entry[2][2]
  local lease = mark(holder, head, entry[2][6], at, orphaned)
  if not lease then return {'done'} end
  local post = redis.call('HMGET', posts, head, head .. 'r')
  return {'claimed', lease, orphaned and math.max(at - orphaned, 0) or -1, head, post[1], post[2]}
end

