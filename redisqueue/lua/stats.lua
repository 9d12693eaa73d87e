-- Returns the fields of Stats, in their order.

local oldest = math.min(lowestScore(HIGH), lowestScore(NORMAL), lowestScore(LOW), lowestScore(PARKED))
local stats = {
  redis.call('HLEN', ITEMS),
  redis.call('HLEN', RUNNING),
  redis.call('ZCOUNT', TIMEOUTS, '-inf', digits(now)),
  math.max(now - oldest, 0),
}
local totals = redis.call('HMGET', META, 'scheduled', 'replaced', 'canceled', 'succeeded', 'dead', 'failed', 'retried')
for _, total in ipairs(totals) do
  stats[#stats + 1] = tonumber(total) or 0
end
return stats
