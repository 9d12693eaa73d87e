-- Returns the time, that of the latest failed attempt or 0, the number of dead letters, 1 if the
-- queue has limits or else 0, and for how long an item has been free to start.

local start = math.min(lowestScore(HIGH), lowestScore(NORMAL), lowestScore(LOW), lowestScore(RESTING))
return {now, tonumber(redis.call('HGET', META, 'failed_at')) or 0, redis.call('ZCARD', DEAD), limited == '1' and 1 or 0, math.max(now - start, 0)}
