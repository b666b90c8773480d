#!lua flags=allow-oom
-- Unmarks the head, saves its record, and lets go of the room for a while. If the wait is its sender's doing,
-- charges them for the time that others have waited, and past their allowance moves all their posts to the tail.
-- KEYS  as change.lua, then the sender's account in this room: a hash of spent, and the last wait's from and to
-- ARGV  as change.lua, then: the wait or 'inf', the allowance or '', and how long this attempt took
-- Reply 'due', 'aside', or as finish.lua
readChange()
local account, wait, allowance, took = KEYS[13], ARGV[14], tonumber(ARGV[15]), tonumber(ARGV[16])

if not holding then return {'lost'} end
if not current then return {'changed', stored, redis.call('HGET', state, id .. 'r')} end

local at = now()
lineUp(hold)
save()
if not allowance then
  release(wait == 'inf' and wait or at + wait)
  return {'due'}
end

-- Calls visit with the stream's entries, in order, until it returns something.
local function walk(visit)
  local page = redis.call('XRANGE', stream, '-', '+', 'COUNT', 64)
  while #page > 0 do
    for _, entry in ipairs(page) do
      local result = visit(entry)
      if result then return result end
    end
    page = redis.call('XRANGE', stream, '(' .. page[#page][1], '+', 'COUNT', 512)
  end
end

local othersSince = walk(function(entry) return entry[2][4] ~= sender and tonumber(string.match(entry[1], '%d+')) end)
local function waited(from, to) return othersSince and math.max(to - math.max(from, othersSince), 0) or 0 end

local before = redis.call('HMGET', account, 'spent', 'from', 'to')
local charge = waited(tonumber(before[2] or 0), math.min(tonumber(before[3] or 0), at - took)) + waited(at - took, at)
local spent = (before[1] or 0) + charge
local aside = othersSince and spent >= allowance

if aside then
  local theirs = {}
  walk(function(entry) if entry[2][4] == sender then theirs[#theirs + 1] = entry end end)
  for _, entry in ipairs(theirs) do
    redis.call('HSET', state, entry[2][2] .. 'e', redis.call('XADD', stream, '*', unpack(entry[2])))
    redis.call('XDEL', stream, entry[1])
  end
  wait = charge > 0 and 0 or 250 -- or two such senders would make way for each other without a pause
else
  -- Look again when the allowance could run out, in case others arrive meanwhile.
  wait = math.min(tonumber(wait), math.max(allowance - spent, othersSince and 0 or math.min(allowance + 100, 1000)))
end
redis.call('HSET', account, 'spent', spent, 'from', at, 'to', aside and at or at + wait)
redis.call('PEXPIRE', account, math.max(300000, 2 * allowance), 'NX')
release(at + wait)
return {aside and 'aside' or 'due'}
