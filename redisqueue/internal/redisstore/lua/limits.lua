-- Holds an exchange to the limits on each topic. It takes ARGV 11 to 13: the most runs of a topic,
-- the time in which it earns a start, and how far ahead its refill may lie. Zero means no limit.
--
-- limits is false for a queue that has nothing to do with limits.

local mostRuns, every, slack = tonumber(ARGV[11]), tonumber(ARGV[12]), tonumber(ARGV[13])

-- A consumer with limits insists on turns. One without ends them only as it starts, so the two can
-- overlap in a deploy. It still sees to the items that are parked.
do
  local mode = limited
  if mostRuns + every > 0 then
    mode = '1'
  elseif mode == '0' and redis.call('EXISTS', TURNS, SLOTS, RESTING, ALLOWANCES) == 0 then
    mode = false
  elseif mode and ARGV[2] == '1' then
    mode = '0'
    checkType(ALLOWANCES)
    redis.call('UNLINK', ALLOWANCES)
  end
  if mode ~= limited then
    limited = mode
    stage(META, 'limited', mode)
  end
end

local limits = limited and {}
if limits then
  local MOST_TOPICS, MOST_PARKED = '256', 512 -- in one call
  local runs, rooms, refills = {}, {}, {}     -- by the key of a topic
  local seen, parked = {}, 0                  -- of the members of the lanes

  -- Returns how many starts the limits leave to a topic.
  local function roomOf(key)
    local room = rooms[key]
    if room then
      return room
    end
    room = mostRuns > 0 and mostRuns - (runs[key] or 0) or math.huge
    if every > 0 and room > 0 then
      local refill = slack > 0 and tonumber(redis.call('ZSCORE', ALLOWANCES, key)) or now
      local hasRested = staged[RESTING] and staged[RESTING][key] == false
      refills[key] = math.min(math.max(refill, now), now + slack)
      room = not hasRested and redis.call('ZSCORE', RESTING, key) and 0 or math.min(room, 1 + math.floor((now + slack - refills[key]) / every))
    end
    rooms[key] = room
    return room
  end

  local function removeUpToNow(key)
    local topics = redis.call('ZRANGE', key, '-inf', digits(now), 'BYSCORE', 'LIMIT', '0', MOST_TOPICS)
    typeChecked[key] = true
    for _, topic in ipairs(topics) do
      stage(key, topic, false)
    end
    return topics
  end

  -- Follows the outcomes, before anything is committed. It lines up the topics that may start again.
  function limits.open()
    local slots, leases = redis.call('HGETALL', SLOTS), staged[LEASES] or {}
    typeChecked[SLOTS] = true
    for i = 1, #slots, 2 do
      local id, key = slots[i], slots[i + 1]
      if leases[id] == false then
        stage(SLOTS, id, false)
        stirred[key] = true
      else
        runs[key] = (runs[key] or 0) + 1
      end
    end
    removeUpToNow(ALLOWANCES)
    for _, key in ipairs(removeUpToNow(RESTING)) do
      stirred[key] = true
    end
    if staged[TURNS] then
      commitTurns()
    end
    for key in pairs(stirred) do
      if roomOf(key) > 0 then
        lineUpFirsts(key)
      end
    end
  end

  -- Returns the due members of a lane and of its line, in order and one for each call. At the
  -- end it returns nil, and false if it may not go on.
  function limits.dueIn(n, size)
    local found, at, offset, line = {}, 1, 0, lines[n]
    return function()
      while parked < MOST_PARKED do
        if not found[at] and size > 0 then
          found, at = redis.call('ZRANGE', LANES[n], '-inf', digits(now), 'BYSCORE', 'LIMIT', digits(offset), digits(size), 'WITHSCORES'), 1
          offset, size = offset + size, #found == 2 * size and math.min(2 * size, MOST_PARKED) or 0
        end
        local member, first = found[at], line[#line]
        if first and first.due <= now and (not member or precedes(first, tonumber(found[at + 1]), (struct.unpack('>d', member)))) then
          member, line[#line] = first.member, nil
        elseif member then
          at = at + 2
        else
          return nil
        end
        if not seen[member] then
          seen[member] = true
          return member
        end
      end
      return false
    end
  end

  -- Parks an item and returns true if a limit holds it back. Otherwise it returns false, the item's turn and its topic's key.
  function limits.parks(lane, member, id, record)
    local turn, key = turnOf(id, record)
    if not turn or roomOf(key) > 0 then
      return false, turn, key
    end
    parked = parked + 1
    stage(lane, member, false)
    stage(PARKED, member, digits((struct.unpack('>d', record, 2))))
    stage(TURNS, turn, '0')
    return true
  end

  -- Counts a start against the limits of its topic.
  function limits.spend(member, id, turn, key)
    stage(TURNS, turn, false)
    stage(PARKED, member, false)
    if mostRuns > 0 then
      stage(SLOTS, id, key)
    end
    if every > 0 then
      refills[key] = refills[key] + every
      if slack > 0 then
        stage(ALLOWANCES, key, digits(refills[key]))
      end
      local opens = refills[key] - slack
      if opens > now then
        stage(RESTING, key, digits(opens))
        earliest[RESTING] = math.min(earliest[RESTING] or opens, opens)
      end
    end
    rooms[key] = rooms[key] - 1
    if rooms[key] > 0 then
      lineUp(key, turn)
    end
  end

  function limits.close()
    emptyLines(seen)
  end
end
