# Penalised paths and CV curves from cv.glmnet, translated to streamreg's objective:
# - glmnet scales penalty factors to a mean of 1, so its lambda is alpha times their mean;
# - its "gaussian" code scales y, which changes the ridge part; the family object gaussian() does not.
source("common.R")
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, mxit = 1000, mxitnr = 200)

MEASURES <- c(deviance = "deviance", mse = "mse", mae = "mae", error = "class", auc = "auc")

# The rows' means under one column of the path, and the derivative and curvature of their loss in the link.
local_fit <- function(family, x, y, offset, beta) {
  eta <- x %*% matrix(beta, ncol(x)) + offset
  if (identical(family, "multinomial")) {
    p <- proportions(exp(eta), 1)
    return(list(slope = p - diag(ncol(p))[y, ], curvature = function(k, l) p[, k] * ((k == l) - p[, l])))
  }
  mu <- family$linkinv(eta)
  ratio <- family$mu.eta(eta) / family$variance(mu)
  list(slope = (mu - y) * ratio, curvature = function(k, l) c(family$mu.eta(eta) * ratio))
}

# The unit in which paths are compared: standard errors, from the information at the weakest penalty.
standard_errors <- function(local, x, w) {
  classes <- seq_len(ncol(local$slope))
  information <- do.call(rbind, lapply(classes, function(k) {
    do.call(cbind, lapply(classes, function(l) crossprod(x, x * w / mean(w) * local$curvature(k, l))))
  }))
  unit <- 1 / sqrt(diag(information))
  unit * sqrt(diag(MASS::ginv(information * outer(unit, unit), tol = 1e-11)))
}

case <- function(name, data, formula, l1_ratio = 1, ..., factors = NULL, standardize = TRUE,
                 metric = "deviance", folds = 5, count = 8, depth = 0.01, thresh = 1e-24) {
  options <- list(...)
  rows <- load_data(data)
  fold <- if (is.null(rows$fold)) (seq_len(nrow(rows)) - 1) %% folds + 1 else rows$fold
  frame <- model.frame(r_formula(formula), rows[names(rows) != "fold"])
  used <- as.integer(rownames(frame))
  design <- model.matrix(terms(frame), frame)
  x <- design[, -1]
  y <- model.response(frame)
  w <- if (is.null(options[["weights"]])) rep(1, nrow(x)) else column(rows, options[["weights"]])[used]
  offset <- column(rows, options$offset)[used]

  multinomial <- identical(options$family, "multinomial")
  if (multinomial) y <- factor(y) else if (is.factor(y)) y <- as.integer(y) - 1
  family <- if (multinomial) "multinomial" else r_family(options)
  built_in <- multinomial || family$family %in% c("binomial", "poisson") || is.null(options$family) && l1_ratio == 1
  engine <- if (built_in && !multinomial && is.null(options$link)) family$family else family
  glmnet.control(epsnr = if (is.character(engine)) 1e-6 else 1e-15)

  terms <- term_names(colnames(design))
  f <- rep(1, ncol(x))
  for (key in names(factors)) f[terms[-1] == key | startsWith(terms[-1], paste0(key, "["))] <- factors[[key]]
  arguments <- list(
    x = x, y = y, family = engine, weights = w, offset = offset, alpha = l1_ratio, penalty.factor = f,
    standardize = standardize, thresh = thresh, maxit = 1e8
  )
  first <- do.call(glmnet, c(arguments, nlambda = 3, lambda.min.ratio = 0.9))$lambda[1] / mean(f)
  top <- if (l1_ratio == 0) first / 100 else first
  alphas <- signif(0.9 * top * depth^seq(0, 1, length.out = count), 4)
  cv <- do.call(cv.glmnet, c(arguments, list(
    lambda = alphas * mean(f), foldid = fold[used],
    type.measure = if (is.null(options$family) && metric == "deviance") "mse" else MEASURES[[metric]]
  )))
  path <- coef(cv$glmnet.fit)
  path <- as.matrix(if (multinomial) do.call(rbind, path) else path)
  stopifnot(ncol(path) == count, length(cv$cvm) == count)

  # The translation is right if glmnet's answer meets the optimality conditions of our objective.
  spread <- sqrt(diag(cov.wt(x, w, method = "ML")$cov))
  s <- if (standardize) spread else 1
  for (k in seq_len(count)) {
    local <- local_fit(family, design, y, if (is.null(offset)) 0 else offset, path[, k])
    b <- matrix(path[, k], ncol(design))[-1, , drop = FALSE]
    pull <- crossprod(x, w * local$slope) / sum(w) + alphas[k] * f * (1 - l1_ratio) * s^2 * b
    limit <- alphas[k] * f * l1_ratio * s
    gap <- max(ifelse(b == 0, abs(pull) - limit, abs(pull + limit * sign(b))) / spread) / sd(local$slope)
    if (gap > if (is.null(options$family)) 1e-8 else 1e-5) stop(name, " is not optimal: ", gap)
  }

  class <- if (l1_ratio == 1) "Lasso" else if (l1_ratio == 0) "Ridge" else "ElasticNet"
  options$penalty <- do.call(sr, Filter(length, list(class,
    alpha = alphas, l1_ratio = if (class == "ElasticNet") l1_ratio, factors = factors, standardize = standardize
  )))
  options$cv <- sr("CV", column = "fold", metric = metric)
  record(name, data, formula, options,
    folds = if (is.null(rows$fold)) folds, terms = terms,
    classes = if (multinomial) type.convert(label(levels(y)), as.is = TRUE),
    scale = if (is.null(options$family)) coefficient_scale(design, y) else standard_errors(local, design, w),
    first_alpha = if (l1_ratio > 0) first, path = unname(t(path)), mean = unname(cv$cvm), std_error = unname(cv$cvsd),
    alpha_min = alphas[cv$index[1]], alpha_1se = alphas[cv$index[2]]
  )
}
