# The study's code. Its seed and its number of replications are in protocol.toml.
#
# `prereg pilot` and `prereg run` run the study. To try a few replications by hand, as in RStudio,
# first install the package, with the Python that has prereg:
#   R CMD INSTALL "$(python -c 'import sim.r; print(sim.r.PACKAGE)')"

# One data set, with a mean of one. A function gets the factors by naming them.
generate <- function(n, errors) if (errors == "normal") rnorm(n, 1) else rexp(n)

student <- function(data, n) {
  se <- sd(data) / sqrt(n)
  half <- qt(0.975, n - 1) * se
  list(estimate = mean(data), se = se, lower = mean(data) - half, upper = mean(data) + half)
}

bootstrap <- function(data, n) {
  means <- colMeans(matrix(sample(data, 499 * n, replace = TRUE), n))
  limits <- quantile(means, c(0.025, 0.975))
  list(estimate = mean(data), se = sd(means), lower = limits[1], upper = limits[2])
}

# With an estimate and its standard error alone, the interval is the normal one.
sample_median <- function(data, n) list(estimate = median(data), se = sqrt(pi / 2 / n) * sd(data))

preregsim::simulate_study(
  conditions = list(errors = c("normal", "exponential"), n = c(10, 30, 100)),
  generate = generate,
  methods = list(t = student, bootstrap = bootstrap, median = sample_median),
  truth = 1
)
