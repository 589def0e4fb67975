# Prints R's packages and its BLAS.
# The study's own profile is not run, so renv's library is looked into from outside.
renv <- Sys.getenv("RENV_PATHS_LIBRARY")
places <- c(if (nzchar(renv)) Sys.glob(file.path(renv, c("*/*/*", "*/*", "*"))), .libPaths())
found <- Sys.glob(file.path(places, "*", "Meta", "package.rds"))
for (file in rev(found)) try(cat("package", readRDS(file)$DESCRIPTION[c("Package", "Version")], "\n"))
blas <- extSoftVersion()[["BLAS"]]
cat("blas", paste(basename(dirname(blas)), basename(blas), sep = "/"), La_version(), "\n")
