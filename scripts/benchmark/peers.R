# Rscript peers.R FOLDER METHOD FAMILY: fit the arrays of doubles in FOLDER, and print the time, the peak
# memory and the coefficients (a row for each class, intercept first) as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
method <- arguments[2]
family <- arguments[3]
suppressMessages(library(if (family == "conditional") "survival" else "glmnet", character.only = TRUE))

read_array <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}

y <- read_array("y")
x <- if (file.exists(file.path(folder, "p"))) {
  Matrix::sparseMatrix(i = read_array("i"), p = read_array("p"), x = read_array("x"), index1 = FALSE)
} else {
  matrix(read_array("x"), nrow = length(y))
}
if (family == "conditional") stratum <- read_array("stratum")

fits <- list(
  clogit = function() list(c(0, coef(clogit(y ~ x + strata(stratum), method = "exact")))),
  # With one case in each set Breslow's likelihood is the exact one.
  breslow = function() list(c(0, coef(clogit(y ~ x + strata(stratum), method = "breslow")))),
  cv.glmnet = function() {
    fit <- cv.glmnet(x, y, family = family, nfolds = 10, nlambda = 100, lambda.min.ratio = 1e-4)
    chosen <- coef(fit, s = "lambda.min")
    if (is.list(chosen)) chosen else list(chosen)
  }
)

set.seed(0)
seconds <- system.time(chosen <- fits[[method]]())[["elapsed"]]
peak_kb <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
result <- list(seconds = seconds, peak_mb = peak_kb / 1024, coef = unname(lapply(chosen, as.numeric)))
cat(jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA))
