# An author's whole study in one call. man/simulate_study.Rd describes it.
simulate_study <- function(conditions, generate, methods, truth = NULL, outputs = NULL, measures = NULL,
                           reference = NULL, fallback = NULL, level = 0.95, alpha = 0.05, timeout = 600,
                           name = NULL, fixed_objects = NULL, setup = NULL) {
  design <- named_conditions(conditions)
  factors <- names(design[[1]]$values)
  if (!is.list(methods) || !length(methods) || !has_own_names(methods)) {
    refuse("Give the methods as a list, each with its own name: methods = list(name = function).")
  }
  if (length(measures) && !(has_own_names(measures) && all(vapply(measures, is.function, NA)))) {
    refuse("Give the measures as a list, each with its own name: measures = list(name = function).")
  }
  if (!is.null(truth) && !is.function(truth) && !is.numeric(unlist(truth))) {
    refuse("Give the truth as a number, as numbers named by estimand, or as a function that returns those.")
  }
  if (!is.numeric(timeout) || !isTRUE(timeout > 0)) refuse("Give the timeout as a number of seconds.")
  if (!is.null(setup) && !is.function(setup)) refuse("Give `setup` as a function of no arguments.")
  study <- list(
    design = design,
    generate = matched("generate", generate, factors, "never"),
    truth = truth,
    truth_call = if (is.function(truth)) matched("truth", truth, factors, "by name"),
    methods = Map(matched, paste("The method", names(methods)), methods, list(factors), "always"),
    measures = measures,
    fixed_objects = fixed_objects,
    setup = setup,
    stream = if (is.null(name)) "simulation" else name
  )
  names(study$methods) <- names(methods)
  calls <- c(list(study$generate, study$truth_call), study$methods)
  require_used(design, unlist(lapply(calls, `[[`, "asks")))

  step <- getOption("preregsim.step") # which prereg sets in every R of a step
  if (!is.null(setup)) setup()
  if (is.null(step)) return(by_hand(study))
  options <- list(
    outputs = as.list(unname(outputs)), reference = reference, fallback = fallback, level = level,
    alpha = alpha, timeout = timeout, name = name
  )
  hand_over(study, options, step)
}
