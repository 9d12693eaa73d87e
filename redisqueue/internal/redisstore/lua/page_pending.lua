-- Reads a page of pending items, by due time and then sequence number.
--
-- ARGV: the page size, the cursor that the last page returned or '', '1' to include later
-- writes, and the flag of brief.lua.
-- Returns the next cursor ('' at the end), then the id and record of each item.
--
-- A cursor is a position and the sequence number at the first page. Later writes
-- are left out, so that a loop which reschedules what it reads comes to an end.

local size = tonumber(ARGV[1])
local afterDue, afterNumber, newest = nil, nil, sequence
if ARGV[2] ~= '' then
  afterDue, afterNumber, newest = struct.unpack('>ddd', ARGV[2])
  newest = ARGV[3] == '1' and sequence or newest
end

-- Any number of items may share the cursor's due time, so search among them.
local function rankAfterCursor(key)
  if not afterDue then
    return 0
  end
  local low = redis.call('ZCOUNT', key, '-inf', '(' .. digits(afterDue))
  local high = redis.call('ZCOUNT', key, '-inf', digits(afterDue))
  while low < high do
    local middle = math.floor((low + high) / 2)
    local member = redis.call('ZRANGE', key, digits(middle), digits(middle))[1]
    if struct.unpack('>d', member) <= afterNumber then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

local entries = {}
for _, key in ipairs({HIGH, NORMAL, LOW, PARKED}) do
  local rank = rankAfterCursor(key)
  local found = redis.call('ZRANGE', key, digits(rank), digits(rank + size - 1), 'WITHSCORES')
  for i = 1, #found, 2 do
    entries[#entries + 1] = {member = found[i], due = tonumber(found[i + 1]), number = (struct.unpack('>d', found[i]))}
  end
end
table.sort(entries, function(a, b)
  return a.due < b.due or a.due == b.due and a.number < b.number
end)

local reply = {''}
for i, entry in ipairs(entries) do
  if entry.number <= newest then
    local id, record = resolve(entry.member)
    if id then
      reply[#reply + 1] = id
      reply[#reply + 1] = shownRecord(record)
    end
  end
  if i == size or bytesRead >= MAX_BYTES then
    reply[1] = struct.pack('>ddd', entry.due, entry.number, newest)
    break
  end
end
return reply
