-- What the scripts that can end a post share, after post.lua.
local events, -- the room's second line. An entry's id is its position, and e is the event
  eventsDue,
  eventAges,  -- rooms, by the time of their oldest event
  position
  = unpack(KEYS, 12)

local event, -- to be fanned out, or ''
  weight,    -- what the post's sender was charged, negated
  remember,  -- how long to keep the record once it has left the line
  keep       -- '1' to keep the request too
  = unpack(ARGV, 10)

local function announce(at)
  if event == '' then return end
  redis.call('XADD', events, string.format('%.0f-0', stamps(position, 1)), 'e', event)
  if redis.call('ZADD', eventAges, 'NX', at, room) == 1 then
    redis.call('ZADD', eventsDue, 'NX', at, room)
  end
end

-- Rewrites the record of a post that stays in line.
local function save(at)
  redis.call('HSET', posts, id, record)
  if request ~= '' then redis.call('HSET', posts, id .. 'r', request) end
  index()
  announce(at)
end

-- Moves the record of a post that leaves the line. The caller sees to its stream entry.
local function retire(at)
  if keep == '1' then
    redis.call('SET', endedRequest, redis.call('HGET', posts, id .. 'r'), 'PX', remember)
  end
  redis.call('SET', ended, record, 'PX', remember)
  redis.call('HDEL', posts, id, id .. 'r', id .. 'e')
  redis.call('ZREM', ages, id)
  if redis.call('HINCRBY', load, sender, weight) <= 0 then redis.call('HDEL', load, sender) end
  index()
  announce(at)
end

-- Returns the reply for a caller that does not hold the room, or whose record is out of date.
local function refusal()
  local hold = redis.call('HGET', holds, room)
  if not hold or string.sub(hold, 1, 37) ~= token .. id then return {'lost'} end
  local stored = redis.call('HGET', posts, id)
  if not current(stored) then return {'changed', stored, redis.call('HGET', posts, id .. 'r')} end
end

-- Has a replica look at the room now, unless one holds it.
local function rouse(at)
  if redis.call('HEXISTS', holds, room) == 0 then redis.call('ZADD', due, 'LT', at, room) end
end

