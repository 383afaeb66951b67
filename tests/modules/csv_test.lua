local check, csv = require("check"), airsstack.csv
local tests = {}

function tests.a_file_reads_the_same_however_it_was_saved()
  for _, text in ipairs({
    "name,n\ntea,1\ncup,2\n",
    "name,n\ntea,1\ncup,2",
    "\u{feff}name,n\r\ntea,1\r\ncup,2\r\n",
    '\u{feff}"name","n"\r\n"tea","1"\r\n"cup","2"',
    "name,n\rtea,1\rcup,2\r",
    "\n \nname,n\n\ntea,1\n,\n  \ncup,2\n\n",
    "name;n\ntea;1\ncup;2\n",
    "\t\nname\tn\ntea\t1\ncup\t2\n",
    "sep=|\r\nname|n\r\ntea|1\r\ncup|2\r\n",
    "SEP=|\nname|n\ntea|1\ncup|2\n",
    '\u{feff}"sep=|"\r\nname|n\r\ntea|1\r\ncup|2\r\n',
    " name , n \ntea,1\ncup,2\n",
  }) do
    local rows, columns = csv.decode(text)
    check.json(rows, '[{"n":"1","name":"tea"},{"n":"2","name":"cup"}]')
    check.json(columns, '["name","n"]')
  end
end

