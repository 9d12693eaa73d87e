-- Stores what an operation does to an id. ../effects.go makes EFFECTS, which says what that is.
--
-- A pending item has a record in ITEMS and a member in its lane or, while a run owns its id,
-- in PARKED. turns.lua parks items too. A running item has its record in RUNNING, an entry in OWNERS and one in LEASES.
-- The last two stay on while hooks run.

-- These are the numbers of package record.
local DONE, NOT_FOUND, LEASE_LOST = 0, 3, 4
local NONE, STORED, CLAIMED, WRITTEN = 0, 1, 2, 3
local FULL, MATCHES, IN_SERIES = 1, 2, 2 -- add to an operation; no kind has both of the last two

local NO_MEMORY, FIRST_ATTEMPT = 9, '\0\0\0\0\0\0\0\1'
local pendingAdded, buried, anyTimeouts, anyTopics = 0, false, nil, nil

local function nextSequence()
  sequence = sequence + 1
  return sequence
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

-- Returns what a live run would come back as, unless no id has a topic.
local function indexedRun(id)
  if anyTopics == nil then
    anyTopics, typeChecked[TOPICS] = redis.call('ZCARD', TOPICS) > 0, true
  end
  return (anyTopics or staged[TOPICS]) and (select(2, look(get, id)))
end

local function deleteLetter(key)
  local letter = get(LETTERS, key)
  indexLetter(stage, key, false, openLetter(letter or ''))
  stage(LETTERS, key, false)
  stage(DEAD, key, false)
  return letter and DONE or NOT_FOUND
end

local function replanned(record, planned, resumes)
  return string.sub(record, 1, PLANNED_AT - 1) .. struct.pack('>dd', planned, resumes) .. string.sub(record, RULE_AT)
end

-- Returns the result. owner is false if the id has no run. The operation may bring a due
-- time, and as data a record for a write, or the next attempt for Retry and Snooze.
-- reason is the text of a dead letter, or the last error.
local function perform(op, id, owner, due, data, reason)
  local run = owner and runOf(owner) or NO_RUN
  local old = run ~= LIVE and asRecord(get(ITEMS, id)) -- nothing is pending beside a live run
  local at = 9 * (op * STATES + 2 * run + (old and 1 or 0))
  local result, source, nextRun, brings, moved, plans, dies, lostLease, counted = string.byte(EFFECTS, at + 1, at + 9)
  if brings == 1 and OUT_OF_MEMORY then
    return NO_MEMORY
  end
  totals[counted] = (totals[counted] or 0) + 1

  local wasIndexed = topicMember(id, old or run == LIVE and indexedRun(id))
  local record = source == STORED and old or source == WRITTEN and data or source == CLAIMED and asRecord(get(RUNNING, id))
  if record and source == CLAIMED and string.sub(owner, 1, 1) == 'a' then
    record = amended(record, get(AMENDED, id) or record)
  elseif brings == 1 and source == STORED then
    record = amended(record, data)
  elseif brings == 1 and source == NONE then
    stage(AMENDED, id, data)
    stage(OWNERS, id, 'a' .. string.sub(owner, 2))
  elseif source == WRITTEN and moved == 0 then
    record = string.sub(data, 1, 1) .. string.sub(old, 2, LOST_AT - 1) .. string.sub(data, LOST_AT)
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
    local key, text = redis.sha1hex(owner .. id), reason or '' -- an owner is random, and dies only once
    local dead = asRecord(get(RUNNING, id) or '')
    stage(LETTERS, key, struct.pack('>dI4', now, #id) .. id .. struct.pack('>I4', #text) .. text .. dead)
    stage(DEAD, key, digits(nextSequence()))
    indexLetter(stage, key, '0', id, dead)
    buried = true
  end
  if nextRun ~= LIVE or brings == 1 then
    local isIndexed = topicMember(id, record or nextRun == LIVE and data)
    if wasIndexed then
      stage(TOPICS, wasIndexed, false)
    end
    if isIndexed then -- even if it should be there, since index.lua may have missed the id
      stage(TOPICS, isIndexed, '0')
    end
  end
  if nextRun ~= run then
    storeRun(id, owner, run, nextRun)
  end
  if source == STORED and brings + moved == 0 and (run == NO_RUN) == (nextRun == NO_RUN) then
    return result
  end

  if old then
    stage(run == NO_RUN and LANES[string.byte(old)] or PARKED, memberOf(id, old), false)
    if limited and run == NO_RUN and stageTurn(id, old, false) then
      stage(PARKED, memberOf(id, old), false)
    end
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
    local key = (nextRun ~= NO_RUN or limited == '1' and stageTurn(id, record, '0')) and PARKED or LANES[lane]
    stage(ITEMS, id, record)
    stage(key, memberOf(id, record), digits(due))
    if key ~= PARKED and due < (earliest[key] or math.huge) then
      earliest[key] = due
    end
    pendingAdded = pendingAdded + 1
  end
  return result
end
