# orders.txt, of `size` H and L records, and parts.txt, of 100,000 parts. About 3% of the L records name another part.
# `quoted` gives quotes and CRLF, `each` sets the lines of every order, and `first_part` shifts the parts that they name.
BEGIN {
    header = quoted ? "\"H\",\"%07d\"\r\n" : "H,%07d\n"
    item = quoted ? "\"L\",\"B%06d\",\"%d\"\r\n" : "L,B%06d,%d\n"
    for (part = 0; part < 100000; part++) printf "B%06d\n", part > "parts.txt"
    while (written++ < size) {
        printf header, below(1000000) > "orders.txt"
        for (items = each == "" ? 1 + below(9) : each + 0; items-- && written < size; written++) {
            part = first_part + below(103000)
            printf item, part, 1 + below(99) > "orders.txt"
        }
    }
}
