#!lua flags=allow-oom
-- Appends the same rows to some inboxes of one shard, unless the room's watermark says that they have them.
-- The watermark is the position of the last event written, and how many of the shard's users have it.
-- KEYS  watermark, stamp counter, the inboxes, and with push its schedule
-- ARGV  the last event's position, how many of the shard's users come before these, the watermark's life,
--       max_rows, retention, push.after or '', the number of rows, the rows, and then for each row that goes
--       to its own sender: which inbox, which row, and what to add to it
-- Reply the last row's stamp, or 0 if there was nothing to write
local position, offset = tonumber(ARGV[1]), tonumber(ARGV[2])
local maxRows, retention, pushAfter, count = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7])
local users = #KEYS - (pushAfter and 3 or 2)

local done, mark = 0, redis.call('GET', KEYS[1])
if mark then
  local markPosition, markUsers = struct.unpack('>I8I4', mark)
  if markPosition > position then return 0 end
  if markPosition == position then done = markUsers - offset end
end
if done >= users then return 0 end
redis.call('SET', KEYS[1], struct.pack('>I8I4', position, offset + users), 'PX', ARGV[3])

local first, at = stamps(KEYS[2], count)
local rows = {}
for i = 1, count do rows[i] = struct.pack('>I8', first + i - 1) .. ARGV[7 + i] end
local own = {}
for i = 8 + count, #ARGV, 3 do
  local user, row = tonumber(ARGV[i]), tonumber(ARGV[i + 1])
  own[user] = own[user] or {unpack(rows)}
  own[user][row] = rows[row] .. ARGV[i + 2]
end

local expires = string.format('%d', at + retention)
for user = math.max(done, 0) + 1, users do
  local inbox = KEYS[2 + user]
  local length = redis.call('RPUSH', inbox, unpack(own[user] or rows))
  redis.call('PEXPIREAT', inbox, expires)

  -- Trimming costs more than appending, so it is done now and then. Readers skip rows that are too old.
  local drop = 0
  if length > maxRows + maxRows / 64 then drop = length - maxRows end
  if length > count and length % 16 < count then
    drop = math.max(drop, firstAfter(inbox, length, (at - retention) * 1000))
  end
  if drop > 0 then
    redis.call('LTRIM', inbox, drop - 1, -1)
    redis.call('LSET', inbox, 0, string.sub(redis.call('LINDEX', inbox, 0), 1, 8))
  end
end

if pushAfter then
  local due, entries = string.format('%d', math.ceil(first / 1000) + pushAfter), {}
  local _, prefix = string.find(KEYS[3], ':inbox:', 1, true)
  for user = 1, users do entries[2 * user - 1], entries[2 * user] = due, string.sub(KEYS[2 + user], prefix + 1) end
  redis.call('ZADD', KEYS[#KEYS], 'NX', unpack(entries))
  redis.call('PEXPIREAT', KEYS[#KEYS], expires)
end
return first + count - 1
