#!lua flags=no-writes
-- Finds one row. It looks first where the row should be, and then, as clocks differ, everywhere else.
-- KEYS  inbox, acknowledgements
-- ARGV  a stamp that the row should come after, and then each way in which the row may begin after its stamp
-- Reply the row or '', and then each device and its cursor
local inbox = KEYS[1]

local function search(from, to)
  for start = from, to - 1, 64 do
    for _, item in ipairs(redis.call('LRANGE', inbox, start, math.min(start + 64, to) - 1)) do
      for i = 2, #ARGV do
        if string.sub(item, 9, 8 + #ARGV[i]) == ARGV[i] then return item end
      end
    end
  end
end

local length = redis.call('LLEN', inbox)
local likely = firstAfter(inbox, length, tonumber(ARGV[1]))
return {search(likely, length) or search(0, likely) or '', unpack(redis.call('HGETALL', KEYS[2]))}
