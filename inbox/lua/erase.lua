#!lua flags=allow-oom
-- Blanks rows. Each keeps its place and its stamp, so a cursor that names it stays good.
-- KEYS  inbox
-- ARGV  what stands in an erased row, and then the rows' stamps
local inbox = KEYS[1]
local length = redis.call('LLEN', inbox)
for i = 2, #ARGV do
  local stamp = tonumber(ARGV[i])
  local index = firstAfter(inbox, length, stamp) - 1
  local item = index >= 0 and redis.call('LINDEX', inbox, index)
  if item and #item > 8 and stampAt(inbox, index) == stamp then -- a bare stamp marks a trim, and must stay bare
    redis.call('LSET', inbox, index, string.sub(item, 1, 8) .. ARGV[1])
  end
end
return 0
