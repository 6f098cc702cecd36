# `size` files of 20 rows, named for one of seven days.
BEGIN {
    for (file = 0; file < size; file++) {
        name = sprintf("shop_2024010%d_%06d.csv", 1 + below(7), file)
        print "id,amount" > name
        for (row = 0; row < 20; row++) print file * 20 + row "," below(10000) > name
        close(name)
    }
}
