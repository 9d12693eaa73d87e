-- A consumer's one call: it records outcomes, takes back leases that have run
-- out, and claims due items for the free workers.
--
-- ARGV: sender, call number, token, batch size, items wanted, lease, default
-- timeout, MaxDead, then for each outcome an id, its token and the outcome.
--
-- Returns the time, the wait until the next call is of use (-1 if unknown), the
-- number of leases taken back, a '1' or '0' for each outcome that it got to, and
-- then the id and record of each claim.

local sender, call, token = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local batchSize, wanted = tonumber(ARGV[4]), tonumber(ARGV[5])
local nowText, leaseEnd = digits(now), digits(now + ARGV[6])
local defaultTimeout, maxDead = tonumber(ARGV[7]), tonumber(ARGV[8])

local reply, claimed = {now, 0, 0, ''}, {}

local function deliver(id, record)
  stage(LEASES, id, leaseEnd)
  local n = #claimed + 1
  claimed[n], reply[2 * n + 3], reply[2 * n + 4] = id, id, record
end

local function settleAll()
  local accepted = {}
  for n, owner in ipairs(ownersOf(9, 3)) do
    local i = 6 + 3 * n
    accepted[n] = settle(ARGV[i], ownerIf(ARGV[i], ARGV[i + 1], owner), ARGV[i + 2]) and '1' or '0'
    if bytesRead >= MAX_BYTES then
      break
    end
  end
  return table.concat(accepted)
end

local function reap()
  local reaped = 0
  local lapsed = redis.call('ZRANGE', LEASES, '-inf', nowText, 'BYSCORE', 'LIMIT', '0', ARGV[4])
  typeChecked[LEASES] = true
  for _, id in ipairs(lapsed) do
    if bytesRead >= MAX_BYTES then
      break
    end
    local owner = get(OWNERS, id)
    if owner then
      handBack(id, owner, 1)
      reaped = reaped + 1
    else
      stage(LEASES, id, false)
    end
  end
  return reaped
end

-- Takes more than one call can add, so a lowered MaxDead is reached in time.
local function trimLetters()
  local excess = math.min(redis.call('ZCARD', DEAD) - maxDead, 2 * batchSize)
  if excess > 0 then
    for _, key in ipairs(redis.call('ZRANGE', DEAD, '0', digits(excess - 1))) do
      stage(DEAD, key, false)
      stage(LETTERS, key, false)
    end
  end
end

local function start(id, record, member)
  stage(ITEMS, id, false)
  stage(RUNNING, id, record)
  stage(OWNERS, id, LIVE .. string.sub(member, 1, 8) .. token)
  local high, low = struct.unpack('>I4I4', record, TIMEOUT_AT)
  local timeout = high + low > 0 and (high * 4294967296 + low) / 1000 or defaultTimeout
  if timeout > 0 then
    stage(TIMEOUTS, id, digits(now + timeout))
  end
  deliver(id, record)
end

-- Reports whether it took all that is due.
local function claim()
  for _, lane in ipairs(LANES) do
    local members = redis.call('ZRANGE', lane, '-inf', nowText, 'BYSCORE', 'LIMIT', '0', digits(wanted))
    typeChecked[lane] = true
    for _, member in ipairs(members) do
      if bytesRead >= MAX_BYTES then
        return false
      end
      stage(lane, member, false)
      local id, record = resolve(member)
      if id then
        start(id, record, member)
      end
    end
    wanted = wanted - #members
    if wanted == 0 then
      return false
    end
  end
  return true
end

local function nextWait()
  local at = lowestScore(LEASES)
  if not paused then
    at = math.min(at, lowestScore(HIGH), lowestScore(NORMAL), lowestScore(LOW))
  end
  return at == math.huge and -1 or math.max(at - now, 0)
end

local receipt = receiptFor(sender, call)
if receipt then
  reply[4] = receipt[1]
  for _, id in ipairs(receipt[2]) do
    if ownerIf(id, token, fetch(OWNERS, id)) then
      deliver(id, asRecord(fetch(RUNNING, id) or ''))
    end
  end
  commit()
  return reply
end

reply[4] = settleAll()
reply[3] = reap()
if buried then
  commit()
  trimLetters()
elseif next(earliest) then
  commit() -- so that what has become pending again competes for the free workers
end
local tookAll = wanted == 0 or paused or claim()
if #claimed > 0 or reply[4] ~= '' then
  stageReceipt(sender, call, {reply[4], claimed})
end
commit()
if tookAll then
  reply[2] = nextWait()
end
return reply
