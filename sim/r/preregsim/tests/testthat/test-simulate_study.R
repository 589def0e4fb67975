trial <- function(conditions = list(n = c(3, 5)), generate = function(n) rnorm(n),
                  methods = list(mean = mean), ...) {
  suppressMessages(simulate_study(conditions, generate, methods, ...))
}

at_address <- function(address, code) {
  Sys.setenv(SIM_REPLICATION = address)
  on.exit(Sys.unsetenv("SIM_REPLICATION"))
  code
}

test_that("adding a condition or a method changes no other", {
  alone <- trial(list(n = 5), methods = list(draw = function(data) mean(data) + runif(1)))
  methods <- list(other = function(data) runif(9)[1], draw = function(data) mean(data) + runif(1))
  among <- trial(methods = methods)
  expect_identical(among$estimate[among$condition == "n=5" & among$method == "draw"], alone$estimate)
  expect_length(unique(alone$estimate), 3)
})

test_that("a method cannot change the data of another", {
  spoil <- function(data) data$box$x <- 9
  rows <- trial(
    generate = function(n) list(box = list2env(list(x = 1))),
    methods = list(spoil = spoil, read = function(data) data$box$x)
  )
  expect_equal(unique(rows$estimate[rows$method == "read"]), 1)
})

test_that("failures and warnings are data", {
  methods <- list(bad = function(data) stop("no fit"), loud = function(data) as.double("x"), mean = mean)
  rows <- trial(methods = methods)
  expect_equal(unique(rows$failure), c("simpleError: no fit", ""))
  expect_equal(startsWith(rows$warnings, "simpleWarning"), rows$method == "loud")
  expect_match(trial(generate = function(n) stop("no data"))$failure, "no data")
})

test_that("a missing package is no failure of a method", {
  expect_error(trial(methods = list(m = function(data) loadNamespace("absent.package"))), "absent.package")
})

test_that("functions of condition, dat and fixed_objects get them", {
  rows <- trial(
    data.frame(n = c(2, 4)),
    function(condition, fixed_objects) rep(fixed_objects$x, condition$n),
    list(sum = function(condition, dat, fixed_objects = NULL) c(total = sum(dat), rows = nrow(condition))),
    fixed_objects = list(x = 3)
  )
  expect_equal(rows$total, rep(c(6, 12), each = 3))
  expect_equal(unique(rows$rows), 1)
})

test_that("levels are labelled by their values, or by their names", {
  design <- named_conditions(list(n = c(1e5, 0.1 + 0.2), law = list(normal = rnorm), b = list(c(1, 2))))
  expect_named(design, c("n=100000, law=normal, b=(1 2)", "n=0.3, law=normal, b=(1 2)"))
  expect_identical(named_conditions(expand.grid(law = c("b", "a")))[[1]]$values$law, "b")
})

test_that("a replication is repeated by its address, and its error is not caught", {
  expect_identical(at_address("scratch/simulation/n=5/2", trial())$estimate, trial()$estimate[6])
  expect_error(at_address("1/simulation/n=5/2", trial(methods = list(m = function(x) stop("here")))), "here")
  later <- at_address("scratch/simulation/n=5/2/later", trial(methods = list(first = stop, later = mean)))
  expect_identical(later$estimate, trial()$estimate[6])
  expect_error(at_address("1/simulation/n=6/2", trial()), "no condition 'n=6'")
  expect_error(at_address("2", trial()), "SEED/SIMULATION")
})

test_that("mistakes are refused by name", {
  expect_error(trial(generate = function(m) 1), "asks for `m`")
  expect_error(trial(generate = function() 1), "factor n varies")
  expect_error(trial(list(n = c(3, 3))), "more than once")
  expect_error(trial(list(n = list(rnorm))), "no label")
  expect_error(trial(list(data = 1)), "cannot be called data")
  expect_error(trial(methods = list(mean)), "its own name")
  expect_error(trial(methods = list(m = 1)), "not a function")
  expect_error(trial(methods = list(m = function() 1)), "no argument for the data")
  expect_error(trial(methods = list(m = function(data, n = 1) 1)), "has a default")
  expect_error(trial(generate = function(n) rnorm(n, length(set.seed(1)))), "seed of its own")
  expect_error(trial(truth = "one"), "Give the truth")
})
