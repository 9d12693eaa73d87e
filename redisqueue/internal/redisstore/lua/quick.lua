-- A short cut for the commonest call of mutate.lua: one that only schedules ids
-- which are neither pending nor running. It stores exactly what mutate.lua would.
-- In any other case it writes nothing, and the script goes on.
--
-- It pays because Lua builds every function of a script anew for each call,
-- which costs more than the commands of one Schedule do.

repeat
  local format, pack, sub = string.format, struct.pack, string.sub
  local sender, call, maxPending = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
  if sub(ARGV[4], 1, 1) ~= 's' or meta[1] == '1' or now >= (tonumber(meta[5]) or 0) then
    break
  end
  local receipt = redis.call('HGET', RECEIPTS, sender)
  if not receipt or struct.unpack('>d', receipt) >= call then
    break
  end

  local size = (#ARGV - 3) / 3
  local firstLane = string.byte(ARGV[4], 3)
  local longestTopic = (HAS_LIMITS or limited == '1') and 0 or 39 -- see turns.lua, and topicKey in id.lua
  local earliest, n = math.huge, 0
  local seen, ids, records, members, topics, results = {}, {}, {}, {}, {}, {}
  for i = 4, #ARGV, 3 do
    local kind, flags, lane, due = struct.unpack('>c1BBd', ARGV[i])
    local id, topicLen = ARGV[i + 1], kind == 's' and struct.unpack('>I4', ARGV[i + 2], 17)
    if not topicLen or topicLen > longestTopic or lane ~= firstLane or seen[id] or redis.call('HEXISTS', ITEMS, id) == 1 then
      break
    end
    due = due + flags % 2 * now -- the lowest flag says that the time is a delay
    if due < earliest then
      earliest = due
    end
    if topicLen > 0 then
      topics[#topics + 1], topics[#topics + 2] = '0', sub(ARGV[i + 2], 20, 20 + topicLen) .. id
    end
    n = n + 1
    seen[id], ids[n], results[n] = true, id, 0
    local head = pack(HEAD, lane, due, sequence + n, 0)
    records[2 * n - 1], records[2 * n] = id, head .. ARGV[i + 2]
    members[2 * n - 1], members[2 * n] = format(DIGITS, due), sub(head, 10, 17) .. id
  end
  if n < size or maxPending > 0 and redis.call('HLEN', ITEMS) + n > maxPending then
    break
  end
  local owners, owned = redis.call('HMGET', OWNERS, unpack(ids)), false
  for i = 1, n do
    owned = owned or owners[i]
  end
  if owned then
    break
  end

  local isHead = redis.call('ZCOUNT', LANES[firstLane], '-inf', format(DIGITS, earliest)) == 0
  if topics[1] then
    redis.call('ZADD', TOPICS, unpack(topics))
  end
  redis.call('HSET', ITEMS, unpack(records))
  redis.call('ZADD', LANES[firstLane], unpack(members))
  redis.call('HSET', META, 'sequence', format(DIGITS, sequence + n), 'scheduled', format(DIGITS, (tonumber(meta[6]) or 0) + n))
  redis.call('HSET', RECEIPTS, sender, pack('>d', call) .. cmsgpack.pack(results))
  if isHead and not paused then
    redis.pcall('SPUBLISH', sub(META, 1, -5) .. 'wake', format(DIGITS, math.max(earliest - now, 0)))
  end
  return results
until true
