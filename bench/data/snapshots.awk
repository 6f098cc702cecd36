# before.csv and after.csv, of `size` accounts each, in two different orders. 1% of the accounts are gone, as many are
# new, and about 2% have another amount. The two primes shuffle the accounts, and divide no round `size`.
BEGIN {
    print "id,account,cents" > "before.csv"
    print "id,account,cents" > "after.csv"
    for (row = 1; row <= size; row++) {
        account = row * 7368787 % size
        printf "%d,A%09d,%d\n", row, account, account * 31 % 1000003 > "before.csv"
        account = row * 3010349 % size + int(size / 100)
        printf "%d,A%09d,%d\n", row, account, account * 31 % 1000003 + (below(50) == 0) > "after.csv"
    }
}
