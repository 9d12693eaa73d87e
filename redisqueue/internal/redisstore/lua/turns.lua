-- Keeps the items of a topic out of the way of other topics, on a queue with limits.
--
-- Such items wait in PARKED, and TURNS has them by topic in the order in which they start. Only the
-- first of each priority is put into its lane, and a claim parks even that one if a limit holds it back.
-- The end of a run, or of a rest, brings it forward again. A lane may also have further items
-- of a topic, as from before there were limits.

local stirred = {}         -- the keys of the topics whose first items may have changed
local lines = {{}, {}, {}} -- for each lane, the turns that are to be brought forward, with the earliest last

-- Returns an item's member in TURNS and the key of its topic, or nothing if it has no topic.
local function turnOf(id, record)
  local topic = topicOf(record)
  if topic ~= '' then
    local key, lane, due = topicKey(topic), struct.unpack('>Bd', record)
    local high = math.floor(due / 2 ^ 32)
    return key .. struct.pack('>BI4I4', lane, high + 2 ^ 31, due - high * 2 ^ 32) .. memberOf(id, record), key
  end
end

-- Adds or removes the turn of an item that has a topic, and reports whether it has one.
local function stageTurn(id, record, score)
  local turn, key = turnOf(id, record)
  if turn then
    stage(TURNS, turn, score)
    stirred[key] = true
  end
  return turn
end

local function precedes(entry, due, number)
  return entry.due < due or entry.due == due and entry.number < number
end

-- Puts the topic's next turn after the given one into its line, and returns the number of that lane.
local function lineUp(key, after)
  local turn = redis.call('ZRANGE', TURNS, '(' .. after, '(' .. key .. '\4', 'BYLEX', 'LIMIT', '0', '1')[1]
  if turn then
    local lane, high, low, number = struct.unpack('>BI4I4d', turn, #key + 1)
    local line, due = lines[lane], (high - 2 ^ 31) * 2 ^ 32 + low
    local at = #line
    while at > 0 and precedes(line[at], due, number) do
      line[at + 1], at = line[at], at - 1
    end
    line[at + 1] = {due = due, number = number, member = string.sub(turn, #key + 10)}
    return lane
  end
end

local function lineUpFirsts(key)
  local lane = 0
  repeat
    lane = lineUp(key, key .. string.char(lane + 1))
  until not lane or lane == #LANES
end

local function bringForward(lane, member, due)
  stage(PARKED, member, false)
  stage(lane, member, digits(due))
  earliest[lane] = math.min(earliest[lane] or due, due)
end

-- Brings forward what is left in the lines, except the members of a set.
local function emptyLines(except)
  for n, line in ipairs(lines) do
    for _, entry in ipairs(line) do
      if not except[entry.member] then
        bringForward(LANES[n], entry.member, entry.due)
      end
    end
  end
end

-- Commits, so that TURNS can be read. If the records have gone, as after an eviction, their turns
-- go too, or new items would wait behind them for ever.
local function commitTurns()
  for _, key in ipairs({HIGH, NORMAL, LOW, PARKED, TURNS}) do
    checkType(key)
  end
  if redis.call('HLEN', ITEMS) == 0 then
    redis.call('UNLINK', TURNS, PARKED)
  end
  commit()
end
