local function stampAt(inbox, index)
  return (struct.unpack('>I8', redis.call('LINDEX', inbox, index)))
end

-- The index of the first of an inbox's items whose stamp is above the given one, or its length.
local function firstAfter(inbox, length, stamp)
  if length == 0 or stampAt(inbox, 0) > stamp then return 0 end
  if stampAt(inbox, -1) <= stamp then return length end
  local low, high = 1, length - 1
  while low < high do
    local middle = math.floor((low + high) / 2)
    if stampAt(inbox, middle) > stamp then high = middle else low = middle + 1 end
  end
  return low
end

