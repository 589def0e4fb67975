# A study outside `prereg`: a few replications on a scratch seed, or one by its address.

scratch_seed <- "scratch" # no protocol's seed, which is digits
tried <- 3 # replications of each condition
most_conditions <- 6

by_hand <- function(study) {
  address <- Sys.getenv("SIM_REPLICATION")
  if (nzchar(address)) run_again(study, address) else try_out(study)
}

try_out <- function(study) {
  all <- names(study$design)
  chosen <- all[unique(round(seq(1, length(all), length.out = most_conditions)))]
  message(
    "A trial by hand: ", tried, " replications in ", length(chosen), " of ", length(all), " conditions, ",
    "on a scratch seed. Nothing is written. For the study itself, use `prereg pilot` or `prereg run`."
  )
  each <- lapply(chosen, function(name) rows_of(study, scratch_seed, name, seq_len(tried) - 1))
  stacked(unlist(each, recursive = FALSE))
}

run_again <- function(study, address) {
  parts <- regmatches(address, regexec("^([^/]+)/([^/]+)/(.+)/([0-9]+)(/([^/]+))?$", address, perl = TRUE))
  parts <- parts[[1]][-1]
  example <- paste(scratch_seed, study$stream, names(study$design)[1], 0, sep = "/")
  if (!length(parts)) {
    refuse("Write SIM_REPLICATION as SEED/SIMULATION/CONDITION/NUMBER, such as '", example, "'.")
  }
  if (parts[2] != study$stream) {
    message("The simulation ", study$stream, " is passed over, since SIM_REPLICATION names ", parts[2], ".")
    return(invisible())
  }
  if (!parts[3] %in% names(study$design)) {
    refuse("There is no condition '", parts[3], "'. Name one as in '", example, "'.")
  }
  if (nzchar(parts[6])) {
    if (!parts[6] %in% names(study$methods)) refuse("There is no method '", parts[6], "'. Correct its name.")
    study$methods <- study$methods[parts[6]]
  }
  stacked(rows_of(study, parts[1], parts[3], as.double(parts[4]), catching = FALSE))
}

# For each replication and method, a list of columns: the address, and the answer as it was given.
rows_of <- function(study, seed, condition, numbers, catching = TRUE) {
  streams <- vapply(numbers, function(number) stream_at(seed, study$stream, condition, number), integer(6))
  computed <- keeping_the_generator(replications(study, condition, streams, catching = catching))
  width <- 1 + length(study$methods)
  rows <- list()
  for (place in seq_along(numbers)) {
    drawing <- (place - 1) * width + 1
    for (method in seq_along(study$methods)) {
      stages <- drawing + c(0, method)
      row <- list(condition = condition, replication = numbers[place], method = names(study$methods)[method])
      row$failure <- paste(computed$failures[stages], collapse = "")
      row$warnings <- paste(unique(computed$warnings[computed$warned %in% stages]), collapse = "; ")
      for (answer in records(computed$values[[stages[2]]])) {
        truth <- if (is.null(study$truth_call)) study$truth else computed$values[[drawing]]
        if (is.null(answer[["truth"]]) && length(truth)) {
          answer$truth <- if (is.null(answer[["estimand"]]) || is.null(names(truth))) {
            truth
          } else {
            truth[[as.character(answer[["estimand"]])]]
          }
        }
        rows[[length(rows) + 1]] <- utils::modifyList(row, answer)
      }
    }
  }
  rows
}

# An answer as a list of rows, each a named list.
records <- function(answer) {
  if (is.null(answer)) return(list(list()))
  if (is.null(names(answer))) {
    return(if (is.list(answer)) lapply(answer, as.list) else list(list(estimate = answer)))
  }
  columns <- lapply(as.list(answer), function(x) if (is.factor(x)) as.character(x) else x)
  size <- max(lengths(columns))
  if (!all(lengths(columns) %in% c(1, size))) return(list(columns))
  lapply(seq_len(size), function(row) lapply(columns, function(x) if (length(x) > 1) x[[row]] else x))
}

stacked <- function(rows) {
  last <- c("failure", "warnings")
  names <- c(setdiff(unlist(lapply(rows, names)), last), last)
  cell <- function(x) {
    if (is.null(x)) NA else if (is.atomic(x) && length(x) == 1) x else paste0("<", class(x)[1], ">")
  }
  column <- function(name) unlist(lapply(rows, function(row) cell(row[[name]])), use.names = FALSE)
  data.frame(sapply(names, column, simplify = FALSE), check.names = FALSE, stringsAsFactors = FALSE)
}
