-- Reading.

local function digits(number)
  return string.format(DIGITS, number)
end

local bytesRead = 0
local typeChecked = {[META] = true}

-- Returns false for a field that is missing.
local function fetch(key, field)
  local value = redis.call('HGET', key, field)
  typeChecked[key] = true
  if value then
    bytesRead = bytesRead + #value
  end
  return value
end

-- Positions in a record.
local LOST_AT, BODY_AT, TIMEOUT_AT, SHORTEST_RECORD = 18, 22, 30, 41
local FLAG_AT, PLANNED_AT, RULE_AT = 38, 42, 58

-- Returns the planned time, the time to resume at and the rule, or nothing for a plain record.
local function seriesOf(record)
  if string.byte(record, FLAG_AT) >= 128 then
    return select(2, pcall(struct.unpack, '>ddI2c0', record, PLANNED_AT))
  end
end

-- Bytes that are no record become the value of one with sequence number and
-- attempt zero. So they end as a dead letter and do not block the queue.
local function asRecord(bytes)
  if not bytes or (#bytes >= SHORTEST_RECORD and LANES[string.byte(bytes)]) then
    return bytes
  end
  return '\2' .. string.rep('\0', SHORTEST_RECORD - 1) .. bytes
end

-- A member of a lane is the record's sequence number and then the id. Redis
-- sorts equal scores by these bytes, which is the order of scheduling.
local function memberOf(id, record)
  return string.sub(record, 10, 17) .. id
end

-- Returns the id and the record that a member stands for, or nothing if the
-- record has gone, as after an eviction.
local function resolve(member)
  local id = string.sub(member, 9)
  local record = asRecord(fetch(ITEMS, id))
  if record then
    local number = struct.unpack('>d', record, 10)
    if number == 0 or number == struct.unpack('>d', member) then
      return id, record
    end
  end
end

local function lowestScore(key)
  return tonumber(redis.call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or math.huge
end
