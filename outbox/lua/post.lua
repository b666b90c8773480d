-- What every script that changes a post shares. A script passes as many of the keys and arguments as it needs.
-- A call from Lua costs more than the command that it runs, so one hash holds all that the busy scripts read:
--   id         the record of a post in line; id..'r' is its sealed request, and id..'e' its stream entry, if any
--   '#'..room  is there while the room has posts. It is '', or a hold: the holder's token, the marked
--              post's id, the time, and then the time of an orphaned mark, a solo post's tail, or nothing
--   '@'..user  what they have queued: bytes * 2^20 + posts
--   '!'..room  is there while the room is paused, and '!' while all are
local state,
  due,         -- rooms, by when each next needs a replica
  ages,        -- ids, by when they joined the line
  stream,      -- the room's line. An entry is p: id, s: sender, l: the lease that its attempts need
  ended,       -- the record, once it has left the line
  alarms,      -- ids, by when they need attention wherever they are
  troubles,    -- ids that the operator should see, by kind and time
  endedRequest -- the request of a post that has left the line, if that may be needed again

local id, room, sender,
  revision, -- of the record that this change is based on
  record,
  request,  -- '' to keep it
  alarm,    -- its score in alarms: '' to keep it, '0' for none
  trouble,  -- likewise
  token,    -- under which the caller holds the room, or would like to
  weight    -- what the post adds to its sender's load

local roomField, senderField

local function readPost()
  state, due, ages, stream, ended, alarms, troubles, endedRequest = unpack(KEYS)
  id, room, sender, revision, record, request, alarm, trouble, token, weight = unpack(ARGV)
  roomField, senderField = '#' .. room, '@' .. sender
end

-- Most posts find their room idle, are marked at once, and end before the next one comes. Such a post is solo:
-- it needs no stream, and its hold has what its entry would, in the tail ' LEASE SENDER'.
local function solo(hold) return string.byte(hold, 51) == 32 end

-- Puts a solo post in a stream, as it must be before it waits or is waited for. Returns the hold as it then is.
local function lineUp(hold)
  if not solo(hold) then return hold end
  local plain, head, lease, owner = string.sub(hold, 1, 50), string.sub(hold, 17, 37), string.match(hold, ' (%d+) (.*)')
  redis.call('HSET', state, roomField, plain, head .. 'e', redis.call('XADD', stream, '0-1', 'p', head, 's', owner, 'l', lease))
  return plain
end

local function rank(index, score)
  if score == '0' then
    redis.call('ZREM', index, id)
  elseif score ~= '' then
    redis.call('ZADD', index, score, id)
  end
end

