-- Applies a batch of writes in order, and returns a result for each one that it
-- got to. The sender sends the rest again.
--
-- ARGV: sender, call number, MaxPending, then for each write a command (kind,
-- flags, lane, time, operation, what it expects),
-- an id or dead-letter key, and a record's body.
-- OUT_OF_MEMORY and HAS_LIMITS are set by the header that Go puts before this script.

local LIMITED = 2 -- the flag below it says that the time is a delay

local sender, call, maxPending = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local results = receiptFor(sender, call)
if results then
  return results
end

-- The writer's own options count too, as its items may come before the first consumer.
if HAS_LIMITS and limited ~= '1' then
  limited = '1'
  stage(META, 'limited', limited)
end

local room = maxPending > 0 and maxPending - redis.call('HLEN', ITEMS) or math.huge

local function write(op, id, isLimited, due, record)
  return perform(isLimited and pendingAdded >= room and op + FULL or op, id, get(OWNERS, id), due, record)
end

local function repeatWrite(op, id, isLimited, due, record)
  local stored = asRecord(get(ITEMS, id) or get(RUNNING, id))
  local _, _, rule = seriesOf(record)
  return write(stored and select(3, seriesOf(stored)) == rule and op + MATCHES or op, id, isLimited, due, record)
end

local function requeue(key)
  local id, record = openLetter(get(LETTERS, key) or '')
  if not id then
    return NOT_FOUND
  end
  record = withLastError(record, '')
  local op, body, planned, _, rule, topicAt = RERUN, string.sub(record, TIMEOUT_AT), seriesOf(record)
  if rule then
    body = string.sub(record, TIMEOUT_AT, PLANNED_AT - 1) .. struct.pack('>ddI2', planned, math.huge, 0) .. string.sub(record, topicAt)
    local series = asRecord(get(ITEMS, id))
    local itsPlanned, resumes, itsRule = seriesOf(series or record)
    if series and rule ~= '' and itsRule == rule and resumes == math.huge and string.sub(series, BODY_AT, TIMEOUT_AT - 1) == FIRST_ATTEMPT
        and math.min(itsPlanned, (struct.unpack('>d', series, 2))) > now then
      op = op + MATCHES
    end
  end
  local result = write(op, id, true, now, struct.pack(HEAD, string.byte(record), 0, 0, 0) .. FIRST_ATTEMPT .. body)
  return result == DONE and deleteLetter(key) or result
end

-- Returns the number of items, negated. UNLINK frees the memory in the background, so size does not matter.
local function clear()
  local pending = redis.call('HLEN', ITEMS)
  for _, key in ipairs({HIGH, NORMAL, LOW, PARKED, TOPICS, TURNS, OLD_RECEIPTS}) do
    checkType(key)
  end
  redis.call('UNLINK', ITEMS, HIGH, NORMAL, LOW, PARKED, TOPICS, TURNS)
  stage(META, 'cleared', digits(sequence))
  totals[4] = pending -- the bit of canceled
  return -pending
end

local function setPaused(wanted)
  stage(META, 'paused', wanted and '1')
  if paused and not wanted then
    announce(0)
  end
  paused = wanted
  return DONE
end

results = {}
for i = 4, #ARGV, 3 do
  local kind, flags, lane, time, op, expectedAt = struct.unpack('>c1BBdB', ARGV[i])
  local id, due = ARGV[i + 1], time + flags % 2 * now
  local result
  if kind == 's' or kind == 'e' then
    result = (kind == 's' and write or repeatWrite)(op, id, flags >= LIMITED, due, struct.pack(HEAD, lane, 0, 0, 0) .. ARGV[i + 2])
  elseif kind == 'u' then
    local matches = select(3, look(get, id)) == string.sub(ARGV[i], expectedAt)
    result = write(matches and op + MATCHES or op, id, true, due, struct.pack(HEAD, lane, 0, 0, 0) .. ARGV[i + 2])
  elseif kind == 't' then
    local _, record = look(get, id)
    result = write(record ~= '' and topicOf(record) == string.sub(ARGV[i], expectedAt) and op + MATCHES or op, id, false, due)
  elseif kind == 'w' then
    result = write(op, id, false, due)
  elseif kind == 'q' then
    result = requeue(id)
  elseif kind == 'd' then
    result = deleteLetter(id)
  elseif kind == 'p' or kind == 'r' then
    result = setPaused(kind == 'p')
  else
    -- Clear cannot be staged, so it gets a call to itself.
    results[1] = results[1] or clear()
    break
  end
  results[#results + 1] = result
  if bytesRead >= MAX_BYTES then
    break
  end
end

stageReceipt(sender, call, results)
if next(stirred) then
  commitTurns()
  for key in pairs(stirred) do
    lineUpFirsts(key)
  end
  emptyLines({})
end
commit()
return results
