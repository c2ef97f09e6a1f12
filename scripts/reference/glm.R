# Generalised linear models: stats::glm, with statmod's Tweedie family.
source("common.R")

case <- function(name, data, formula, ..., tests = NULL) {
  options <- list(...)
  rows <- load_data(data)
  fit <- r_fit(rows, formula, options)
  df <- if (fit$family$family %in% c("binomial", "poisson")) Inf else fit$df.residual
  covariance <- suppressWarnings(vcov(fit))
  stats <- list(
    n_rows = nobs(fit), n_dropped = length(fit$na.action), df_resid = fit$df.residual,
    deviance = fit$deviance, null_deviance = fit$null.deviance,
    loglik = c(logLik(fit)), aic = AIC(fit),
    bic = AIC(fit, k = log(nobs(fit))) # BIC() would count rows of zero weight, which nobs() and lm do not
  )
  if (!is.null(options$weight_type)) stats$n_rows <- NULL

  at <- which(complete.cases(rows))
  at <- at[unique(round(seq(1, length(at), length.out = 8)))]
  link <- suppressWarnings(predict(fit, se.fit = TRUE))
  position <- match(at, names(link$fit))
  record(name, data, formula, options,
    terms = as.list(term_names(names(coef(fit)))), table = wald_table(coef(fit), covariance, df),
    cov = if (ncol(covariance) <= 8) covariance, stats = Filter(Negate(is.na), stats),
    tests = wald_tests(fit, tests),
    rows = at - 1, link = link$fit[position], link_error = link$se.fit[position],
    response = fitted(fit)[position]
  )
}

for (link in c("logit", "probit", "cloglog")) {
  case(paste0("binomial_", link), "birthwt", "low ~ age + lwt + C(race) + smoke + ht + ui",
    family = "binomial", link = link
  )
  case(paste0("binomial_proportions_", link), "esoph", "share ~ agegp + alcgp + tobgp",
    family = "binomial", link = link, weights = "total", tests = "tobgp"
  )
}
case("binomial_labels", "pima", "type ~ .", family = "binomial", tests = "bmi - age = 0")
case("binomial_event", "pima", "type ~ glu + bmi", family = "binomial", event = "No")
case("binomial_interaction", "birthwt", "low ~ lwt * C(race) + smoke:age", family = "binomial")
case("binomial_no_intercept", "birthwt", "low ~ C(race) + lwt - 1", family = "binomial")
case("binomial_offset", "birthwt", "low ~ age + smoke", family = "binomial", offset = "ht")
case("binomial_aliased", "birthwt", "low ~ age + lwt + I(age + lwt) + smoke", family = "binomial")
case("binomial_steep", "mtcars", "am ~ hp + wt", family = "binomial")
case("binomial_missing", "airquality", "I(ozone > 60) ~ solar_r + wind", family = "binomial")
case("binomial_bin_edges", "pima", "type ~ glu + bin(age, [24, 30, 45])", family = "binomial")
case("binomial_frequency_weights", "housing", "cont ~ sat + infl + type",
  family = "binomial", weights = "freq", weight_type = "frequency"
)
case("binomial_flights", "flights", "I(arr_delay > 15) ~ hour + distance + carrier + origin", family = "binomial")

case("poisson", "warpbreaks", "breaks ~ wool * tension", family = "poisson")
case("poisson_offset", "insurance", "claims ~ C(district) + group + age",
  family = "poisson", offset = "log(holders)", tests = "group"
)
case("poisson_weights", "quakes", "stations ~ mag + lat", family = "poisson", weights = "depth")
case("poisson_zero_weights", "mtcars", "carb ~ hp", family = "poisson", weights = "am")
case("poisson_no_intercept", "insurance", "claims ~ age - 1", family = "poisson", offset = "log(holders)")
case("poisson_frequency_weights", "birthwt", "ftv ~ lwt + smoke",
  family = "poisson", weights = "race", weight_type = "frequency"
)

case("gamma", "trees", "volume ~ log(girth) + log(height)", family = "gamma", link = "log")
case("gamma_missing", "airquality", "ozone ~ temp + wind + C(month)", family = "gamma")
case("gamma_weights_offset", "mtcars", "mpg ~ wt + hp", family = "gamma", weights = "carb", offset = "log(qsec)")
case("gamma_frequency_weights", "mtcars", "mpg ~ wt + hp",
  family = "gamma", weights = "carb", weight_type = "frequency"
)

case("tweedie", "quine", "days ~ eth + sex + age + lrn", family = sr("Tweedie", power = 1.5))
case("tweedie_offset", "insurance", "claims ~ group + age",
  family = sr("Tweedie", power = 1.2), offset = "log(holders)"
)
case("tweedie_weights", "birthwt", "ftv ~ age + lwt", family = sr("Tweedie", power = 1.8), weights = "race")

save_cases(12)
