-- Sums a CSV file of sales by month and region, and writes the totals as CSV.
local csv, decimal, stdio, time = airsstack.csv, airsstack.decimal, airsstack.stdio, airsstack.time

local ZONE = "Europe/Berlin"

local path = assert(arg[1], "usage: report.lua SALES.csv")
local totals, by_key = {}, {}
for sale in csv.rows(path) do
  local month = time.format(time.parse(sale.sold), "%Y-%m", ZONE)
  local key = month .. " " .. sale.region
  local total = by_key[key]
  if not total then
    total = { key = key, month = month, region = sale.region, sales = 0, amount = decimal.new(0) }
    totals[#totals + 1], by_key[key] = total, total
  end
  total.sales, total.amount = total.sales + 1, total.amount + sale.amount
end

table.sort(totals, function(a, b) return a.key < b.key end)
stdio.write(csv.encode(totals, { columns = { "month", "region", "sales", "amount" } }))
