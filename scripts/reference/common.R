# Shared by the scripts that make answers. Each takes a folder of CSV files and the JSON file to write.
# A case records the arguments of sr.fit beside R's answer to the same question.

options(warn = 1)
invisible(Sys.setlocale("LC_COLLATE", "C"))

# streamreg's formula language, and its term names: level "a" is stored as "[a]", its contrast is "[T.a]".
C <- function(x, ref = NULL) {
  x <- factor(if (is.factor(x)) label(x) else x)
  if (!is.null(ref)) x <- relevel(x, as.character(ref))
  factor(x, levels(x), sprintf("[%s]", levels(x)))
}
I <- function(x) as.numeric(x)
bin <- function(x, edges) cut(x, c(-Inf, edges, Inf))
contr.named <- function(n, ...) {
  coding <- contr.treatment(n, ...)
  colnames(coding) <- sub("^\\[", "[T.", colnames(coding))
  coding
}
options(contrasts = c("contr.named", "contr.named"))

term_names <- function(names) {
  names <- gsub("C\\((\\w+)[^)]*\\)", "\\1", names)
  sub("(Intercept)", "Intercept", names, fixed = TRUE)
}
label <- function(levels) gsub("^\\[|\\]$", "", levels)

r_formula <- function(text) {
  text <- gsub("\\[([^]]*)\\]", "c(\\1)", gsub("`", "", text))
  as.formula(text, env = globalenv())
}

load_data <- function(name) {
  data <- read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")), na.strings = "")
  data[] <- lapply(data, function(x) if (is.character(x)) C(x) else x)
  data
}

# An option's column or expression, row by row.
column <- function(data, expression) if (!is.null(expression)) eval(str2lang(expression), data)

# A streamreg object as data: sr("Lasso", alpha = 1) stands for sr.Lasso(alpha=1).
sr <- function(class, ...) list(class = class, arguments = list(...))

r_family <- function(options) {
  family <- options$family
  if (is.null(family)) return(gaussian())
  if (is.list(family)) return(statmod::tweedie(var.power = family$arguments$power, link.power = 0))
  switch(family,
    binomial = binomial(if (is.null(options$link)) "logit" else options$link),
    poisson = poisson(),
    gamma = Gamma("log")
  )
}

# lm or glm, by the options of sr.fit. Frequency weights become repeated rows.
r_fit <- function(data, formula, options) {
  if (identical(options$weight_type, "frequency")) {
    data <- data[rep(seq_len(nrow(data)), column(data, options$weights)), ]
    options[["weights"]] <- NULL
  }
  formula <- r_formula(formula)
  if (!is.null(options$event)) {
    target <- as.character(formula[[2]])
    data[[target]] <- as.numeric(label(data[[target]]) == options$event)
  }
  arguments <- list(
    formula = formula, data = data,
    weights = column(data, options[["weights"]]), offset = column(data, options$offset)
  )
  if (is.null(options$family)) return(do.call(lm, arguments))
  # glm's covariance lags one iteration behind, and it stops on the deviance: restart until both settle.
  arguments <- c(arguments, list(family = r_family(options), control = list(epsilon = 1e-12, maxit = 200)))
  for (round in 1:8) {
    fit <- do.call(glm, arguments)
    arguments$start <- ifelse(is.na(coef(fit)), 0, coef(fit))
  }
  stopifnot(fit$converged)
  fit
}

# The coefficient table; df = Inf gives z statistics. Aliased terms are NA.
wald_table <- function(estimate, covariance, df = Inf) {
  error <- sqrt(diag(covariance))
  list(
    estimate = estimate, std_error = error, statistic = estimate / error,
    p_value = 2 * pt(-abs(estimate / error), df),
    conf_low = estimate - qt(0.975, df) * error, conf_high = estimate + qt(0.975, df) * error
  )
}

# Wald tests. Each hypothesis maps to car's form of it, or to a pattern for the terms of a whole column.
wald_tests <- function(fit, hypotheses) {
  names <- names(coef(fit))
  lapply(setNames(nm = hypotheses), function(text) {
    constraint <- if (grepl("=", text)) text else diag(length(names))[startsWith(names, paste0(text, "[")), ]
    result <- car::linearHypothesis(fit, constraint)
    list(statistic = result[2, ncol(result) - 1], df = result[2, "Df"], p_value = result[2, ncol(result)])
  })
}

cases <- list()

record <- function(name, data, formula, options, ...) {
  answer <- Filter(length, list(...))
  cases[[name]] <<- c(list(data = data, formula = formula), Filter(length, list(options = options)), answer)
}

# One line for each case, so that a change shows in few lines.
save_cases <- function(digits = 15) {
  lines <- vapply(cases, function(case) {
    jsonlite::toJSON(case, auto_unbox = TRUE, digits = base::I(digits), na = "null")
  }, "")
  writeLines(c("{", paste0('"', names(cases), '": ', lines, collapse = ",\n"), "}"), commandArgs(TRUE)[2])
}

# A coefficient's scale: the target's spread over the column's, carried to the origin for the intercept.
coefficient_scale <- function(x, y) {
  spread <- apply(x, 2, sd)
  varies <- spread > 0
  ifelse(varies, sd(y) / spread, sd(y) * sqrt(1 + sum((colMeans(x) / spread)[varies]^2)))
}
