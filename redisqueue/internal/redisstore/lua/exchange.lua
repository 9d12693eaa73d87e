-- A consumer's one call: it stores outcomes, takes back leases that have run
-- out, and claims due items for the free workers.
--
-- ARGV: sender, call number, batch size, lease, default timeout, MaxDead or 0, the
-- latest end of a lease to take back (0 for none), items wanted, the lost leases
-- that make a suspect (0 for none), suspects wanted, the three of limits.lua, and then for
-- each outcome an id, its token and the outcome. That is the operation and, for some, a wait or the next
-- planned time, the next attempt, and the error's text.
--
-- Returns the time, the wait until an item may be due and that until a lease
-- ends (each -1 for none), the number of leases taken back, 1 if a suspect was
-- passed over or else 0, a digit for the result of each outcome that it got to, the token
-- of the claims, the number of letters deleted, and then the id and record of each claim.

local NEXT_DUE, NEXT_LAPSE, TAKEN_BACK, PASSED_OVER, VERDICTS, TOKEN, TRIMMED = 2, 3, 4, 5, 6, 7, 8
local FIRST_OUTCOME = 14

local sender, call, batchSize = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local defaultTimeout, maxDead = tonumber(ARGV[5]), tonumber(ARGV[6])
local takeBackUpTo, wanted = math.min(tonumber(ARGV[7]), now), tonumber(ARGV[8])
local suspectAt, suspectsWanted = tonumber(ARGV[9]), tonumber(ARGV[10])
local nowText, leaseEnd = digits(now), digits(now + ARGV[4])

-- The sender's id is random, since a counter here could be rewound by a failover.
local token = sender .. ARGV[2] .. '@' .. nowText

local reply, claimed, claims = {now, 0, 0, 0, 0, '', token, 0}, {}, 0

local function deliver(id, record)
  claims = claims + 1
  local last = TRIMMED + 2 * claims
  claimed[claims], reply[last - 1], reply[last] = id, id, record
end

local function settleAll()
  local stored = {}
  for n, owner in ipairs(ownersOf(FIRST_OUTCOME, 3)) do
    local i = FIRST_OUTCOME + 3 * (n - 1)
    local id, outcome, _ = ARGV[i], ARGV[i + 2]
    local wait, data, reasonAt = 0
    if #outcome > 1 then
      _, wait, data, reasonAt = struct.unpack('>BdBc0', outcome)
    end
    local op, reason = string.byte(outcome), reasonAt and string.sub(outcome, reasonAt)
    owner = ownerIf(id, ARGV[i + 1], owner)
    stored[n] = owner and perform(op, id, owner, op % 4 == IN_SERIES and wait or now + wait, data, reason) or LEASE_LOST
    if bytesRead >= MAX_BYTES then
      break
    end
  end
  return table.concat(stored)
end

local function takeBack()
  local taken = 0
  local lapsed = redis.call('ZRANGE', LEASES, '-inf', digits(takeBackUpTo), 'BYSCORE', 'LIMIT', '0', ARGV[3])
  typeChecked[LEASES] = true
  for _, id in ipairs(lapsed) do
    if bytesRead >= MAX_BYTES then
      break
    end
    local owner = get(OWNERS, id)
    if owner then
      perform(TAKE_BACK, id, owner)
      taken = taken + 1
    else
      stage(LEASES, id, false)
    end
  end
  return taken
end

-- Deletes up to twice as many letters as one call can add, so the count also
-- falls to a MaxDead that was lowered.
local function trimLetters()
  local excess = math.min(redis.call('ZCARD', DEAD) - maxDead, 2 * batchSize)
  if maxDead > 0 and excess > 0 then
    for _, key in ipairs(redis.call('ZRANGE', DEAD, '0', digits(excess - 1))) do
      deleteLetter(key)
    end
    reply[TRIMMED] = excess
  end
end

local function start(id, record, member, timeoutNanos)
  stage(ITEMS, id, false)
  stage(RUNNING, id, record)
  stage(OWNERS, id, 'l' .. string.sub(member, 1, 8) .. token)
  stage(LEASES, id, leaseEnd)
  local timeout = timeoutNanos > 0 and timeoutNanos / 1000 or defaultTimeout
  if timeout > 0 then
    stage(TIMEOUTS, id, digits(now + timeout))
  end
  deliver(id, record)
