# Every R process of a step runs this first. R's own system profile reads it through R_TESTS, which no
# option turns off, not even --vanilla. Only the base package is loaded by then.
#
# Seeding. Wherever R would of itself take a seed from the clock, it takes one from the process's "source": a
# private generator that the script never draws from. A worker's source is drawn from its parent's.
# The kind of generator is never changed, so set.seed(1) gives what it gives anywhere.
#
# Visits. setwd(), and files opened outside the copy, are listed in the file PREREG_VISITS.
#
# The package preregsim. R finds the copy that came with the tool, ahead of any other, with no install.
local(envir = new.env(parent = baseenv()), {
  claims <- Sys.getenv("PREREG_R_CLAIMS")  # a folder, with an entry for each seed that is taken
  step_seed <- as.integer(Sys.getenv("PREREG_R_SEED"))
  visits <- Sys.getenv("PREREG_VISITS")
  scratch <- dirname(visits)
  plain_set_seed <- set.seed
  private <- NULL  # the source's state
  given <- NULL  # the last state that the script was given, to tell whether it has drawn since

  current <- function() globalenv()$.Random.seed
  restore <- function(state) {
    assign(".Random.seed", state, envir = globalenv())
    RNGkind()  # makes R read the kind of generator from it
  }

  draw <- function(count, largest) {
    script <- current()
    restore(private)
    values <- sample.int(largest, count, replace = TRUE)
    private <<- current()
    restore(script)
    values
  }

  # A whole state of the Mersenne Twister. Among 50,000 workers, two plain seeds would often be equal.
  twister <- function(kind = 10403L) c(kind, 624L, as.integer(draw(624, 2^32 - 1) - 2^31))

  reseed <- function() {
    plain_set_seed(0L)
    kind <- current()[1]
    switch(RNGkind()[1],
      "Mersenne-Twister" = restore(twister(kind)),
      "L'Ecuyer-CMRG" = restore(c(kind, draw(6, .Machine$integer.max))),
      plain_set_seed(draw(1, .Machine$integer.max))
    )
    given <<- current()
    invisible()
  }

  # A seed that no other process of the step has. It comes from the command line, so that processes which
  # start together get the same seeds in any order. Equal command lines get successive ones.
  claim_seed <- function() {
    words <- gsub(paste0(Sys.getenv("PREREG_FOLDER"), "/"), "", commandArgs()[-1], fixed = TRUE, useBytes = TRUE)
    words <- words[!grepl("(^|=)/|^PORT=", words, useBytes = TRUE)]  # these differ from run to run
    prime <- 2^31 - 1
    base <- step_seed
    for (byte in as.integer(charToRaw(paste(words, collapse = " ")))) base <- (base * 48271 + byte) %% prime
    seed <- function(turn) as.integer((base + turn * 1000003) %% prime)
    entry <- function(turn) file.path(claims, seed(turn))
    turn <- 0
    for (stride in 2^(20:0)) if (dir.exists(entry(turn + stride))) turn <- turn + stride
    while (!dir.create(entry(turn), showWarnings = FALSE)) {
      if (!dir.exists(entry(turn))) stop("Cannot write to ", claims, ". Make room on its disk.")
      turn <- turn + 1
    }
    seed(turn)
  }

  # Give a function of R's own a new body. `change` is told the old one.
  amend <- function(name, home, change) {
    amended <- get(name, envir = home)
    body(amended) <- change(body(amended))
    locked <- bindingIsLocked(name, home)
    unlockBinding(name, home)
    assign(name, amended, envir = home)
    if (locked) lockBinding(name, home)
  }
  before <- function(name, call, home = baseenv()) amend(name, home, function(old) bquote({ .(call); .(old) }))
  after <- function(name, call, home = baseenv()) {
    amend(name, home, function(old) bquote({ .value <- .(old); .(call); invisible(.value) }))
  }

  seed_workers <- function(...) {
    parallel <- asNamespace("parallel")
    next_source <- NULL
    forking <- function() next_source <<- twister()
    forked <- function(process) {
      if (inherits(process, "masterProcess")) {  # as the child sees it
        private <<- next_source
        if (identical(current(), given)) reseed()
      }
    }
    before("mcfork", bquote(.(forking)()), parallel)
    after("mcfork", bquote(.(forked)(.value)), parallel)

    # Sent to a worker, which may be on another machine, where this file has not run.
    adopt <- function(state) {
      if (is.function(hook <- getOption("prereg.adopt"))) hook(state)
      else assign(".Random.seed", state, envir = globalenv())
      NULL
    }
    environment(adopt) <- baseenv()
    started <- function(cluster) parallel$clusterApply(cluster, lapply(cluster, function(node) twister()), adopt)
    for (name in c("makePSOCKcluster", "makeForkCluster")) {
      amend(name, parallel, function(old) bquote({ .value <- .(old); .(started)(.value); .value }))
    }
  }

  counts <- new.env()
  visit <- function(verb, path) {
    if (!is.character(path) || length(path) != 1 || is.na(path) || !nzchar(path)) return()
    folder <- normalizePath(if (verb == "entered") path else dirname(path), mustWork = FALSE)
    if (!startsWith(folder, "/") || startsWith(paste0(folder, "/"), paste0(scratch, "/"))) return()
    key <- paste(verb, folder)
    counts[[key]] <- sum(counts[[key]], 1)
    if (counts[[key]] <= 20) {
      cat(paste0(key, if (verb == "wrote") paste0("/", basename(path)), "\n"), file = visits, append = TRUE)
    }
  }
  # R reads a package's Meta/package.rds in loading it, and writes that file anew in installing it.
  reading <- function(path) {
    if (!is.character(path) || length(path) != 1 || is.na(path)) return()
    if (nchar(path, "bytes") > 1000 || !isTRUE(tryCatch(file.exists(path), error = function(e) FALSE))) return()
    line <- paste0("read ", normalizePath(path), "\n")
    if (startsWith(line, paste0("read ", scratch, "/")) || !is.null(counts[[line]])) return()
    counts[[line]] <- 1
    cat(line, file = visits, append = TRUE)
  }
  appending <- function(path) {
    if (!is.character(path) || length(path) != 1 || is.na(path) || !is.null(counts$appended)) return()
    folder <- paste0(normalizePath(dirname(path), mustWork = FALSE), "/")
    if (!startsWith(folder, paste0(Sys.getenv("PREREG_FOLDER"), "/"))) return()
    counts$appended <- 1
    cat("appended\n", file = visits, append = TRUE)
  }
  # SimDesign lists the working folder only to find its own files. See sitecustomize.py for the two words.
  listing <- function(paths, caller) {
    if (!is.character(paths)) return()
    verb <- if (identical(environmentName(topenv(caller)), "SimDesign")) "searched" else "listed"
    for (place in normalizePath(paths[!is.na(paths)], mustWork = FALSE)) {
      line <- paste0(verb, " ", place, "\n")
      if (startsWith(place, paste0(scratch, "/")) && is.null(counts[[line]])) {
        counts[[line]] <- 1
        cat(line, file = visits, append = TRUE)
      }
    }
  }
  opening <- function(path, mode) {
    if (isTRUE(grepl("a", mode))) appending(path)
    if (isTRUE(grepl("[wa+]", mode))) visit("wrote", path) else reading(path)
  }

  # A library of this process alone, which holds the package as R would install it, but not compiled.
  own_library <- function(source) {
    home <- file.path(tempdir(check = TRUE), "prereg-library", "preregsim")
    if (!dir.exists(home)) {
      for (part in c("R", "Meta")) dir.create(file.path(home, part), recursive = TRUE)
      file.copy(file.path(source, c("DESCRIPTION", "NAMESPACE")), home, copy.mode = FALSE)
      file.append(file.path(home, "R", "preregsim"), list.files(file.path(source, "R"), full.names = TRUE))
      built <- list(R = getRversion(), Platform = "", Date = "", OStype = "unix")
      about <- list(DESCRIPTION = read.dcf(file.path(home, "DESCRIPTION"))[1, ], Built = built)
      saveRDS(structure(about, class = "packageDescription2"), file.path(home, "Meta", "package.rds"))
    }
    dirname(home)
  }
  if (nzchar(package <- Sys.getenv("PREREG_R_PACKAGE"))) {
    before("find.package", bquote(if (identical(package, "preregsim")) lib.loc <- .(own_library)(.(package))))
    options(preregsim.step = list(
      python = Sys.getenv("PREREG_R_PYTHON"), seed = Sys.getenv("PREREG_SEED"),
      folder = Sys.getenv("PREREG_FOLDER"),
      variables = tryCatch(suppressWarnings(unclass(Sys.getenv())), error = function(not_text) character())
    ))
  }

  # On another machine the folder is absent, and R is left as it is.
  if (dir.exists(claims)) {
    plain_set_seed(claim_seed(), "Mersenne-Twister", "Inversion", "Rejection")
    private <- current()
    reseed()

    # The R that a step names as its command starts from the step's own seed. It is set again after the
    # site's profile, which may draw numbers, and before the study's.
    if (nzchar(profile <- Sys.getenv("PREREG_R_PROFILE"))) {
      Sys.unsetenv("PREREG_R_PROFILE")
      start <- function() {
        plain_set_seed(step_seed)
        given <<- current()
      }
      start()
      if (nzchar(own <- Sys.getenv("R_PROFILE_USER"))) {
        Sys.setenv(R_PROFILE_USER = profile)
        options(prereg.profile = function() {
          Sys.setenv(R_PROFILE_USER = own)
          start()
          if (own != "/dev/null") source(own)
          invisible()
        })
      }
    }

    for (name in c("rm", "remove")) after(name, bquote(if (is.null(.(current)())) .(reseed)()))
    setHook(packageEvent("parallel", "onLoad"), seed_workers)
    options(prereg.adopt = function(state) {
      private <<- state
      reseed()
    })

    for (name in c("list.files", "dir", "list.dirs")) before(name, bquote(.(listing)(path, parent.frame())))
    before("setwd", bquote(.(visit)("entered", dir)))
    for (name in c("file", "gzfile", "bzfile", "xzfile")) before(name, bquote(.(opening)(description, open)))
  }
  invisible()
})
