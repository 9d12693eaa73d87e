-- Whether a lease stands. An owner is the state of the run, the sequence number of the
-- item that was claimed, and the claim's token.

-- Returns the stored owner, or false, of every step-th id in ARGV from first on.
local function ownersOf(first, step)
  local ids = {}
  for i = first, #ARGV, step do
    ids[#ids + 1] = ARGV[i]
  end
  return ids[1] and redis.call('HMGET', OWNERS, unpack(ids)) or ids
end

-- Returns the owner of id, with any staged change, if it has this token.
local function ownerIf(id, token, stored)
  local owner = staged[OWNERS] and staged[OWNERS][id]
  if owner == nil then
    owner = stored
  end
  return owner and string.sub(owner, 10) == token and owner
end
