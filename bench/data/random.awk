# Every awk gives the same numbers from this, which is not so of rand().
BEGIN { seed = 20240229 }

function below(limit) {
    seed = (seed * 48271) % 2147483647
    return seed % limit
}
