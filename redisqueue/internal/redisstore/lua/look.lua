-- Returns the state of the id in ARGV, its record and its version.

local state, record, version = look(fetch, ARGV[1])
return {digits(state), record, version}
