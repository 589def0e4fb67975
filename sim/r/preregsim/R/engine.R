# Both ends of the engine: the script hands its study over, and workers answer requests (see sim/r/worker.py).

hand_over <- function(study, options, step) {
  folder <- tempfile("study")
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE))
  study$first <- first_replication(study, step$seed, options$timeout)
  session <- session_of(study, step)
  writeBin(serialize(session, NULL), file.path(folder, "session"))
  request <- list(
    rscript = file.path(R.home("bin"), "Rscript"),
    linked = Sys.getenv("LD_LIBRARY_PATH"),
    conditions = unname(lapply(study$design, `[[`, "labels")),
    methods = as.list(names(study$methods)),
    measures = as.list(names(study$measures)),
    truth = list(if (is.null(study$truth_call)) study$truth),
    reaches = reaches(study, session),
    options = Filter(Negate(is.null), options)
  )
  writeBin(encoded(list(request)), file.path(folder, "request"))
  flush(stdout())
  status <- system(paste(step$python, "-P -m sim.r", shQuote(folder)))
  if (status != 0) quit(save = "no", status = status) # the engine has said why
  invisible()
}

# The study with only the methods at these places.
with_methods <- function(study, places) {
  study$methods <- study$methods[places]
  for (part in intersect(c("figures", "steady"), names(study$first))) {
    study$first[[part]] <- study$first[[part]][c(1, 1 + places)]
  }
  study
}

# A worker's whole life. It ends when its input does.
serve <- function(arguments = commandArgs(TRUE)) {
  input <- file("stdin", "rb")
  answers <- fifo(arguments[1], "wb", blocking = TRUE)
  marks <- fifo(arguments[2], "wb", blocking = TRUE)
  integers <- function(count) readBin(input, "integer", count, size = 4, endian = "little")
  bytes <- function() readBin(input, "raw", integers(1))
  study <- NULL

  start <- function() {
    session <- unserialize(bytes())
    study <<- adopt(session)
    list()
  }
  compute <- function() {
    condition <- integers(1)
    is_marked <- integers(1) == 1
    is_timed <- integers(1) == 1
    asked <- with_methods(study, integers(integers(1)))
    streams <- matrix(integers(6 * integers(1)), 6)
    computed <- replications(asked, condition, streams, if (is_marked) marks, is_timed)
    if (identical(streams[, 1], study$first$stream)) require_the_scripts_results(asked, computed)
    is_drawing <- c(TRUE, logical(length(asked$methods)))
    truths <- if (!is.null(study$truth_call)) computed$values[is_drawing]
    failed <- which(nzchar(computed$failures))
    with_list <- lapply(list(failed, computed$failures[failed], computed$warned, computed$warnings), as.list)
    c(list(truths, computed$values[!is_drawing], computed$seconds), with_list)
  }
  measure <- function() {
    f <- study$measures[[integers(1)]]
    home <- globalenv()
    home$.Random.seed <- c(lecuyer, integers(6))
    names <- strsplit(rawToChar(bytes()), "\n", fixed = TRUE)[[1]]
    Encoding(names) <- "UTF-8"
    columns <- matrix(readBin(input, "double", integers(1), endian = "little"), ncol = length(names))
    colnames(columns) <- names
    list(as.double(f(as.data.frame(columns))))
  }

  while (length(verb <- integers(1))) {
    answer <- tryCatch(list(start, compute, measure)[[verb]](), error = conditionMessage)
    writeBin(with_size(encoded(list(answer))), answers)
  }
}
