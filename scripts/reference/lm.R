# Least squares: stats::lm, and car for Wald tests.
source("common.R")

case <- function(name, data, formula, ..., tests = NULL) {
  options <- list(...)
  rows <- load_data(data)
  fit <- r_fit(rows, formula, options)
  x <- model.matrix(fit)
  y <- model.response(fit$model)

  # R2 and F describe the target less its offset; summary.lm of R 4.2 leaves the offset in the fitted values.
  net <- fit
  if (!is.null(fit$offset)) net[c("fitted.values", "offset")] <- list(fit$fitted.values - fit$offset, NULL)
  summary <- summary(net)
  f <- summary$fstatistic
  stats <- list(
    n_rows = nobs(fit), n_dropped = length(fit$na.action), df_resid = fit$df.residual,
    loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit), deviance = deviance(fit),
    null_deviance = deviance(fit) / (1 - summary$r.squared),
    r2 = summary$r.squared, adj_r2 = summary$adj.r.squared, sigma = summary$sigma,
    f = f[[1]], f_p_value = if (!is.null(f)) pf(f[[1]], f[[2]], f[[3]], lower.tail = FALSE)
  )
  if (!is.null(options$weight_type)) stats$n_rows <- NULL

  at <- unique(round(seq(1, nrow(rows), length.out = 8)))
  interval <- function(kind) suppressWarnings(predict(fit, rows[at, ], interval = kind))
  plain <- is.null(options$offset)
  record(name, data, formula, options,
    terms = as.list(term_names(colnames(x))), scale = coefficient_scale(x, y),
    table = wald_table(coef(fit), vcov(fit), fit$df.residual),
    cov = if (ncol(x) <= 8) vcov(fit), stats = Filter(length, stats), tests = wald_tests(fit, tests),
    rows = at - 1,
    response = if (plain) interval("none") else fitted(fit)[at],
    confidence = if (plain) unname(interval("confidence")),
    prediction = if (plain && is.null(options[["weights"]])) unname(interval("prediction"))
  )
}

case("simple", "mtcars", "mpg ~ wt")
case("intercept_only", "mtcars", "mpg ~ 1")
case("dot", "swiss", "fertility ~ .", tests = c("agriculture - examination = 0", "education + 2*catholic = -1"))
case("dot_minus", "mtcars", "mpg ~ . - disp - carb")
case("missing", "airquality", "ozone ~ solar_r + wind + temp")
case("functions", "trees", "log(volume) ~ log(girth) + sqrt(height)")
case("more_functions", "quakes", "sqrt(stations) ~ exp(mag) + log1p(depth) + abs(lat)")
case("arithmetic", "mtcars", "I(100 / mpg) ~ hp + I(hp**2) + I(disp / wt) + I(qsec > 18)")
case("categorical", "iris", "sepal_length ~ petal_length + species", tests = "species")
case("numbers_as_levels", "chickweight", "weight ~ C(time) + C(diet)")
case("reference_level", "warpbreaks", "breaks ~ wool + C(tension, ref='M')")
case("bin_edges", "quakes", "mag ~ stations + bin(depth, [70, 300, 550])")

case("weights", "insurance", "log1p(claims) ~ group + age", weights = "holders", tests = "age")
case("zero_weights", "mtcars", "mpg ~ wt + hp", weights = "vs")
case("frequency_weights", "mtcars", "mpg ~ wt + C(cyl)", weights = "carb", weight_type = "frequency")
case("offset", "mtcars", "mpg ~ wt + hp", offset = "qsec")
case("offset_and_weights", "trees", "log(volume) ~ log(girth)", offset = "log(height)", weights = "girth")

case("number_by_number", "mtcars", "mpg ~ wt * hp")
case("number_by_number_alone", "mtcars", "mpg ~ wt:hp")
case("three_numbers", "mtcars", "mpg ~ wt * hp * qsec")
case("number_by_text", "iris", "sepal_length ~ petal_length * species")
case("text_by_number", "iris", "sepal_length ~ species * petal_length")
case("number_by_text_alone", "iris", "sepal_length ~ petal_length:species")
case("number_within_text", "iris", "sepal_length ~ species + species:petal_length")
case("slopes_with_one_intercept", "iris", "sepal_length ~ petal_length + petal_length:species")
case("text_by_text", "insurance", "log1p(claims) ~ group * age")
case("text_within_text", "warpbreaks", "breaks ~ wool + wool:tension")
case("three_texts", "quine", "log1p(days) ~ eth * sex * lrn")
case("number_by_two_texts", "birthwt", "bwt ~ lwt * C(race) * C(smoke)")
case("two_numbers_by_text", "iris", "sepal_length ~ petal_length * sepal_width * species")
case("ordered_by_degree", "mtcars", "mpg ~ wt * hp + qsec")
case("weighted_interaction", "birthwt", "bwt ~ lwt * C(race)", weights = "age")

case("no_intercept", "trees", "volume ~ girth + height - 1")
case("no_intercept_weights", "trees", "volume ~ girth - 1", weights = "height")
case("no_intercept_text", "iris", "sepal_length ~ petal_length + species - 1")
case("no_intercept_two_texts", "warpbreaks", "breaks ~ wool + tension - 1")
case("no_intercept_cells", "warpbreaks", "breaks ~ wool:tension - 1")
case("no_intercept_interaction", "iris", "sepal_length ~ species * petal_length - 1")

case("aliased_sum", "mtcars", "mpg ~ wt + hp + I(wt + hp) + qsec")
case("aliased_cell", "warpbreaks", "breaks ~ wool:tension")
case("aliased_empty_cell", "quine", "log1p(days) ~ age * lrn")
case("aliased_nested", "chickweight", "weight ~ time + C(diet) + C(chick)")

case("flights", "flights", "arr_delay ~ dep_delay + distance + air_time + carrier + origin", tests = "origin")
case("flights_levels", "flights", "arr_delay ~ dep_delay * origin + C(month) + dest")

save_cases()
