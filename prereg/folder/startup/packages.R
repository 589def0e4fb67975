# Prints R's packages, those that each needs, and its BLAS.
# The study's own profile is not run, so renv's library is looked into from outside.
renv <- Sys.getenv("RENV_PATHS_LIBRARY")
places <- c(if (nzchar(renv)) Sys.glob(file.path(renv, c("*/*/*", "*/*", "*"))), .libPaths())
found <- Sys.glob(file.path(places, "*", "Meta", "package.rds"))
for (file in rev(found)) try({
  about <- readRDS(file)
  cat("package", about$DESCRIPTION[c("Package", "Version")], "\n")
  cat("needs", about$DESCRIPTION[["Package"]], names(about$Depends), names(about$Imports), "\n")
})
blas <- extSoftVersion()[["BLAS"]]
cat("blas", paste(basename(dirname(blas)), basename(blas), sep = "/"), La_version(), "\n")
