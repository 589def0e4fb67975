# Computing replications. A replication has stages: the drawing of its data and truth, and then each method.

# The stages of the replications whose streams are the columns of `streams`, in order. Returns each stage's
# `value` (the truth if a function gives it, or an answer), `failure` ("" if none) and, if `timed`, `seconds`;
# and the `warnings`, with the stages that `warned`. A byte goes to the connection `marks` as each stage
# begins. Unless `catching`, errors and warnings take their usual course, to a debugger.
replications <- function(study, condition, streams, marks = NULL, timed = FALSE, catching = TRUE) {
  bind <- function(call, name) bound(call, name, study$design[[condition]], study$fixed_objects)
  generate <- bind(study$generate, "generate")
  truth <- if (!is.null(study$truth_call)) bind(study$truth_call, "truth")
  methods <- Map(bind, study$methods, names(study$methods))
  width <- 1L + length(methods)
  total <- width * ncol(streams)
  streams <- rbind(lecuyer, streams, deparse.level = 0)
  values <- vector("list", total)
  failures <- character(total)
  began <- numeric(total)
  warned <- integer()
  warnings <- character()
  at <- 0L
  data <- NULL
  generated <- drawn <- NULL # the generator's state after the data, and after the truth
  compared <- 0L # data sets, with the one before
  is_reseeded <- FALSE

  # Every call in this loop counts: a simple replication takes about as long as ten of them.
  proceed <- function() {
    home <- globalenv()
    is_watched <- timed || !is.null(marks)
    while (at < total) {
      stage <- at %% width
      at <<- at + 1L
      if (is_watched) {
        if (!is.null(marks)) writeLines("", marks) # at a third of the cost of cat
        if (timed) began[at] <<- unclass(Sys.time())
      }
      if (stage == 0L) {
        drawn <<- NULL
        home$.Random.seed <- streams[, at %/% width + 1L]
        fresh <- generate(NULL)
        if (compared < 4L) {
          compared <<- compared + 1L
          is_reseeded <<- is_reseeded || (identical(home$.Random.seed, generated) && identical(fresh, data))
          generated <<- home$.Random.seed
          if (is_reseeded) at <<- total
        }
        data <<- fresh
        value <- if (!is.null(truth)) truth(data)
        drawn <<- home$.Random.seed
      } else if (is.null(drawn)) {
        next
      } else {
        if (stage > 1L) home$.Random.seed <- drawn
        value <- methods[[stage]](if (is.recursive(data)) own_copy(data) else data)
      }
      if (!is.null(value)) values[[at]] <<- value
    }
  }
  note_warning <- function(warning) {
    if (getOption("warn") >= 2) return() # the script wants it to be an error
    warned[length(warned) + 1L] <<- at
    warnings[length(warned)] <<- described(warning)
    if (!is.null(findRestart("muffleWarning"))) invokeRestart("muffleWarning")
  }
  note_failure <- function(error) {
    if (is_of_the_machine(error)) {
      refuse(
        "The study stopped at ", stage_names(study)[(at - 1L) %% width + 1L], ", on an error that comes ",
        "from the machine and not from the data: ", conditionMessage(error), ". Supply the package, file or ",
        "memory. Code that the script compiles, as with Rcpp, must be compiled in the function `setup`."
      )
    }
    failures[at] <<- described(error)
  }

  if (!catching) proceed()
  # Handlers cost more than a trivial method, so they are set up again only after a failure.
  while (at < total) tryCatch(withCallingHandlers(proceed(), warning = note_warning), error = note_failure)
  if (is_reseeded) {
    refuse("generate sets a seed of its own, so every replication has the same data. Remove its set.seed().")
  }
  seconds <- if (timed) diff(c(began, unclass(Sys.time())))
  list(values = values, failures = failures, seconds = seconds, warned = warned, warnings = warnings)
}

stage_names <- function(study) c("the data or the truth", paste("the method", names(study$methods)))

described <- function(condition) {
  # Which of R's stacks fills first depends on what the process has compiled so far.
  if (inherits(condition, "stackOverflowError")) return("stackOverflowError: the calls nest too deeply")
  substr(utf8(paste0(class(condition)[1], ": ", paste(conditionMessage(condition), collapse = " "))), 1, 500)
}

# Whether an error says something of the machine, not the method. As data it would make results depend on it.
is_of_the_machine <- function(error) {
  signs <- c(
    "there is no package called", "package or namespace load failed", "unable to load shared object",
    "cannot allocate", "memory exhausted", "cannot open (the connection|file|compressed file)",
    "NULL value passed as symbol address"
  )
  inherits(error, "packageNotFoundError") || grepl(paste(signs, collapse = "|"), described(error))
}
