-- What the queue has under one id.

-- These are the numbers of package record.
local NO_RUN, LIVE, CANCELED, SETTLED, WITHDRAWN = 0, 1, 2, 4, 6
local RUN_LETTERS = 'lcrh-wm' -- how an owner starts, for each state from LIVE on

local cleared = tonumber(meta[3]) or 0

-- Clear does not visit the runs. It notes the sequence number, and a run from before then
-- reads as canceled.
local function runOf(owner)
  local letter, number = struct.unpack('>c1d', owner)
  if letter == 'l' or letter == 'a' then
    return number <= cleared and CANCELED or LIVE
  elseif letter == 'm' and number <= cleared then
    return WITHDRAWN
  end
  return string.find(RUN_LETTERS, letter, 1, true) or CANCELED
end

-- Returns the record with another last error, which may be '', and the one that it had.
local function withLastError(record, text)
  local sub, flags, old, last = string.sub, string.byte(record, FLAG_AT), '', #record
  if flags % 128 >= 64 then
    flags, last = flags - 64, math.max(last - 2 - struct.unpack('>I2', record, last - 1), SHORTEST_RECORD)
    old = sub(record, last + 1, -3)
  end
  if text ~= '' then
    flags, text = flags + 64, text .. struct.pack('>I2', #text)
  end
  return sub(record, 1, FLAG_AT - 1) .. string.char(flags) .. sub(record, FLAG_AT + 1, last) .. text, old
end

-- Returns the record of a series with the priority, timeout, topic and value of another.
local function amended(record, by)
  local sub, _, lastError = string.sub, withLastError(record, '')
  return (withLastError(sub(by, 1, 1) .. sub(record, 2, TIMEOUT_AT - 1) .. sub(by, TIMEOUT_AT, PLANNED_AT - 1) ..
    sub(record, PLANNED_AT, RULE_AT - 1) .. sub(by, RULE_AT), lastError))
end

-- Returns the id's state, its pending record or else what its live run would come back as, and
-- the version of both. read is fetch or get.
local function look(read, id)
  local owner, record = read(OWNERS, id), asRecord(read(ITEMS, id))
  local run = owner and runOf(owner) or NO_RUN
  local state = 2 * run + (record and 1 or 0)
  if run == LIVE then
    record = asRecord(read(RUNNING, id) or '')
    record = string.sub(owner, 1, 1) == 'a' and amended(record, read(AMENDED, id) or record) or record
  end
  return state, record or '', state > 0 and redis.sha1hex(state .. (record or '')) or ''
end

-- Returns how the members of a topic start in TOPICS and DEAD_INDEX.
local function topicKey(topic)
  return #topic < 40 and string.char(#topic) .. topic or '\40' .. redis.sha1hex(topic)
end

local function topicOf(record)
  local at = select(4, seriesOf(record)) or PLANNED_AT
  return string.sub(record, at, at + struct.unpack('>I4', record, FLAG_AT) % 2 ^ 30 - 1)
end

-- Returns the member that stands for an id or a letter's key, or false without a record or a topic.
local function topicMember(name, record)
  local topic = record and topicOf(record) or ''
  return topic ~= '' and topicKey(topic) .. name
end

-- Returns a letter's id and record, or nothing if it is damaged.
local function openLetter(letter)
  local whole, _, id, _, recordAt = pcall(struct.unpack, '>dI4c0I4c0', letter)
  if whole then
    return id, asRecord(string.sub(letter, recordAt))
  end
end

-- Stages a letter's members of DEAD_INDEX with a score, or with false. A damaged letter has no id, and none.
local function indexLetter(stage, key, score, id, record)
  if id then
    stage(DEAD_INDEX, '\0' .. topicKey(id) .. key, score)
  end
  if topicMember(key, record) then
    stage(DEAD_INDEX, topicMember(key, record), score)
  end
end
