# What a script has set, carried to workers, which are new R processes on any machine.

# The script's variables, packages, options, locale and folder. The variables are serialised apart, to be
# read once the packages are there.
session_of <- function(study, step) {
  places <- setdiff(search(), c(".GlobalEnv", "Autoloads", "package:base"))
  is_package <- places %in% paste0("package:", loadedNamespaces())
  contents <- function(place) as.list(as.environment(place), all.names = TRUE)
  namespaces <- setdiff(loadedNamespaces(), "preregsim")
  variables <- tryCatch(suppressWarnings(unclass(Sys.getenv())), error = function(not_text) character())
  is_new <- is.na(step$variables[names(variables)]) | variables != step$variables[names(variables)]
  libraries <- unlist(lapply(getLoadedDLLs(), `[[`, "path"), use.names = FALSE)
  list(
    folder = step$folder,
    working = getwd(),
    libraries = .libPaths(),
    versions = vapply(namespaces, function(name) unname(getNamespaceVersion(name)), ""),
    homes = vapply(namespaces, function(name) dirname(find.package(name)), ""),
    places = rev(places),
    packages = places[is_package],
    compiled = grep("/(libs|modules)/", libraries[startsWith(libraries, "/")], value = TRUE, invert = TRUE),
    variables = variables[is_new & !grepl("^(R_|PREREG)|_THREADS$|^LANGUAGE$", names(variables))],
    locale = sapply(c("LC_COLLATE", "LC_CTYPE", "LC_TIME"), Sys.getlocale),
    objects = serialize(connection = NULL, list(
      study = study,
      globals = contents(globalenv()),
      attached = sapply(places[!is_package], contents, simplify = FALSE),
      options = carried_options()
    ))
  )
}

carried_options <- function() {
  settings <- options()
  settings[!grepl("^(prereg[.]|preregsim[.]|(echo|error)$)", names(settings))]
}

# Takes on a session, and returns its study. This process starts in its own copy of the study's folder.
adopt <- function(session) {
  folder <- getwd()
  here <- function(paths) {
    inside <- startsWith(paste0(paths, "/"), paste0(session$folder, "/"))
    paths[inside] <- paste0(folder, substring(paths[inside], nchar(session$folder) + 1))
    paths
  }
  .libPaths(here(session$libraries))
  if (length(session$variables)) do.call(Sys.setenv, as.list(session$variables))
  for (part in names(session$locale)) {
    if (!nzchar(Sys.setlocale(part, session$locale[[part]]))) {
      refuse("A worker lacks the locale ", session$locale[[part]], ". Install it there.")
    }
  }
  for (name in names(session$versions)) {
    version <- getNamespaceVersion(loadNamespace(name, c(here(session$homes[[name]]), .libPaths())))
    if (version != session$versions[[name]]) {
      refuse(
        "A worker has version ", version, " of the R package ", name, ", and the script has ",
        session$versions[[name]], ". Install the same."
      )
    }
  }
  objects <- unserialize(session$objects)
  for (place in session$places) {
    if (!place %in% session$packages) {
      do.call("attach", list(objects$attached[[place]], name = place, warn.conflicts = FALSE))
    } else if (!place %in% search()) {
      suppressPackageStartupMessages(attachNamespace(sub("^package:", "", place)))
    }
  }
  list2env(objects$globals, globalenv())
  if (any(startsWith(as.character(names(objects$globals)), ".__"))) methods::cacheMetaData(globalenv())
  options(objects$options)
  for (path in Filter(file.exists, here(session$compiled))) dyn.load(path)
  if (startsWith(here(session$working), folder)) {
    dir.create(here(session$working), showWarnings = FALSE, recursive = TRUE)
  }
  if (dir.exists(here(session$working))) setwd(here(session$working))
  if (!is.null(objects$study$setup)) objects$study$setup()
  objects$study
}

# No list of settings is complete. So two copies of the script's own process compute the first replication,
# for a worker to be compared with. What differs between the two, such as a timing, is left out.
# A hang or a crash is left for the engine to meet and name.
first_replication <- function(study, seed, timeout) {
  stream <- stream_at(seed, study$stream, names(study$design)[1], 0)
  compute <- function() figures(replications(study, 1, matrix(stream)))
  jobs <- lapply(1:2, function(copy) parallel::mcparallel(compute(), mc.set.seed = FALSE, silent = TRUE))
  deadline <- Sys.time() + min(timeout, 60) # a copy of a process that has used threads may never answer
  copies <- lapply(jobs, function(job) {
    left <- max(0.01, as.double(deadline - Sys.time(), units = "secs"))
    answer <- suppressWarnings(parallel::mccollect(job, wait = FALSE, timeout = left))
    if (is.null(answer)) system2("kill", c("-9", job$pid), stderr = FALSE)
    answer[[1]]
  })
  if (!all(vapply(copies, is.list, NA))) return(NULL)
  steady <- Map(function(one, two) {
    if (length(one) == length(two)) mapply(identical, one, two)
  }, copies[[1]], copies[[2]])
  list(stream = stream, figures = copies[[1]], steady = steady)
}

# For each stage: whether it failed, and then its numbers.
figures <- function(computed) {
  numbers <- function(x) {
    if (is.data.frame(x) || (is.list(x) && !is.object(x))) return(unlist(lapply(x, numbers)))
    if (is.numeric(x) || is.logical(x)) as.double(x)
  }
  Map(function(value, failure) unname(c(nzchar(failure), numbers(value))), computed$values, computed$failures)
}

require_the_scripts_results <- function(study, computed) {
  expected <- study$first
  found <- figures(lapply(computed[c("values", "failures")], `[`, seq_along(expected$figures)))
  for (stage in seq_along(found)) {
    steady <- expected$steady[[stage]]
    if (is.null(steady)) next
    ours <- found[[stage]][steady]
    theirs <- expected$figures[[stage]][steady]
    if (!isTRUE(all.equal(ours, theirs, tolerance = 1e-6, countEQ = FALSE))) {
      refuse(
        "Replication 0 of ", names(study$design)[1], " depends on where it is computed: ",
        stage_names(study)[stage], " comes out otherwise in a worker than in the script's own process. ",
        if (nzchar(computed$failures[stage])) paste0("In the worker: ", computed$failures[stage], ". "),
        "If the script makes something that R cannot save, or sets something inside a package, ",
        "do that in a function, and give it as `setup`. Draw random numbers from R's own generator. ",
        "If only last digits differ, run with OMP_NUM_THREADS=1, as workers do."
      )
    }
  }
}
