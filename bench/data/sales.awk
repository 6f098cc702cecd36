# sales.csv, of `size` rows with every field quoted and the month first. One row in a hundred has a quantity of 0.
BEGIN {
    print "\"id\",\"day\",\"sku\",\"qty\",\"price\"" > "sales.csv"
    for (row = 1; row <= size; row++) {
        month = 1 + below(12); day = 1 + below(28); year = 2015 + below(10)
        sku = below(100000); qty = below(100); cents = 1 + below(99999)
        printf "\"%d\",\"%02d/%02d/%d\",\"SKU-%05d\",\"%d\",\"%d.%02d\"\n", row, month, day, year, sku, qty, cents / 100, cents % 100 > "sales.csv"
    }
}
