-- Leaves the values out of a reply, if the last of ARGV is '1'.

local isBrief = ARGV[#ARGV] == '1'

local function shownRecord(record)
  if not isBrief or record == '' then
    return record
  end
  local _, lastError = withLastError(record, '')
  local topicAt = select(4, seriesOf(record)) or PLANNED_AT
  local withoutValue = string.sub(record, 1, topicAt - 1) .. topicOf(record)
  return lastError == '' and withoutValue or withoutValue .. lastError .. struct.pack('>I2', #lastError)
end

local function shownLetter(letter)
  if not isBrief then
    return letter
  end
  local whole, _, _, _, recordAt = pcall(struct.unpack, '>dI4c0I4c0', letter)
  return whole and string.sub(letter, 1, recordAt - 1) .. shownRecord(asRecord(string.sub(letter, recordAt))) or ''
end
