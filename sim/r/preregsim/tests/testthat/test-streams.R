test_that("SHA-256 gives the digests of FIPS 180-4's examples, of one block and of two", {
  hex <- function(text) {
    words <- sha256(charToRaw(text))
    paste(sprintf("%04x%04x", words %/% 65536, words %% 65536), collapse = "")
  }
  expect_equal(hex("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
  expect_equal(
    hex("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
    "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"
  )
})

test_that("a trial leaves the caller's generator as it was", {
  set.seed(1)
  expected <- runif(1)
  set.seed(1)
  suppressMessages(simulate_study(list(n = 3), function(n) rnorm(n), list(mean = mean)))
  expect_identical(runif(1), expected)
})