function tests.quotes_hold_separators_quotes_and_line_breaks()
  check.json(csv.decode('a,b\n"x,y","say ""hi""\r\nthen"\n5" nail,\n'),
    [[[{"a":"x,y","b":"say \"hi\"\r\nthen"},{"a":"5\" nail","b":""}]].."]")
  check.json(csv.decode('"a,b,c";d\n1,5;2\n'), '[{"a,b,c":"1,5","d":"2"}]')
end

function tests.the_separator_is_the_one_that_parts_every_line_alike()
  check.json(csv.decode("a;b, c, d\nx;1,5\n"), '[{"a":"x","b, c, d":"1,5"}]')
  check.raises("could be `,` or `;`; give `separator`", csv.decode, "Name;Preis, netto\nTee;1,50\n")
  check.raises("give `separator`", csv.decode, "1,5;2,5\n3,5;4,5\n", { header = false })
end

function tests.an_empty_cell_in_a_single_column_reads_back()
  local rows = { { a = "x" }, { a = "" }, { a = " " } }
  check.json(csv.decode(csv.encode(rows)), airsstack.json.encode(rows))
end

function tests.options_choose_the_separator_and_lists()
  check.json(csv.decode("a;b|c\n1;2|3", { separator = "|" }), '[{"a;b":"1;2","c":"3"}]')
  check.json(csv.decode("a,a\n1\n2,,3", { header = false }), '[["a","a"],["1"],["2","","3"]]')
end

function tests.no_rows_is_an_empty_list_and_a_nameless_column_has_its_position()
  check.json(csv.decode(""), "[]")
  check.json(csv.decode("a,b\n"), "[]")
  check.json(csv.decode(",a\n0,x"), '[{"1":"0","a":"x"}]')
end

function tests.a_cell_of_any_length_is_the_string_that_lua_would_make()
  for length = 0, 50 do
    local cell = ("\xe9abcdefg"):rep(7):sub(1, length)
    local rows = csv.decode("n,a\n" .. ("1," .. cell .. "\n"):rep(20) .. "2,new" .. cell .. "\n" .. (" "):rep(16))
    check.equal(rows[1].a, cell)
    check.equal(rows[21].a, "new" .. cell)
  end
end

-- The end of a text is always left to the general parser, and earlier lines only if they need it.
function tests.a_line_reads_the_same_in_the_middle_of_a_text_as_at_its_end()
  local pieces, lists = { "a", ",", '"', "\n" }, { header = false, separator = "," }
  for number = 0, 4095 do
    local line = ""
    for place = 0, 5 do line = line .. pieces[(number >> 2 * place & 3) + 1] end
    local finished, alone = pcall(csv.decode, line, lists)
    if finished then
      check.json(csv.decode(line .. ("\n"):rep(16), lists), airsstack.json.encode(alone))
    else
      check.raises("never closed", csv.decode, line .. ("\n"):rep(16), lists)
    end
  end
end

function tests.a_row_is_an_ordinary_table()
  for _, mode in ipairs({ "generational", "incremental" }) do
    collectgarbage(mode)
    local rows = csv.decode("a,__index,c\n" .. ("1,2," .. ("x"):rep(50) .. "\n"):rep(2000))
    for number, row in ipairs(rows) do
      row.a, row.d, row.e = nil, number, true
    end
    collectgarbage()
    check.json(rows[1999], '{"__index":"2","c":"' .. ("x"):rep(50) .. '","d":1999,"e":true}')
  end
end

function tests.bad_text_is_named_with_its_line()
  for _, ending in ipairs({ "\n", "\r\n", "\r" }) do
    check.raises("line 4: the row has 3 cells and the header has 2", csv.decode,
      table.concat({ "a,b", '"1",2', "", "1,2,3" }, ending))
  end
  check.raises("line 4: the row has 1 cells", csv.decode, 'a,b\r\n"1\r\n",2\r\n1')
  check.raises("line 2: a quote is never closed", csv.decode, 'a,b\n1,"2\n3,4\n')
  for _, between in ipairs { "\n", "\r", ("\r\n3,4"):rep(5000) .. "\r\n" } do
    check.raises("line 2: a quote is never closed", csv.decode, 'a,b\n1,"2' .. between .. '5,"6"\n7,8\n')
  end
  check.raises("line 1: two columns are named `a`", csv.decode, "a,a\n1,2")
  check.raises("UTF-16", csv.decode, "\xff\xfea\0,\0")
  check.raises("longer than 4194304 bytes", csv.decode, "a\n" .. ("x"):rep((4 << 20) + 1))
  check.raises("more than 16384 cells", csv.decode, ("x,"):rep(16384) .. "x\n", { header = false })
  check.raises("`separator` must be one ASCII character", csv.decode, "", { separator = '"' })
  check.raises("unknown option `headers`", csv.decode, "", { headers = false })
  check.raises("`header` must be true or false", csv.decode, "", { header = "no" })
end

function tests.encode_writes_names_lists_and_every_kind_of_cell()
  check.equal(csv.encode({ { b = 1, a = "x" }, { c = true, a = airsstack.json.null } }), "a,b,c\nx,1,\n,,true\n")
  check.equal(csv.encode({ { b = 0.1 + 0.2, a = airsstack.decimal.new("-1.50"), z = 1 } }, { columns = { "b", "a" }, separator = ";" }),
    "b;a\n0.30000000000000004;-1.50\n")
  check.equal(csv.encode({ { 1, nil, 3 }, { "x" } }), "1,,3\nx\n")
  check.equal(csv.encode({ { a = 1 } }, { header = false }), "1\n")
  check.equal(csv.encode({}, { columns = { "a" } }), "a\n")
end

function tests.what_is_encoded_reads_back()
  local rows = { { ["a;b;c"] = 'x"y', d = "1,2\r\n3" }, { ["a;b;c"] = "\xe9", d = " -5 \t" } }
  check.json(csv.decode(csv.encode(rows, { formulas = true })), airsstack.json.encode(rows))
end

function tests.a_formula_stays_text_unless_asked_for()
  local rows = { { "=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "x;=1", "-12.5", "+1e3", "-inf", -3 } }
  check.equal(csv.encode(rows), "'=1+1,'+A1,'-2+3,'@SUM(A1),' =1,\"'\t=1\",\"x;=1\",-12.5,+1e3,'-inf,-3\n")
  check.equal(csv.encode({ { ["=a"] = 1 } }), "'=a\n1\n")
  check.equal(csv.encode({ { "=1+1" } }, { formulas = true }), "=1+1\n")
end

function tests.encode_names_the_row_that_it_cannot_write()
  check.raises("row 2: cell 1 is a table value", csv.encode, { { a = 1 }, { a = {} } })
  check.raises("row 1: a string value is not a row", csv.encode, { "a" })
  check.raises("row 1: it has both names and positions", csv.encode, { { 1, a = 2 } })
  check.raises("give a list of rows", csv.encode, { a = 1 })
  check.raises("`columns` must be a list", csv.encode, {}, { columns = { {} } })
  local row, rows = { ("x"):rep(1 << 20) }, {}
  for number = 1, 100 do rows[number] = row end
  check.raises("not enough memory", csv.encode, rows)
end

return tests
