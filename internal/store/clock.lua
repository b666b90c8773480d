-- Valkey's clock, in milliseconds. Every lease is judged by it alone.
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Takes the next count numbers from a counter, and returns the first, and the time. They follow the clock in
-- microseconds, so they are not handed out again even after a restore has set the counter back.
local function stamps(counter, count)
  local at = now()
  local first = math.max(at * 1000, (redis.call('GET', counter) or 0) + 1)
  redis.call('SET', counter, string.format('%d', first + count - 1))
  return first, at
end

