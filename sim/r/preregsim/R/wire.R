# R's values as bytes for the engine. sim/r/wire.py reads them, and describes the format.

integer_bytes <- function(x) writeBin(as.integer(x), raw(), size = 4, endian = "little")

# Text as valid UTF-8. A script in UTF-8 gives the same text in any locale.
utf8 <- function(x) {
  x <- as.character(x)
  foreign <- Encoding(x) == "latin1" | !validUTF8(x)
  x[foreign] <- enc2utf8(x[foreign])
  iconv(x, "UTF-8", "UTF-8", sub = "byte")
}

text_bytes <- function(x) {
  x <- utf8(x)
  x[is.na(x)] <- "NA"
  writeBin(x, raw(), useBytes = TRUE)
}

with_size <- function(bytes) c(integer_bytes(length(bytes)), bytes)

# A list of values, a whole depth at a time, since a loop in R would cost more than a simple replication.
# `in_record` says which are items of a named list: there `coef(fit)[2]` is a number, whatever its name.
encoded <- function(values, in_record = FALSE) {
  kinds <- c(double = 1L, integer = 1L, logical = 1L, character = 2L, list = 3L, "NULL" = 4L)
  kinds <- unname(kinds[vapply(values, typeof, "", USE.NAMES = FALSE)])
  for (place in which(vapply(values, is.object, NA, USE.NAMES = FALSE))) {
    value <- values[[place]]
    if (is.factor(value)) {
      values[[place]] <- as.character(value)
      kinds[place] <- 2L
    } else if (is.list(value)) {
      if (is.data.frame(value)) values[[place]] <- as.list(value) else kinds[place] <- NA
    } else {
      if (!is.na(kinds[place])) values[[place]] <- unclass(value)
    }
  }
  others <- is.na(kinds)
  values[others] <- lapply(values[others], function(value) class(value)[1])
  kinds[others] <- 5L

  sizes <- lengths(values, use.names = FALSE)
  is_list <- kinds == 3L
  keys <- lapply(values, names)
  is_named <- lengths(keys, use.names = FALSE) > 0 & (is_list | !in_record)
  numbers <- as.double(unlist(values[kinds == 1L], use.names = FALSE))
  numbers[is.na(numbers)] <- NaN
  items <- unlist(values[is_list], recursive = FALSE, use.names = FALSE)
  c(
    with_size(integer_bytes(rbind(kinds, sizes, is_named))),
    with_size(writeBin(numbers, raw(), endian = "little")),
    with_size(text_bytes(unlist(values[kinds == 2L | others], use.names = FALSE))),
    with_size(text_bytes(unlist(keys[is_named], use.names = FALSE))),
    if (length(items)) encoded(items, rep(is_named[is_list], sizes[is_list]))
  )
}
