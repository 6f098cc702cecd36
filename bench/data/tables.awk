# tables.csv, in which `size` tables of 20 rows take turns.
BEGIN {
    for (table = 0; table < size; table++) print "t" table ",id,amount" > "tables.csv"
    for (row = 0; row < 20 * size; row++) print "t" row % size "," row "," below(10000) > "tables.csv"
}
