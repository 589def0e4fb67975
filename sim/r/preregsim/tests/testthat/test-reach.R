script <- '
  limit <- 3
  seldom <- function(x) 10 * x
  spline <- function(x) x^2
  by_name <- function(x) x + 1
  unused <- function(x) 7
  scaled <- function(by) function(x) by * x
  twice <- scaled(2)
  curve <- approxfun(1:2, 3:4)
  store <- new.env()
  store$value <- 5
  method <- function(data, shift = 1) {
    if (data$unused > limit) return(seldom(data) + method(data - 1)) # rare
    list(twice(data), curve(1), store$value, "y ~ spline(x)", sapply(data, "by_name"), do.call(rbind, data))
  }
'

reach_of <- function(old = "#", new = "#") {
  stopifnot(grepl(old, script, fixed = TRUE))
  place <- new.env(parent = globalenv())
  eval(parse(text = sub(old, new, script, fixed = TRUE), keep.source = TRUE), place)
  reach(place$method, "/study")
}

test_that("a function's digest changes with all that it uses", {
  before <- reach_of()
  expect_false(before$is_open)
  edits <- c(
    "limit <- 3" = "limit <- 4", "10 * x" = "20 * x", "x^2" = "x^3", "x + 1" = "x + 2",
    "scaled(2)" = "scaled(3)", "3:4" = "4:5", "value <- 5" = "value <- 6", "shift = 1" = "shift = 2"
  )
  for (old in names(edits)) expect_false(reach_of(old, edits[[old]])$digest == before$digest, label = old)
})

test_that("it stays with comments and with other functions", {
  expect_identical(reach_of("# rare", "# seldom\n\n"), reach_of())
  expect_identical(reach_of("function(x) 7", "function(x) 8"), reach_of())
})

test_that("code that finds what it does not name is open to anything", {
  expect_true(reach_of("curve(1)", "get(paste0('un', 'used'))(1)")$is_open)
  expect_true(reach_of("do.call(rbind", "do.call(paste0('r', 'bind')")$is_open)
})
