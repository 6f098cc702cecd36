# large.csv, of `size` rows, empty.csv, which has only the header row, and tonight.csv, of a thousand.
BEGIN {
    header = "id,amount"
    print header > "large.csv"; print header > "empty.csv"; print header > "tonight.csv"
    for (row = 0; row < size; row++) print row "," below(10000) > "large.csv"
    for (row = 0; row < 1000; row++) print (size + row) "," below(10000) > "tonight.csv"
}
