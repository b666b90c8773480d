#!lua flags=no-writes
-- Reads one page.
-- KEYS  inbox, acknowledgements
-- ARGV  a cursor or '', a device or '', the most rows, retention
-- Reply reset, more, the item before the page or '', the page's items
local inbox, cursor, limit = KEYS[1], ARGV[1], tonumber(ARGV[3])
if cursor == '' then cursor = redis.call('HGET', KEYS[2], ARGV[2]) end

local length = redis.call('LLEN', inbox)
local horizon = (now() - ARGV[4]) * 1000
local oldest = firstAfter(inbox, length, horizon)
if oldest == 0 and length > 0 and #redis.call('LINDEX', inbox, 0) == 8 then oldest = 1 end

-- A device with no acknowledgement may be one that was away for so long that it was forgotten.
local start, reset = oldest, ARGV[2] ~= '' and oldest > 0
if cursor then
  local stamp = tonumber(string.sub(cursor, 1, 14), 16)
  if string.sub(cursor, 15) == 'r' then
    local after = firstAfter(inbox, length, stamp)
    reset = after == 0 or after < oldest or stampAt(inbox, after - 1) ~= stamp
    if not reset then start = after end
  else
    -- The inbox was empty then, so all that it holds is news, unless some has gone again.
    reset = oldest > 0 or stamp < horizon
  end
end

local page = {reset and 1 or 0, start + limit < length and 1 or 0, start > 0 and redis.call('LINDEX', inbox, start - 1) or ''}
for i, item in ipairs(redis.call('LRANGE', inbox, start, start + limit - 1)) do page[3 + i] = item end
return page
