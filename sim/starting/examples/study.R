# The study's code. Its seed and its number of replications come from protocol.toml.
seed <- Sys.getenv("PREREG_SEED")
set.seed(as.integer(substring(seed, nchar(seed) - 8))) # the last nine digits, which R can hold
replications <- as.integer(Sys.getenv("PREREG_REPLICATIONS"))

generate <- function(n, errors) if (errors == "normal") rnorm(n, 1) else rexp(n)

# Each returns the estimate, its standard error, and the limits of its interval.
methods <- list(
  t = function(x) {
    se <- sd(x) / sqrt(length(x))
    c(mean(x), se, mean(x) + qt(c(0.025, 0.975), length(x) - 1) * se)
  },
  bootstrap = function(x) {
    means <- colMeans(matrix(sample(x, 499 * length(x), replace = TRUE), length(x)))
    c(mean(x), sd(means), quantile(means, c(0.025, 0.975), names = FALSE))
  },
  median = function(x) {
    se <- sqrt(pi / 2 / length(x)) * sd(x)
    c(median(x), se, median(x) + qnorm(c(0.025, 0.975)) * se)
  }
)

design <- expand.grid(
  replication = seq_len(replications), n = c(10, 30, 100), errors = c("normal", "exponential"),
  stringsAsFactors = FALSE
)
# All data sets are drawn first, so that no method can affect what another sees.
data <- Map(generate, design$n, design$errors)

rows <- lapply(names(methods), function(name) {
  # A failure is kept as a row of missing values, which the summary counts. It is never redrawn.
  attempt <- function(x) tryCatch(methods[[name]](x), error = function(e) rep(NA_real_, 4))
  estimates <- t(vapply(data, attempt, c(estimate = 0, se = 0, lower = 0, upper = 0)))
  cbind(design, method = name, estimates)
})
write.csv(do.call(rbind, rows), "estimates.csv", row.names = FALSE)
