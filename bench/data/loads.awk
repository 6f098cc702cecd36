# clean.csv, of `size` rows, and dirty.csv, in which every hundredth has a quantity of 0.
BEGIN {
    header = "id,day,sku,qty,price"
    print header > "clean.csv"; print header > "dirty.csv"
    for (row = 1; row <= size; row++) {
        month = 1 + below(12); day = 1 + below(28); sku = below(100000); qty = 1 + below(99); cents = below(100000)
        start = sprintf("%d,2024-%02d-%02d,SKU-%05d", row, month, day, sku)
        printf "%s,%d,%.2f\n", start, qty, cents / 100 > "clean.csv"
        printf "%s,%d,%.2f\n", start, row % 100 ? qty : 0, cents / 100 > "dirty.csv"
    }
}
