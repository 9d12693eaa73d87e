-- Stores what an operation does to an id. ../effects.go makes EFFECTS, which says what that is.
--
-- A pending item has a record in ITEMS and a member in its lane or, while a run owns its id,
-- in PARKED. A running item has its record in RUNNING, an entry in OWNERS and one in LEASES.
-- The last two stay on while hooks run.

-- These are the numbers of package record.
local DONE, NOT_FOUND = 0, 3
local NONE, STORED, CLAIMED, WRITTEN = 0, 1, 2, 3
local NO_RUN, LIVE, CANCELED, SETTLED = 0, 1, 2, 4
local RUN_LETTERS = 'lcrh-w' -- how an owner starts, for each state from LIVE on
local FULL, IN_SERIES = 1, 2 -- add to an operation

local NO_MEMORY, FIRST_ATTEMPT = 9, '\0\0\0\0\0\0\0\1'
local cleared = tonumber(meta[3]) or 0
local pendingAdded, buried, anyTimeouts = 0, false, nil

local function nextSequence()
  sequence = sequence + 1
  return sequence
end

-- Clear does not visit the runs. It notes the sequence number, and a run from before then
-- reads as canceled.
local function runOf(owner)
  local letter, number = struct.unpack('>c1d', owner)
  if letter == 'l' or letter == 'a' then
    return number <= cleared and CANCELED or LIVE
  end
  return string.find(RUN_LETTERS, letter, 1, true) or CANCELED
end

local function storeRun(id, owner, run, nextRun)
  if run ~= SETTLED and (nextRun == NO_RUN or nextRun == SETTLED) then
    stage(RUNNING, id, false)
    if anyTimeouts == nil then
      anyTimeouts = redis.call('ZCARD', TIMEOUTS) > 0
    end
    if anyTimeouts then
      stage(TIMEOUTS, id, false)
    end
  end
  if string.sub(owner, 1, 1) == 'a' then
    stage(AMENDED, id, false)
  end
  if nextRun == NO_RUN then
    stage(OWNERS, id, false)
    stage(LEASES, id, false)
  else
    stage(OWNERS, id, string.sub(RUN_LETTERS, nextRun, nextRun) .. string.sub(owner, 2))
  end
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

local function replanned(record, planned, resumes)
  return string.sub(record, 1, PLANNED_AT - 1) .. struct.pack('>dd', planned, resumes) .. string.sub(record, RULE_AT)
end

-- Returns the result. owner is false if the id has no run. The operation may bring a due
-- time, and as data a record for a write, the next attempt for Retry and Snooze, or the
-- key for a dead letter. reason is the text of that letter, or the last error.
local function perform(op, id, owner, due, data, reason)
  local run = owner and runOf(owner) or NO_RUN
  local old = run ~= LIVE and asRecord(get(ITEMS, id)) -- nothing is pending beside a live run
  local at = 9 * (op * STATES + 2 * run + (old and 1 or 0))
  local result, source, nextRun, brings, moved, plans, dies, lostLease, counted = string.byte(EFFECTS, at + 1, at + 9)
  if brings == 1 and OUT_OF_MEMORY then
    return NO_MEMORY
  end
  totals[counted] = (totals[counted] or 0) + 1

  local record = source == STORED and old or source == WRITTEN and data or source == CLAIMED and asRecord(get(RUNNING, id))
  if record and source == CLAIMED and string.sub(owner, 1, 1) == 'a' then
    record = amended(record, get(AMENDED, id) or record)
  elseif brings == 1 and source == STORED then
    record = amended(record, data)
  elseif brings == 1 and source == NONE then
    stage(AMENDED, id, data)
    stage(OWNERS, id, 'a' .. string.sub(owner, 2))
  end
  if record and plans == 1 and source == STORED then
    record = replanned(record, seriesOf(data), (seriesOf(record)))
  elseif record and plans == 1 then
    record = replanned(record, due, math.huge)
  end
  if source == CLAIMED and moved == 1 then
    record = record and withLastError(record, plans == 1 and '' or reason)
  end
  if dies == 1 then
    local letter = struct.pack('>dI4', now, #id) .. id .. struct.pack('>I4', #reason) .. reason
    stage(LETTERS, data, letter .. asRecord(get(RUNNING, id) or ''))
    stage(DEAD, data, digits(nextSequence()))
    buried = true
  end
  if nextRun ~= run then
    storeRun(id, owner, run, nextRun)
  end
  if source == STORED and brings + moved == 0 and (run == NO_RUN) == (nextRun == NO_RUN) then
    return result
  end

  if old then
    stage(run == NO_RUN and LANES[string.byte(old)] or PARKED, memberOf(id, old), false)
    stage(ITEMS, id, false)
    pendingAdded = pendingAdded - 1
  end
  if record then
    local lane, oldDue, number, lost = struct.unpack(HEAD, record)
    local body = string.sub(record, BODY_AT)
    if moved == 1 and source == CLAIMED then
      lost, body = 0, (plans == 1 and FIRST_ATTEMPT or data) .. string.sub(record, TIMEOUT_AT)
    elseif moved == 0 then
      due = oldDue
    end
    record = struct.pack(HEAD, lane, due, moved == 0 and number > 0 and number or nextSequence(), lost + lostLease) .. body
    local key = nextRun == NO_RUN and LANES[lane] or PARKED
    stage(ITEMS, id, record)
    stage(key, memberOf(id, record), digits(due))
    if key ~= PARKED and due < (earliest[key] or math.huge) then
      earliest[key] = due
    end
    pendingAdded = pendingAdded + 1
  end
  return result
end
