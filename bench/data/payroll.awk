# payroll.ach, a NACHA file of `size` entries in batches of 1,000. Every tenth entry is a debit.
function put(record) { printf "%-94s\n", record > "payroll.ach"; records++ }

BEGIN {
    put("101 11100002515550001112403140900A094101EXAMPLE BANK           BOLT WORKS")
    while (entries < size) {
        put(sprintf("5200%-36s1555000111PPDPAYROLL         240315   111100002%07d", "BOLT WORKS", ++batches))
        count = hash = debits = credits = 0
        while (count < 1000 && entries < size) {
            bank = 10000000 + below(20000000)
            cents = 1 + below(90000)
            is_debit = below(10) == 0
            put(sprintf("6%d%08d0%-17d%010d%15sEMPLOYEE %-13d  011100002%07d", is_debit ? 27 : 22, bank,
                        below(1000000000), cents, "", entries, entries % 10000000))
            count++; entries++
            hash = (hash + bank) % 10000000000
            if (is_debit) debits += cents; else credits += cents
        }
        put(sprintf("8200%06d%010.0f%012.0f%012.0f1555000111%25s11100002%07d", count, hash, debits, credits, "", batches))
        all_hash = (all_hash + hash) % 10000000000; all_debits += debits; all_credits += credits
    }
    # The count of blocks has six digits, and so wraps round at ten million records.
    blocks = int((records + 10) / 10)
    put(sprintf("9%06d%06d%08d%010.0f%012.0f%012.0f", batches, blocks % 1000000, entries, all_hash, all_debits, all_credits))
    filler = sprintf("%94s", ""); gsub(/ /, "9", filler)
    while (records % 10) put(filler)
}
