# A digest of everything that each of a study's functions can reach: its code, its helpers, and the
# values that they use. The engine reuses results only where it is unchanged (see sim/engine/reach.py).

# With these, code finds what it does not name.
indirect <- c(
  "get", "get0", "mget", "dynGet", "eval", "evalq", "parse", "str2lang", "str2expression", "match.fun",
  "getFunction", "getAnywhere", "source", "sys.source", "globalenv", ".GlobalEnv", "as.name", "as.symbol",
  "call", "exec", "ls", "system", "system2", "pipe"
)

# The reach that all cells share, each option's, each condition's and each method's; or NULL. They are
# found in a copy of this process, since looking at a function's variables evaluates any promises among them.
reaches <- function(study, session) {
  of <- function(...) reach(list(...), session$folder)
  job <- parallel::mcparallel(mc.set.seed = FALSE, silent = TRUE, {
    asked <- unlist(lapply(c(list(study$generate, study$truth_call), study$methods), `[[`, "asks"))
    codes <- function(one) { # a function that gets the condition whole may use a factor's number
      if ("condition" %in% asked) lapply(Filter(is.factor, as.list(one$whole)), as.integer)
    }
    drawing <- study[c("generate", "truth", "truth_call", "fixed_objects", "setup")]
    list(
      shared = of(drawing, session[c("variables", "locale")], dispatched()),
      options = lapply(carried_options(), of),
      conditions = unname(lapply(study$design, function(one) of(one$values, codes(one)))),
      methods = unname(lapply(study$methods, of))
    )
  })
  found <- suppressWarnings(parallel::mccollect(job))[[1]]
  if (is.list(found)) found
}

# What the script has defined for R to call unnamed: methods of S3, and classes and methods of S4.
dispatched <- function() {
  is_method <- function(name) {
    startsWith(name, ".__") || isTRUE(try(utils::isS3method(name, envir = globalenv()), silent = TRUE))
  }
  places <- lapply(grep("^package:|^Autoloads$", search(), invert = TRUE), as.environment)
  lapply(places, function(place) mget(Filter(is_method, grep("[.]", names_in(place), value = TRUE)), place))
}

names_in <- function(place) sort(ls(place, all.names = TRUE, sorted = FALSE), method = "radix")

is_of_a_package <- function(place) {
  isNamespace(place) || identical(place, baseenv()) || grepl("^(package|imports):", environmentName(place))
}

# The `digest` of a value and all that it reaches, the `texts` among that, and whether it `is_open` to more.
reach <- function(root, folder) {
  found <- new.env()
  found$folder <- folder
  found$texts <- found$taken <- character()
  found$places <- found$queue <- list()
  found$is_open <- FALSE
  parts <- list(outline(root, found))
  while (length(parts) <= length(found$queue)) {
    parts[length(parts) + 1] <- list(list(outline(found$queue[[length(parts)]], found)))
  }
  file <- tempfile()
  on.exit(unlink(file))
  writeBin(serialize(parts, NULL, version = 2), file)
  texts <- grep("[.]|results|PREREG", unique(found$texts), value = TRUE, useBytes = TRUE)
  list(digest = unname(tools::md5sum(file)), texts = as.list(texts), is_open = found$is_open)
}

# A value as plain data. Whatever its code names, as seen from `place`, joins the queue.
outline <- function(x, found, place = globalenv(), bound = character()) {
  if (is.symbol(x)) return(outline_name(as.character(x), found, place, bound))
  if (is.primitive(x)) return(deparse(x))
  traits <- attributes(x)
  if (is.environment(traits[[".Environment"]])) place <- traits[[".Environment"]] # of a formula
  traits[c(".Environment", "srcref", "srcfile", "wholeSrcref")] <- NULL
  content <- switch(typeof(x),
    closure = outline_function(x, found),
    language = outline_call(as.list(unclass(x)), found, place, bound),
    environment = outline_place(x, found),
    character = outline_texts(as.vector(unclass(x)), found, place),
    list = , pairlist = , expression = lapply(unclass(x), outline, found, place, bound),
    S4 = , externalptr = , weakref = , bytecode = NULL,
    as.vector(unclass(x))
  )
  is_plain <- names(traits) %in% c("names", "row.names", "class")
  list(typeof(x), content, traits[is_plain], lapply(traits[!is_plain], outline, found))
}

