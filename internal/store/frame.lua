-- The frame around every script, which runs it for each of many calls. They share one trip into Lua,
-- and the libraries' functions are made once. A call that fails does not stop the others.
-- KEYS  those of each call in turn
-- ARGV  how many keys and arguments each call has, and then those of each in turn
-- Reply each call's reply
local allKeys, allArgs = KEYS, ARGV
local KEYS, ARGV -- those of the call in hand

-- Valkey's clock, in milliseconds. Every lease is judged by it alone.
local clock
local function now()
  if not clock then
    local time = redis.call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

-- Takes the next count numbers from a counter, and returns the first, and the time. They follow the clock in
-- microseconds, so they are not handed out again even after a restore has set the counter back.
local function stamps(counter, count)
  local first = math.max(now() * 1000, (redis.call('GET', counter) or 0) + 1)
  redis.call('SET', counter, string.format('%d', first + count - 1))
  return first, now()
end

--[[libraries]]
local function script()
--[[script]]
end

local function call(key, keys, arg, args)
  KEYS, ARGV = {unpack(allKeys, key + 1, key + keys)}, {unpack(allArgs, arg + 1, arg + args)}
  return script()
end

local replies, key, arg = {}, 0, 1
for i = 1, #allArgs[1] / 8 do
  local keys, args = struct.unpack('>I4I4', allArgs[1], 8 * i - 7)
  local ran, reply = pcall(call, key, keys, arg, args)
  -- The prefix tells the error of a call that may have written from Valkey's refusal to run it.
  replies[i] = not ran and {err = 'SCRIPT ' .. tostring(reply)} or reply or false
  key, arg = key + keys, arg + args
end
return replies
