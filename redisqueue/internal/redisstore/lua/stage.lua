-- Writing. Redis does not undo a script that fails, so changes are staged, and
-- commit applies them once it knows that every key has the right type. That
-- also makes one command of all the changes to a key.

local RECEIPT_PERIOD = 600000000 -- ten minutes; a receipt lasts at least one period
local MOST_ARGUMENTS = 4000      -- unpack fails at about 8,000

local SORTED = {
  [HIGH] = true, [NORMAL] = true, [LOW] = true, [PARKED] = true,
  [DEAD] = true, [LEASES] = true, [TIMEOUTS] = true, [TOPICS] = true, [DEAD_INDEX] = true,
  [TURNS] = true, [RESTING] = true, [ALLOWANCES] = true,
}

local TOTALS = {'scheduled', 'replaced', 'canceled', 'succeeded', 'dead', 'failed', 'retried'}

local staged = {}   -- key -> field or member -> value or score, or false to remove it
local totals = {}   -- a set of TOTALS, as bits -> how much each of them has grown
local earliest = {} -- lane -> the earliest due time staged for it

local function stage(key, field, value)
  local changes = staged[key]
  if changes then
    changes[field] = value
  else
    staged[key] = {[field] = value}
  end
end

-- Like fetch, but sees what is staged.
local function get(key, field)
  local changes = staged[key]
  if changes and changes[field] ~= nil then
    return changes[field]
  end
  return fetch(key, field)
end

local function checkType(key)
  if typeChecked[key] then
    return
  elseif SORTED[key] then
    redis.call('ZCARD', key)
  else
    redis.call('HLEN', key)
  end
  typeChecked[key] = true
end

-- Tells consumers to look again in so many microseconds. An ACL may forbid the
-- channel, and then they find out by polling.
local function announce(wait)
  redis.pcall('SPUBLISH', string.sub(META, 1, -5) .. 'wake', digits(wait))
end

-- Consumers have a timer for the head of each lane, so only a new head is news.
local function newHead()
  local head
  for lane, due in pairs(earliest) do
    if redis.call('ZCOUNT', lane, '-inf', digits(due)) == 0 then
      head = math.min(head or due, due)
    end
    typeChecked[lane] = true
  end
  return head
end

-- Applies the additions to a key and returns the removals.
local function add(key, changes)
  local sorted = SORTED[key]
  local added, a, removed, r = {}, 0, {}, 0
  for field, value in pairs(changes) do
    if not value then
      r = r + 1
      removed[r] = field
    elseif sorted then
      added[a + 1], added[a + 2], a = value, field, a + 2
    else
      added[a + 1], added[a + 2], a = field, value, a + 2
    end
  end
  for i = 1, a, MOST_ARGUMENTS do
    if sorted then
      redis.call('ZADD', key, unpack(added, i, math.min(i + MOST_ARGUMENTS - 1, a)))
    else
      redis.call('HSET', key, unpack(added, i, math.min(i + MOST_ARGUMENTS - 1, a)))
    end
  end
  return r > 0 and removed or nil
end

local function remove(key, fields)
  for i = 1, #fields, MOST_ARGUMENTS do
    if SORTED[key] then
      redis.call('ZREM', key, unpack(fields, i, math.min(i + MOST_ARGUMENTS - 1, #fields)))
    else
      redis.call('HDEL', key, unpack(fields, i, math.min(i + MOST_ARGUMENTS - 1, #fields)))
    end
  end
end

-- Every record of format 1 is one of format 2, so index.lua is all that is left of the upgrade.
if meta[1] == '1' then
  meta[1] = FORMAT
  redis.call('HSET', META, 'format', FORMAT, 'unindexed', '')
end

local storedSequence = sequence

local function commit()
  if not next(staged) then
    return
  end
  if not meta[1] then
    stage(META, 'format', FORMAT)
  end
  if sequence ~= storedSequence then
    stage(META, 'sequence', digits(sequence))
  end
  local head = newHead()
  for key in pairs(staged) do
    checkType(key)
  end

  -- An ACL can still refuse a command. With the removals last, no record is lost.
  local removals = {}
  for key, changes in pairs(staged) do
    removals[key] = add(key, changes)
  end
  for key, fields in pairs(removals) do
    remove(key, fields)
  end
  for bits, increase in pairs(totals) do
    for i = 1, #TOTALS do
      if bit.band(bits, 2 ^ (i - 1)) > 0 then
        redis.call('HINCRBY', META, TOTALS[i], digits(increase))
        if TOTALS[i] == 'failed' then
          redis.call('HSET', META, 'failed_at', digits(now))
        end
      end
    end
  end
  if head and not paused then
    announce(math.max(head - now, 0))
  end
  staged, totals, earliest, storedSequence = {}, {}, {}, sequence
end

-- A client sends a script again when the reply is lost. So each sender numbers
-- its calls, and the answer to its latest one is kept as a receipt. Returns that
-- answer for a repeat, and nothing for a new call.
local function receiptFor(sender, call)
  local receipt = fetch(RECEIPTS, sender) or fetch(OLD_RECEIPTS, sender)
  if not receipt then
    return
  end
  local latest = struct.unpack('>d', receipt)
  if call < latest then
    error(redis.error_reply('QUEUESTALE the sender has given up on this call'))
  elseif call == latest then
    return cmsgpack.unpack(string.sub(receipt, 9))
  end
end

-- Receipts age in two generations, as a key with a TTL could be evicted.
local function stageReceipt(sender, call, answer)
  if now >= (tonumber(meta[5]) or 0) then
    checkType(OLD_RECEIPTS)
    redis.call('UNLINK', OLD_RECEIPTS)
    if redis.call('EXISTS', RECEIPTS) == 1 then
      redis.call('RENAME', RECEIPTS, OLD_RECEIPTS)
    end
    redis.call('HSET', META, 'format', meta[1] or FORMAT, 'rotate', digits(now + RECEIPT_PERIOD))
  end
  stage(RECEIPTS, sender, struct.pack('>d', call) .. cmsgpack.pack(answer))
end
