# orders.txt, of `size` H and L records, and parts.txt, of 100,000 parts. About 3% of the L records name another part.
BEGIN {
    for (part = 0; part < 100000; part++) printf "B%06d\n", part > "parts.txt"
    while (written < size) {
        printf "H,%07d\n", below(1000000) > "orders.txt"
        items = 1 + below(9)
        written += 1 + items
        while (items--) {
            part = below(103000)
            printf "L,B%06d,%d\n", part, 1 + below(99) > "orders.txt"
        }
    }
}
