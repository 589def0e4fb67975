# Calling an author's functions: each gets what it names.

# A function, with the names that it asks for among the `factors`, and the argument that takes the data.
# `data` says whether it gets them "never", "by name" or "always".
matched <- function(role, f, factors, data) {
  if (!is.function(f)) refuse(role, " is not a function. Give the function itself, without calling it.")
  arguments <- as.list(formals(args(f)))
  offered <- c(factors, "condition", "fixed_objects")
  takes_data <- if (data != "never") c(intersect(names(arguments), c("data", "dat")), NA)[1] else NA
  if (data == "always" && is.na(takes_data)) {
    takes_data <- setdiff(names(arguments), c("condition", "fixed_objects"))[1]
    if (!length(takes_data) || is.na(takes_data)) {
      refuse(role, " has no argument for the data. Give it a first argument, `data`.")
    }
  }
  arguments <- arguments[setdiff(names(arguments), c(takes_data, "..."))]
  is_required <- vapply(arguments, function(default) identical(deparse(default), ""), NA)
  for (name in setdiff(names(arguments)[is_required], offered)) {
    refuse(
      role, " asks for `", name, "`, which is no factor of the conditions. It may ask for ",
      paste(offered, collapse = ", "), "."
    )
  }
  if (data == "always") {
    for (name in intersect(names(arguments)[!is_required], factors)) {
      refuse(
        role, " has a default for `", name, "`, which is also a factor. ",
        "Remove the default to get the factor, or rename the argument to keep it."
      )
    }
  }
  asks <- intersect(names(arguments), offered)
  list(f = f, asks = asks, requires = names(arguments)[is_required], takes_data = takes_data)
}

# A function of the data alone, which calls the author's in one condition. `name` shows in a traceback.
bound <- function(call, name, condition, fixed_objects) {
  known <- c(condition$values, list(condition = condition$whole, fixed_objects = fixed_objects))
  arguments <- sapply(call$asks, as.name, simplify = FALSE)
  if (is.null(fixed_objects) && !"fixed_objects" %in% call$requires) arguments$fixed_objects <- NULL
  if (!is.na(call$takes_data)) {
    data <- list(quote(data))
    if (call$takes_data != "...") names(data) <- call$takes_data
    arguments <- c(data, arguments)
  }
  name <- make.unique(c("data", names(known), name))[length(known) + 2]
  known[[name]] <- call$f
  caller <- function(data) NULL
  body(caller) <- as.call(c(as.name(name), arguments))
  environment(caller) <- list2env(known, parent = globalenv())
  caller
}

# A copy of whatever in the data a method could change in place. R itself copies all else when it is changed.
own_copy <- function(data) {
  if (is.environment(data)) return(unserialize(serialize(data, NULL)))
  if (typeof(data) != "list") return(data)
  if (inherits(data, "data.table") && isNamespaceLoaded("data.table")) {
    return(getExportedValue("data.table", "copy")(data))
  }
  parts <- unclass(data)
  nested <- vapply(parts, is.recursive, NA)
  if (!any(nested)) return(data)
  parts[nested] <- lapply(parts[nested], own_copy)
  oldClass(parts) <- oldClass(data)
  parts
}
