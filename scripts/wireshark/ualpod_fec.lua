-- RS(544,514) codewords (doc/protocol/carrier.md part 5, doc/protocol/physical-layer.md).

local CODEWORD, SYMBOLS, PARITY, SYMBOL_BITS = 680, 544, 30, 10
local BLOCKS, BLOCK_BYTES = 20, 32
local ORDER, POLYNOMIAL = 1023, 0x409
local bxor = bit.bxor

local exp, log = {[0] = 1}, {0}
for power = 1, 2 * ORDER do
	local value = exp[power - 1] * 2
	exp[power] = value > ORDER and bxor(value, POLYNOMIAL) or value
	log[exp[power]] = power % ORDER
end

local function multiply(a, b)
	return (a == 0 or b == 0) and 0 or exp[log[a] + log[b]]
end

local function divide(a, b)
	return multiply(a, exp[ORDER - log[b]])
end

-- At alpha^power. A polynomial lists its coefficients from x^0 up.
local function evaluate(polynomial, power)
	local sum = 0
	for i = #polynomial, 1, -1 do
		sum = bxor(sum == 0 and 0 or exp[log[sum] + power], polynomial[i])
	end
	return sum
end

-- The coefficient of x^(n-1) in a product.
local function product_term(a, b, n)
	local sum = 0
	for i = 1, math.min(n, #a) do
		sum = bxor(sum, multiply(a[i], b[n - i + 1]))
	end
	return sum
end

-- Berlekamp-Massey. Returns the error locator and the number of errors.
local function find_locator(syndromes)
	local locator, previous, errors, shift, scale = {1}, {1}, 0, 1, 1
	for n = 1, PARITY do
		local discrepancy = product_term(locator, syndromes, n)
		if discrepancy ~= 0 then
			local factor, mended = divide(discrepancy, scale), {}
			for i = 1, math.max(#locator, #previous + shift) do
				mended[i] = bxor(locator[i] or 0, multiply(factor, previous[i - shift] or 0))
			end
			if 2 * errors < n then
				previous, errors, shift, scale = locator, n - errors, 0, discrepancy
			end
			locator = mended
		end
		shift = shift + 1
	end
	return locator, errors
end

-- Corrects a word in place. Returns the number of wrong symbols, or nil if there are too many.
local function correct(word)
	local syndromes = {}
	for j = 1, PARITY do
		syndromes[j] = evaluate(word, j - 1)
	end
	local locator, errors = find_locator(syndromes)
	if errors == 0 then
		return 0
	end

	local roots, evaluator, odd_terms = {}, {}, {}
	for i = 1, SYMBOLS do
		if evaluate(locator, ORDER + 1 - i) == 0 then
			roots[#roots + 1] = i
		end
	end
	if #roots ~= errors or 2 * errors > PARITY then
		return nil
	end
	-- Forney: the odd terms of the locator are x times its derivative.
	for n = 1, PARITY do
		evaluator[n] = product_term(locator, syndromes, n)
		odd_terms[n] = n % 2 == 0 and locator[n] or 0
	end
	for _, i in ipairs(roots) do
		local power = ORDER + 1 - i
		word[i] = bxor(word[i], divide(evaluate(evaluator, power), evaluate(odd_terms, power)))
	end
	return errors
end

local function flit_of(word)
	local bytes, value, held, unread = {}, 0, 0, SYMBOLS
	local function take(count)
		if held < count then
			value, held, unread = value + bit.lshift(word[unread], held), held + SYMBOL_BITS, unread - 1
		end
		local taken = value % 2 ^ count
		value, held = bit.rshift(value, count), held - count
		return taken
	end

	for _ = 1, BLOCKS do
		take(1)
		for _ = 1, BLOCK_BYTES do
			bytes[#bytes + 1] = take(8)
		end
	end
	return string.char(table.unpack(bytes))
end

return function(view)
	local fec = {CODEWORD = CODEWORD}

	local f = view.fields("fec.", {
		codeword = {"none", "FEC codeword"},
		errors = {"uint8", "Symbols corrected"},
	})
	local e = view.experts("fec.", {
		corrected = {"CHECKSUM", "NOTE", "FEC corrected"},
		uncorrectable = {"CHECKSUM", "ERROR", "Uncorrectable codeword"},
	})

	-- Returns the range of the flits, and names those beyond repair in frame.uncorrectable.
	function fec.dissect(frame, codewords, tree)
		local flits = {}
		frame.uncorrectable = {}
		for n = 1, codewords:len() / CODEWORD do
			local range = codewords:range((n - 1) * CODEWORD, CODEWORD)
			local bytes, word = view.bytes(range), {}
			for i = 1, SYMBOLS do
				local low = (SYMBOLS - i) * SYMBOL_BITS
				word[i] = view.bits(bytes, low + SYMBOL_BITS - 1, low)
			end

			local item, errors = tree:add(f.codeword, range), correct(word)
			if errors then
				item:add(f.errors, errors):set_generated()
				if errors > 0 then
					frame:flag(item, e.corrected, view.count(errors, "symbol"))
				end
			else
				frame:flag(item, e.uncorrectable)
				frame.uncorrectable[n] = true
			end
			flits[n] = flit_of(word)
		end
		return view.source(table.concat(flits), "DL flits")
	end

	return fec
end