end

-- Claims a due member, unless a limit holds it back. It skips one on its last lease if the consumer
-- wants no more of those.
local function consider(lane, member)
  local id, record = resolve(member)
  if id then
    local isParked, turn, topic
    if limits then
      isParked, turn, topic = limits.parks(lane, member, id, record)
    end
    if isParked then
      return
    end
    local lost, timeoutHigh, timeoutLow = struct.unpack('>I4xxxxxxxxI4I4', record, LOST_AT)
    if lost > 0 and lost == suspectAt then
      if suspectsWanted == 0 then
        -- Large suspects must not use up the call and so block what is behind them.
        bytesRead, reply[PASSED_OVER] = bytesRead - #record, 1
        if turn then
          bringForward(lane, member, (struct.unpack('>d', record, 2)))
          lineUp(topic, turn)
        end
        return
      end
      suspectsWanted = suspectsWanted - 1
    end
    start(id, record, member, timeoutHigh * 4294967296 + timeoutLow)
    if turn then
      limits.spend(member, id, turn, topic)
    end
  end
  stage(lane, member, false)
  wanted = wanted - 1
end

-- Returns the due members of a lane, one for each call, and then nil.
local function dueIn(n, size)
  local found, at, offset = {}, 0, 0
  return function()
    if at == #found and size > 0 then
      typeChecked[LANES[n]] = true
      found, at = redis.call('ZRANGE', LANES[n], '-inf', nowText, 'BYSCORE', 'LIMIT', digits(offset), digits(size)), 0
      offset, size = offset + size, #found == size and batchSize or 0
    end
    at = at + 1
    return found[at]
  end
end

-- Reports whether it has looked at all that is due.
local function claim()
  for n, lane in ipairs(LANES) do
    local nextMember = (limits and limits.dueIn or dueIn)(n, wanted)
    repeat
      local member = wanted > 0 and bytesRead < MAX_BYTES and nextMember()
      if member == false then
        return false
      elseif member then
        consider(lane, member)
      end
    until not member
  end
  return true
end

local function waitFor(time)
  return time == math.huge and -1 or math.max(time - now, 0)
end

local function earliestDue()
  local at, from = limits and lowestScore(RESTING) or math.huge, reply[PASSED_OVER] == 1 and '(' .. nowText or '-inf'
  for _, lane in ipairs(LANES) do
    local first = redis.call('ZRANGE', lane, from, '+inf', 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')
    at = math.min(at, tonumber(first[2]) or math.huge)
  end
  return at
end

-- A repeat renews nothing. Otherwise a sender that can never receive the reply
-- would keep the items from everyone else.
local receipt = receiptFor(sender, call)
if receipt then
  reply[VERDICTS], reply[TOKEN], reply[TRIMMED] = receipt[1], receipt[3], receipt[4]
  for _, id in ipairs(receipt[2]) do
    if ownerIf(id, reply[TOKEN], fetch(OWNERS, id)) then
      deliver(id, asRecord(fetch(RUNNING, id) or ''))
    end
  end
  reply[NEXT_LAPSE] = waitFor(lowestScore(LEASES))
  return reply
end

reply[VERDICTS] = settleAll()
if takeBackUpTo > 0 then
  reply[TAKEN_BACK] = takeBack()
end
if limits then
  limits.open()
end
if buried then
  commit()
  trimLetters()
elseif next(earliest) then
  commit() -- so that what has become pending again competes for the free workers
end
local sawAll = wanted == 0 or paused or claim()
if limits then
  limits.close()
end
if claims > 0 or reply[VERDICTS] ~= '' then
  stageReceipt(sender, call, {reply[VERDICTS], claimed, token, reply[TRIMMED]})
end
commit()
if sawAll then
  reply[NEXT_DUE] = paused and -1 or waitFor(earliestDue())
end
reply[NEXT_LAPSE] = waitFor(lowestScore(LEASES))
return reply
