-- Reads a page of dead letters. ARGV, the reply and the cursor are as in
-- page_pending.lua, with a key and a letter for each item. ARGV[3] is '1' for
-- the newest first.
--
-- The cursor holds the range of sequence numbers that is left to read.

local size, newestFirst = tonumber(ARGV[1]), ARGV[3] == '1'
local low, high = 1, sequence
if ARGV[2] ~= '' then
  low, high = struct.unpack('>dd', ARGV[2])
end

local found
if newestFirst then
  found = redis.call('ZRANGE', DEAD, digits(high), digits(low), 'BYSCORE', 'REV', 'LIMIT', '0', ARGV[1], 'WITHSCORES')
else
  found = redis.call('ZRANGE', DEAD, digits(low), digits(high), 'BYSCORE', 'LIMIT', '0', ARGV[1], 'WITHSCORES')
end

local reply = {''}
for i = 1, #found, 2 do
  local letter = fetch(LETTERS, found[i])
  if letter then
    reply[#reply + 1] = found[i]
    reply[#reply + 1] = shownLetter(letter)
  end
  if i + 1 == 2 * size or bytesRead >= MAX_BYTES then
    local last = tonumber(found[i + 1])
    reply[1] = newestFirst and struct.pack('>dd', low, last - 1) or struct.pack('>dd', last + 1, high)
    break
  end
end
return reply
