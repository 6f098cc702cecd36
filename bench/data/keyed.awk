# keyed.csv, of `size` rows that have a million keys in no order.
BEGIN {
    print "id,key,qty" > "keyed.csv"
    for (row = 1; row <= size; row++) {
        key = below(1000000)
        printf "%d,K%07d,%d\n", row, key, below(1000) > "keyed.csv"
    }
}
