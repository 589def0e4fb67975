library(testthat)
library(preregsim)

test_check("preregsim")
