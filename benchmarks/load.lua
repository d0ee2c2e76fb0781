-- wrk script: posts the bodies of a file in turn, each with a serial number of its own.
local heads, tails, serial = {}, {}, 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    local head, tail = line:match("^(.-)SERIAL(.*)$")
    heads[#heads + 1], tails[#tails + 1] = head, tail
  end
  serial = tonumber(arguments[2])
end

function request()
  serial = serial + 1
  local at = serial % #heads + 1
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, heads[at] .. serial .. tails[at])
end

function done(summary, latency)
  local e = summary.errors
  print(string.format("RESULT %d %d %d %d", summary.requests, summary.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
