-- Adds some of what format 1 has stored to TOPICS and DEAD_INDEX. Returns 1 while more is left.
-- The field unindexed has the number of the hash that is being scanned, and the position in that.

local progress = fetch(META, 'unindexed')
if not progress then
  return 0
end
local hashes, step = {ITEMS, RUNNING, LETTERS}, string.byte(progress) or 1
local position = scan(hashes[step], string.sub(progress, 2), '*', 512, function(name, stored)
  if hashes[step] == LETTERS then
    return indexLetter(stage, name, '0', openLetter(stored))
  end
  local _, record = look(fetch, name)
  if record ~= '' and topicMember(name, record) then
    stage(TOPICS, topicMember(name, record), '0')
  end
end)
step = position == '' and step + 1 or step
stage(META, 'unindexed', hashes[step] and string.char(step) .. position or false)
commit()
return hashes[step] and 1 or 0
