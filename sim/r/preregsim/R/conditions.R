# An author's factors, as named conditions.

refuse <- function(...) stop(..., call. = FALSE)

has_own_names <- function(x) {
  !is.null(names(x)) && !anyNA(names(x)) && all(nzchar(names(x))) && !anyDuplicated(names(x))
}

# The conditions by name. Each has its factors' `labels` and `values`, and the `whole` that a function gets
# as `condition`. The name is part of each stream's address, so adding a condition changes no other.
named_conditions <- function(conditions) {
  if (!is.list(conditions) || (length(conditions) && !has_own_names(conditions))) {
    refuse("Give the conditions as a data frame, or as each factor's levels: list(n = c(10, 30)).")
  }
  taken <- intersect(names(conditions), c("data", "dat", "condition", "fixed_objects"))
  if (length(taken)) {
    refuse("A factor cannot be called ", taken[1], ", which functions ask for by name. Rename it.")
  }
  levels <- lapply(conditions, function(x) as.list(if (is.factor(x)) as.character(x) else x))
  if (any(lengths(levels) == 0)) refuse("There must be a condition. Give every factor a level.")
  labels <- Map(labels_of, names(levels), levels)
  is_table <- is.data.frame(conditions)
  if (is_table && any(lengths(levels) != nrow(conditions))) {
    refuse("A column of the conditions is a matrix or a table. Make it a list, with an item for each row.")
  }
  places <- lapply(levels, seq_along)
  if (!is_table) places <- rev(expand.grid(rev(places))) # the last factor varies fastest
  design <- lapply(seq_len(max(1, lengths(places))), function(row) {
    pick <- function(items, place) items[[place[row]]]
    values <- Map(pick, levels, places)
    whole <- if (is_table) conditions[row, , drop = FALSE] else values
    list(labels = Map(pick, labels, places), values = values, whole = whole)
  })
  names(design) <- vapply(design, function(one) condition_name(one$labels), "")
  if (twice <- anyDuplicated(names(design))) {
    refuse("The condition ", names(design)[twice], " is there more than once. Remove the repeat.")
  }
  design
}

condition_name <- function(labels) {
  if (length(labels)) paste0(names(labels), "=", labels, collapse = ", ") else "all"
}

labels_of <- function(factor, levels) {
  if (!is.null(names(levels)) && all(nzchar(names(levels)))) return(trimws(names(levels)))
  vapply(levels, function(level) {
    if (!is.atomic(level) || !length(level)) {
      refuse(
        "A level of ", factor, " is a ", class(level)[1], ", which has no label. ",
        "Give the levels as a named list: ", factor, " = list(label = level, ...)."
      )
    }
    parts <- if (is.numeric(level)) sprintf("%.10g", as.double(level)) else trimws(paste(level))
    if (length(parts) == 1) parts else paste0("(", paste(parts, collapse = " "), ")")
  }, "", USE.NAMES = FALSE)
}

# Refuses conditions that no function can tell apart. `asked` is all that the functions ask for.
require_used <- function(design, asked) {
  if ("condition" %in% asked) return(invisible())
  seen <- vapply(design, function(one) condition_name(one$labels[names(one$labels) %in% asked]), "")
  if (second <- anyDuplicated(seen)) {
    labels <- unlist(design[[second]]$labels)
    unused <- names(labels)[labels != unlist(design[[match(seen[second], seen)]]$labels)]
    refuse("The factor ", unused[1], " varies, but no function has an argument of that name. Add one.")
  }
}
