-- What the scripts that can end a post share, after post.lua.
local event, -- to be fanned out, or ''
  remember,  -- how long to keep the record once it has left the line
  keep       -- '1' to keep the request too

local stored, hold, load, -- the post's record, its room's hold and its sender's load, as they were
  current,                -- the change is based on that record
  holding                 -- the token has this post marked

local function readChange()
  readPost()
  event, remember, keep = unpack(ARGV, 11)
  stored, hold, load = unpack(redis.call('HMGET', state, id, roomField, senderField))
  current = stored and string.sub(stored, 1, 8) == revision
  holding = hold and string.sub(hold, 1, 37) == token .. id
end

-- Does what goes with a new record: sees to its indexes, and queues its event.
local function accompany()
  rank(alarms, alarm)
  rank(troubles, trouble)
  if event == '' then return end
  local events, -- the room's second line. An entry's id is its position, and e is the event
    eventsDue,
    eventAges,  -- rooms, by the time of their oldest event
    position
    = unpack(KEYS, 9)
  local stamp, at = stamps(position, 1)
  redis.call('XADD', events, string.format('%d-0', stamp), 'e', event)
  if redis.call('ZADD', eventAges, 'NX', at, room) == 1 then
    redis.call('ZADD', eventsDue, 'NX', at, room)
  end
end

-- Rewrites the record of a post that stays in line.
local function save()
  redis.call('HSET', state, id, record)
  if request ~= '' then redis.call('HSET', state, id .. 'r', request) end
  accompany()
end

-- Takes a post out of line, all but its stream entry. If it was the room's only one,
-- clears the room away, stream and all, and returns true.
local function retire()
  local gone, streamed = {id, id .. 'r'}, not solo(hold)
  local alone = not streamed or redis.call('XLEN', stream) == 1
  if keep == '1' then redis.call('SET', endedRequest, redis.call('HGET', state, gone[2]), 'PX', remember) end
  redis.call('SET', ended, record, 'PX', remember)
  redis.call('ZREM', ages, id)
  if (load or 0) - weight > 0 then redis.call('HSET', state, senderField, load - weight) else gone[3] = senderField end
  if streamed then gone[#gone + 1] = id .. 'e' end
  if alone then
    gone[#gone + 1] = roomField
    if streamed then redis.call('DEL', stream) end
    redis.call('ZREM', due, room)
  end
  redis.call('HDEL', state, unpack(gone))
  accompany()
  return alone
end

