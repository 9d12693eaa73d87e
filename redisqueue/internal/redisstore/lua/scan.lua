-- Passes some fields of a hash, each with its value, to visit. Returns the next position, or '' at the end.
-- A position is a cursor of HSCAN and a count. The count adapts, as values can have any size. It also
-- aims at size fields for which visit returns true.
local function scan(key, position, pattern, size, visit)
  local cursor, count = string.match(position, '(%d+) (%d+)')
  count = math.min(tonumber(count) or 16, 512)
  local reply, bytes, matches = redis.call('HSCAN', key, cursor or '0', 'MATCH', pattern, 'COUNT', digits(count)), 0, 0
  for i = 1, #reply[2], 2 do
    bytes, matches = bytes + #reply[2][i + 1], matches + (visit(reply[2][i], reply[2][i + 1]) and 1 or 0)
  end
  return reply[1] == '0' and '' or reply[1] .. ' ' .. math.ceil(count * math.min(2, MAX_BYTES / bytes, size / matches))
end
