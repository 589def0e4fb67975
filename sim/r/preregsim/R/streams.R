# Random streams by address. Under the engine, sim/r/streams.py makes the same ones, faster.

lecuyer <- 10407L # the first word of .Random.seed: L'Ecuyer-CMRG, with R's default normal and sample kinds

# The six words of a replication's L'Ecuyer state, from the hash of its whole address.
stream_at <- function(seed, stream, condition, replication) {
  address <- paste(utf8(c(seed, stream, condition, sprintf("%.0f", replication))), collapse = "\n")
  as.integer(sha256(charToRaw(address))[1:6] %% (2^31 - 1) + 1)
}

# SHA-256 (FIPS 180-4), which base R lacks, as eight words. They are doubles: R's integers have 31 bits.
sha256 <- function(bytes) {
  word <- 2^32
  by_halves <- function(operation) {
    function(a, b) operation(a %/% 65536, b %/% 65536) * 65536 + operation(a %% 65536, b %% 65536)
  }
  and <- by_halves(bitwAnd)
  xor <- by_halves(bitwXor)
  xor3 <- function(x) xor(xor(x[1], x[2]), x[3])
  rotate <- function(x, by) x %/% 2^by + x %% 2^by * 2^(32 - by)

  primes <- Filter(function(n) sum(n %% seq_len(n) == 0) == 2, 2:311)
  constants <- floor(primes^(1 / 3) %% 1 * word)
  hash <- floor(sqrt(primes[1:8]) %% 1 * word)
  size <- length(bytes)
  padded <- c(as.integer(bytes), 128, rep(0, (55 - size) %% 64), (8 * size) %/% 256^(7:0) %% 256)
  blocks <- matrix(colSums(matrix(padded, 4) * 256^(3:0)), 16)
  for (block in seq_len(ncol(blocks))) {
    w <- blocks[, block]
    for (i in 17:64) {
      early <- xor3(c(rotate(w[i - 15], c(7, 18)), w[i - 15] %/% 2^3))
      late <- xor3(c(rotate(w[i - 2], c(17, 19)), w[i - 2] %/% 2^10))
      w[i] <- (w[i - 16] + early + w[i - 7] + late) %% word
    }
    v <- hash
    for (i in 1:64) {
      choice <- xor(and(v[5], v[6]), and(word - 1 - v[5], v[7]))
      first <- v[8] + xor3(rotate(v[5], c(6, 11, 25))) + choice + constants[i] + w[i]
      second <- xor3(rotate(v[1], c(2, 13, 22))) + xor3(and(v[c(1, 1, 2)], v[c(2, 3, 3)]))
      v <- c(first + second, v[1:3], v[4] + first, v[5:7]) %% word
    }
    hash <- (hash + v) %% word
  }
  hash
}

# Evaluates `code`, and leaves the caller's generator as it was.
keeping_the_generator <- function(code) {
  home <- globalenv()
  before <- home$.Random.seed
  kinds <- RNGkind()
  on.exit({
    suppressWarnings(RNGkind(kinds[1], kinds[2], kinds[3]))
    if (is.null(before)) rm(".Random.seed", envir = home) else home$.Random.seed <- before
  })
  code
}