outline_function <- function(f, found) {
  place <- environment(f)
  if (is_of_a_package(place)) return(c(environmentName(place), deparse(f)))
  # What a package's function has made, as with approxfun(), is that package's code with some values.
  if (is_of_a_package(topenv(place))) return(list(deparse(f), outline_place(place, found)))
  bound <- setdiff(names(formals(f)), "...")
  lapply(list(formals(f), body(f)), outline, found, place, bound)
}

outline_call <- function(parts, found, place, bound) {
  verb <- if (is.symbol(parts[[1]])) as.character(parts[[1]]) else ""
  if (verb %in% c("::", ":::")) { # a generic, for which the script may have a method
    name <- as.character(parts[[3]])
    found$is_open <- found$is_open || name %in% indirect
    methods <- Filter(function(own) startsWith(own, paste0(name, ".")), names_in(globalenv()))
    return(list(as.character(parts), lapply(methods, outline_name, found, globalenv(), character())))
  }
  if (verb %in% c("$", "@")) parts[[3]] <- charToRaw(deparse(parts[[3]])[1])
  if (verb == "function") {
    parts <- parts[1:3]
    bound <- c(bound, setdiff(names(parts[[2]]), "..."))
  }
  if (verb == "do.call" && length(parts) > 1) {
    called <- parts[[2]]
    is_named <- is.character(called) || (is.call(called) && identical(called[[1]], quote(`::`))) ||
      (is.symbol(called) && exists(as.character(called), place, mode = "function"))
    found$is_open <- found$is_open || !is_named
  }
  # R passes over an argument that is no function, in looking for one to call.
  called <- outline(parts[[1]], found, place, setdiff(bound, verb))
  list(called, lapply(parts[-1], outline, found, place, bound))
}

# A name, with each place that may supply it: a package's name, or its value's number in the queue.
outline_name <- function(name, found, place, bound) {
  suppliers <- list(name)
  if (!nzchar(name) || name %in% bound) return(suppliers)
  while (!identical(place, emptyenv())) {
    if (exists(name, place, inherits = FALSE)) {
      if (is_of_a_package(place)) {
        found$is_open <- found$is_open || name %in% indirect
        return(c(suppliers, environmentName(place)))
      }
      suppliers <- c(suppliers, queued(name, place, found))
    }
    place <- parent.env(place)
  }
  suppliers
}

# Text may name a function, or be a formula.
outline_texts <- function(texts, found, place) {
  texts <- gsub(found$folder, "", texts, fixed = TRUE, useBytes = TRUE)
  short <- utils::head(unique(texts[!is.na(texts) & validUTF8(texts) & nchar(texts, "bytes") < 10000]), 1000)
  found$texts <- c(found$texts, short)
  formulas <- grep("[~(]", short, value = TRUE)
  words <- unlist(regmatches(formulas, gregexpr("[[:alpha:].][[:alnum:]._]{0,200}", formulas)))
  is_own <- function(name) {
    f <- get0(name, place, mode = "function")
    !is.null(f) && !is.primitive(f) && !is_of_a_package(environment(f))
  }
  words <- c(Filter(function(word) !word %in% indirect, words), Filter(is_own, short[nzchar(short)]))
  list(texts, lapply(unique(words), outline_name, found, place, character()))
}

outline_place <- function(place, found) {
  if (identical(place, emptyenv()) || is_of_a_package(place)) return(environmentName(place))
  if (identical(place, globalenv())) {
    found$is_open <- TRUE
    return(NULL)
  }
  names <- names_in(place)
  list(names, vapply(names, queued, 0L, place, found, USE.NAMES = FALSE))
}

# A variable's number in the queue, which it joins once.
queued <- function(name, place, found) {
  is_this <- function(known) identical(known, place)
  number <- Position(is_this, found$places, nomatch = length(found$places) + 1)
  found$places[[number]] <- place
  key <- paste(number, name)
  if (!key %in% found$taken) {
    value <- tryCatch(
      if (name == "...") eval(quote(list(...)), place) else get(name, place, inherits = FALSE),
      error = function(is_missing) NULL
    )
    found$taken <- c(found$taken, key)
    found$queue[length(found$taken)] <- list(value)
  }
  match(key, found$taken)
}
