# totalled.txt, of `size` details between one header and one trailer that counts them.
BEGIN {
    print "H,20240229" > "totalled.txt"
    for (row = 1; row <= size; row++) printf "D,%09d,%d\n", row, below(1000000) > "totalled.txt"
    printf "T,%d\n", size > "totalled.txt"
}
