#!lua flags=allow-oom
-- Takes, renews or gives up one session's lease.
-- KEYS  online (user -> JSON of session -> when its lease ends), until (users, by their last lease's end)
-- ARGV  user, session, the lease's length or 0
-- Reply 1 if the session held a lease
local online, untils = unpack(KEYS)
local user, session, length = ARGV[1], ARGV[2], tonumber(ARGV[3])
local at = now()

local sessions = cjson.decode(redis.call('HGET', online, user) or '{}')
local held = (sessions[session] or 0) > at
sessions[session] = at + length
local last = 0
for id, ends in pairs(sessions) do
  if ends > at then last = math.max(last, ends) else sessions[id] = nil end
end

if last == 0 then
  redis.call('HDEL', online, user)
  redis.call('ZREM', untils, user)
else
  redis.call('HSET', online, user, cjson.encode(sessions))
  redis.call('ZADD', untils, last, user)
  if redis.call('PEXPIRETIME', online) < last then
    redis.call('PEXPIREAT', online, last + length)
    redis.call('PEXPIREAT', untils, last + length)
  end
end

-- The living clear up after the dead. If nobody is left, both keys expire.
local gone = redis.call('ZRANGE', untils, '-inf', at, 'BYSCORE', 'LIMIT', 0, 16)
if #gone > 0 then
  redis.call('HDEL', online, unpack(gone))
  redis.call('ZREM', untils, unpack(gone))
end
return held and 1 or 0
