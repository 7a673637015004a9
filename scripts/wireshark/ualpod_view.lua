-- What the layers share: declaring fields, reading bits, and one frame's notes and Info column.

local INFO_ITEMS = 8

local Frame = {}
Frame.__index = Frame

-- Adds to the Info column.
function Frame:say(text)
	self.said[#self.said + 1] = text
end

-- Adds expert info to a tree item, and once to the Info column.
function Frame:flag(item, problem, detail)
	item:add_proto_expert_info(problem.expert, problem.text .. (detail and ": " .. detail or ""))
	if not self.flagged[problem] then
		self.flagged[problem] = true
		self.flags = self.flags .. "[" .. problem.text .. "] "
	end
end

function Frame:summary()
	local text = table.concat(self.said, ", ", 1, math.min(#self.said, INFO_ITEMS))
	if #self.said > INFO_ITEMS then
		text = ("%s and %d more"):format(text, #self.said - INFO_ITEMS)
	end
	return (self.flags .. text):match("^(.-) ?$")
end

-- Calls `compute` on the first pass. Later passes ask in the same order and get the same answers.
function Frame:recall(compute)
	self.recalled = self.recalled + 1
	if self.first_pass then
		self.memo[self.recalled] = compute()
	end
	return self.memo[self.recalled]
end

return function(proto)
	local view, fields, experts = {}, {}, {}

	-- Each of `specs` is a type, then ProtoField's arguments from the label on.
	function view.fields(prefix, specs)
		local result = {}
		for name, spec in pairs(specs) do
			local filter = "ualpod." .. prefix .. name
			result[name] = ProtoField[spec[1]](filter, spec[2], spec[3], spec[4], spec[5])
			fields[#fields + 1] = result[name]
		end
		return result
	end

	-- Each of `specs` is a group, a severity and a text.
	function view.experts(prefix, specs)
		local result = {}
		for name, spec in pairs(specs) do
			experts[#experts + 1] = ProtoExpert.new("ualpod." .. prefix .. name, spec[3],
				expert.group[spec[1]], expert.severity[spec[2]])
			result[name] = {expert = experts[#experts], text = spec[3]}
		end
		return result
	end

	function view.register()
		proto.fields, proto.experts = fields, experts
	end

	function view.frame(pinfo)
		return setmetatable({number = pinfo.number, time = pinfo.rel_ts, said = {}, flags = "",
			flagged = {}, recalled = 0, visited = pinfo.visited}, Frame)
	end

	-- Bits high:low, at most 45 of them, of a little-endian string.
	function view.bits(bytes, high, low)
		local value = 0
		for at = math.floor(high / 8), math.floor(low / 8), -1 do
			value = value * 256 + bytes:byte(at + 1)
		end
		return math.floor(value / 2 ^ (low % 8) % 2 ^ (high - low + 1))
	end

	-- A layout is a list of {name, high bit, low bit}. Returns the values by name.
	function view.read(layout, bytes)
		local values = {}
		for _, part in ipairs(layout) do
			values[part[1]] = view.bits(bytes, part[2], part[3])
		end
		return values
	end

	-- Adds each part of a layout, over the bytes of `range` that hold it.
	function view.show(item, declared, layout, range, values)
		for _, part in ipairs(layout) do
			local first, last = math.floor(part[3] / 8), math.floor(part[2] / 8)
			item:add(declared[part[1]], range:range(first, last - first + 1), values[part[1]])
		end
	end

	-- Shows a string in a tab of its own, and returns its range.
	function view.source(bytes, name)
		return ByteArray.new(bytes, true):tvb(name)()
	end

	function view.bytes(range)
		return range:bytes():raw()
	end

	function view.count(number, noun)
		return ("%d %s%s"):format(number, noun, number == 1 and "" or "s")
	end

	return view
end
