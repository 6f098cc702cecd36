# payments.csv, of `size` rows, and accounts.csv, with half as many keys of 20 bytes. 3% of the payments have no account.
function key(number) { return sprintf("AC%09d%09d", number * 7919 % 999999937, number) }

BEGIN {
    print "account,name,branch" > "accounts.csv"
    for (row = 0; row < size / 2; row++) printf "%s,holder %d,%d\n", key(row), below(1000000), below(5000) > "accounts.csv"
    print "id,account,cents" > "payments.csv"
    for (row = 1; row <= size; row++) {
        account = key(below(int(size * 0.515) + 1))
        printf "%d,%s,%d\n", row, account, below(100000) > "payments.csv"
    }
}
