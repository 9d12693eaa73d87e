-- The start of every script: the keys, the format check and the clock.
-- ../doc.go describes what is stored.

local META, ITEMS, HIGH, NORMAL, LOW, PARKED, OWNERS, RECEIPTS, OLD_RECEIPTS,
  DEAD, LETTERS, RUNNING, LEASES, TIMEOUTS, AMENDED, TOPICS, DEAD_INDEX, TURNS, SLOTS, RESTING, ALLOWANCES = unpack(KEYS)
local LANES = {HIGH, NORMAL, LOW}

local FORMAT = '2'
local MAX_BYTES = 524288 -- a script takes on no more work once it has read this much

local meta = redis.call('HMGET', META, 'format', 'sequence', 'cleared', 'paused', 'rotate', 'scheduled', 'oldest_reader', 'limited')
local needed = meta[7] or meta[1] or FORMAT
if needed ~= FORMAT and needed ~= '1' then
  return redis.error_reply('QUEUEFORMAT ' .. string.format('%q', string.sub(needed, 1, 32)))
end
local sequence = tonumber(meta[2]) or 0
local paused, limited = meta[4] == '1', meta[8]

-- Read once, because on some versions the clock moves during a script.
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

-- Lua's own conversion to text keeps 14 digits, and a time has 16. %d is the
-- quicker, but a 32-bit server would cut it short.
local DIGITS = struct.size('l') == 8 and '%d' or '%.0f'

-- A record is a head that the scripts write (lane, due time, sequence number,
-- lost leases) and a body that Go writes (attempt, timeout, topic, value).
local HEAD = '>BddI4'
