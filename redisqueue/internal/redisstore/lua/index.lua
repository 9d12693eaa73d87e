-- Adds some of what format 1 has stored to TOPICS and DEAD_TOPICS. Returns 1 while more is left.
-- The field unindexed has the number of the hash that is being scanned, and the position in that.

local progress = fetch(META, 'unindexed')
if not progress then
  return 0
end
local hashes, step = {ITEMS, RUNNING, LETTERS}, string.byte(progress) or 1
local position, found = scan(hashes[step], string.sub(progress, 2), '*')
for i = 1, #found, 2 do
  local name, index, record = found[i], TOPICS
  if hashes[step] == LETTERS then
    index, record = DEAD_TOPICS, select(2, openLetter(found[i + 1]))
  else
    record = select(2, look(fetch, name))
  end
  if record ~= '' and topicMember(name, record) then
    stage(index, topicMember(name, record), '0')
  end
end
step = position == '' and step + 1 or step
stage(META, 'unindexed', hashes[step] and string.char(step) .. position or false)
commit()
return hashes[step] and 1 or 0
