# Prints which variables an .Renviron sets, and which libraries an .Rprofile adds, as lines NAME=VALUE.
# Arguments: the two files, the study's folder, and the names of the variables wanted.
local({
  arguments <- commandArgs(TRUE)
  wanted <- arguments[-(1:3)]
  setwd(arguments[3])
  before <- Sys.getenv(wanted)
  readRenviron(arguments[1])
  paths <- .libPaths()
  try(source(arguments[2]))
  after <- Sys.getenv(wanted)
  found <- c(after[after != before], added = paste(setdiff(.libPaths(), paths), collapse = ":"))
  cat(paste0("\nprereg:", names(found), "=", found, "\n"), sep = "")
})
