-- Reads a page of dead letters, oldest first. ARGV, the reply and the cursor are
-- as in page_pending.lua, with a key and a letter for each item.

local size = tonumber(ARGV[1])
local after, newest = 0, sequence
if ARGV[2] ~= '' then
  after, newest = struct.unpack('>dd', ARGV[2])
end

local found = redis.call('ZRANGE', DEAD, '(' .. digits(after), digits(newest),
  'BYSCORE', 'LIMIT', '0', ARGV[1], 'WITHSCORES')
local reply = {''}
for i = 1, #found, 2 do
  local letter = fetch(LETTERS, found[i])
  if letter then
    reply[#reply + 1] = found[i]
    reply[#reply + 1] = letter
  end
  if i + 1 == 2 * size or bytesRead >= MAX_BYTES then
    reply[1] = struct.pack('>dd', tonumber(found[i + 1]), newest)
    break
  end
end
return reply
