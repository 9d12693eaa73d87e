-- Without ARGV, returns the ids of the running items.
--
-- With ids in ARGV, and then the flag of brief.lua, returns for each that it got to the owner,
-- the end of the timeout and the record. They are empty if there is none.

if #ARGV == 0 then
  return redis.call('HKEYS', RUNNING)
end

local reply = {}
for n = 1, #ARGV - 1 do
  local id = ARGV[n]
  reply[3 * n - 2], reply[3 * n - 1] = fetch(OWNERS, id) or '', redis.call('ZSCORE', TIMEOUTS, id) or ''
  reply[3 * n] = shownRecord(asRecord(fetch(RUNNING, id)) or '')
  if bytesRead >= MAX_BYTES then
    break
  end
end
return reply
