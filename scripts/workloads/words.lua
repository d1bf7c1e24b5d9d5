-- Interpreter load with a garbage collector: tables, closures and strings, all through realloc.
local function tree(depth)
  if depth == 0 then return {} end
  return { tree(depth - 1), tree(depth - 1) }
end

local total = 0
for turn = 1, 12 do
  local words = {}
  for i = 1, 20000 do words[i] = string.format("word %d of turn %d", i * 7919 % 20011, turn) end
  table.sort(words)
  local text = table.concat(words, "\n"):gsub("%d+", function(digits) return digits:reverse() end)
  total = total + #text + #tree(15)
end
print(total)
