-- Reads a page of what a filter matches. It finds a topic or a whole id in an index, and scans for a prefix.
--
-- ARGV: the page size, the cursor, what to read (items, letters or ids), the topic, the prefix, '1' if
-- that is a whole id, '1' to include later writes, and the flag of brief.lua.
-- The reply is that of page_pending.lua, or empty if index.lua must run first. An id has no record.

local size, what, topic, prefix = tonumber(ARGV[1]), ARGV[3], ARGV[4], ARGV[5]
local isExact = ARGV[6] == '1'
local newest, position = sequence, ''
if ARGV[2] ~= '' then
  newest, position = ARGV[7] == '1' and sequence or struct.unpack('>d', ARGV[2]), string.sub(ARGV[2], 9)
end
local hash, reply = what == 'letters' and LETTERS or ITEMS, {''}

local function add(name, data, id, record)
  if string.sub(id, 1, #prefix) == prefix and (topic == '' or topicOf(record) == topic) then
    reply[#reply + 1], reply[#reply + 2] = name, (what == 'letters' and shownLetter or shownRecord)(data)
    return true
  end
end

-- stored is the value of name in the hash, if that has been read.
local function consider(name, stored)
  if what == 'ids' then
    local _, record = look(fetch, name)
    return record ~= '' and add(name, '', name, record)
  end
  stored = stored or fetch(hash, name)
  if stored and what == 'items' then
    local record = asRecord(stored)
    return struct.unpack('>d', record, 10) <= newest and add(name, record, name, record)
  end
  local id, record = openLetter(stored or '')
  return id and (tonumber(redis.call('ZSCORE', DEAD, name)) or 0) <= newest and add(name, stored, id, record)
end

local function readIndex()
  local ofTopic = isExact and '\0' .. topicKey(prefix) or topicKey(topic)
  local key, start = TOPICS, ofTopic .. prefix
  if what == 'letters' then
    key, start = DEAD_INDEX, ofTopic
  end
  local from, to = position == '' and '[' .. start or '(' .. position, '[' .. start .. string.rep('\255', 1024)
  for i, member in ipairs(redis.call('ZRANGE', key, from, to, 'BYLEX', 'LIMIT', '0', ARGV[1])) do
    consider(string.sub(member, #ofTopic + 1))
    if i == size or bytesRead >= MAX_BYTES then
      return member
    end
  end
  return ''
end

local function scanForPrefix()
  local next = scan(hash, position, what == 'letters' and '*' or string.gsub(prefix, '[*?[\\]', '\\%0') .. '*', size, consider)
  -- An item that snoozes may be running whenever the scan passes its place.
  for _, id in ipairs(what == 'ids' and redis.call('HKEYS', RUNNING) or {}) do
    if string.sub(id, 1, #prefix) == prefix and runOf(fetch(OWNERS, id) or 'c00000000') == LIVE then
      add(id, '', id)
    end
  end
  return next
end

if isExact and what == 'items' then
  consider(prefix)
  return reply
end
local isIndexed = topic ~= '' or isExact
if isIndexed and (meta[1] == '1' or fetch(META, 'unindexed')) then
  return {}
end
position = isIndexed and readIndex() or scanForPrefix()
reply[1] = position ~= '' and struct.pack('>d', newest) .. position or ''
return reply
