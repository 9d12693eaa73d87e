-- Returns the next position, or '' at the end, and some fields of a hash, each followed by its value.
-- A position is a cursor of HSCAN and a count. The count adapts, as values can have any size.
local function scan(key, position, pattern)
  local cursor, count = string.match(position, '(%d+) (%d+)')
  local reply, bytes = redis.call('HSCAN', key, cursor or '0', 'MATCH', pattern, 'COUNT', count or '16'), 0
  for _, text in ipairs(reply[2]) do
    bytes = bytes + #text
  end
  count = math.min(math.ceil((count or 16) * math.min(2, MAX_BYTES / bytes)), 512)
  return reply[1] == '0' and '' or reply[1] .. ' ' .. count, reply[2]
end
