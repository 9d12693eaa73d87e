-- Renews leases. ARGV: the lease, then an id and its token for each run.
-- Returns 1 for each that was renewed and 0 for each that is lost.

local leaseEnd = digits(now + ARGV[1])
local renewed = {}
for i = 2, #ARGV, 2 do
  local owner = ownerIf(ARGV[i], ARGV[i + 1])
  if owner then
    stage(LEASES, ARGV[i], leaseEnd)
  end
  renewed[#renewed + 1] = owner and 1 or 0
end
commit()
return renewed
