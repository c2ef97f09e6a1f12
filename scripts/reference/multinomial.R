# Multinomial logistic regression: nnet::multinom, whose quasi-Newton answer is polished by Newton steps.
source("common.R")

case <- function(name, data, formula, ...) {
  options <- list(family = "multinomial", ...)
  rows <- load_data(data)
  frame <- model.frame(r_formula(formula), rows)
  x <- model.matrix(terms(frame), frame)
  y <- factor(model.response(frame))
  w <- if (is.null(options[["weights"]])) rep(1, nrow(x)) else column(rows, options[["weights"]])
  fit <- nnet::multinom(y ~ x - 1, weights = w, reltol = 1e-15, maxit = 5000, trace = FALSE)

  indicator <- diag(nlevels(y))[y, ]
  others <- seq_len(nlevels(y))[-1]
  beta <- t(coef(fit))
  for (step in 1:10) {
    p <- proportions(exp(cbind(0, x %*% beta)), 1)
    information <- do.call(rbind, lapply(others, function(k) {
      do.call(cbind, lapply(others, function(l) crossprod(x, x * w * p[, k] * ((k == l) - p[, l]))))
    }))
    beta <- beta + solve(information, c(crossprod(x, w * (indicator - p)[, -1])))
  }
  table <- wald_table(c(beta), solve(information))
  stopifnot(
    abs(c(t(coef(fit))) - table$estimate) < 1e-2 * table$std_error,
    abs(c(t(summary(fit)$standard.errors)) / table$std_error - 1) < 1e-2
  )

  loglik <- sum(w * indicator * log(p))
  counts <- colSums(w * indicator)
  at <- unique(round(seq(1, nrow(x), length.out = 8)))
  record(name, data, formula, options,
    classes = type.convert(label(levels(y)), as.is = TRUE), terms = term_names(colnames(x)), table = table,
    stats = list(
      loglik = loglik, deviance = -2 * loglik, aic = 2 * length(beta) - 2 * loglik,
      null_deviance = -2 * sum(counts * log(counts / sum(counts)))
    ),
    rows = as.integer(rownames(x)[at]) - 1, response = unname(p[at, ])
  )
}

case("iris", "iris", "species ~ sepal_length + I(sepal_width > 3)")
case("numbers_as_labels", "birthwt", "race ~ lwt + age + smoke")
case("frequency_weights", "housing", "sat ~ infl + type + cont", weights = "freq", weight_type = "frequency")
case("four_classes_weights", "housing", "type ~ sat * cont", weights = "freq")
case("flights", "flights_sample", "origin ~ hour + log(distance) + dep_delay")

save_cases(12)
