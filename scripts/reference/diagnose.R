# Diagnostics: lmtest and car. Jarque-Bera and Hosmer-Lemeshow are written out from their definitions.
source("common.R")

outcome <- function(test) list(statistic = unname(test$statistic), p_value = unname(test$p.value))
chi_squared <- function(x, df) list(statistic = x, p_value = pchisq(x, df, lower.tail = FALSE))

jarque_bera <- function(e) {
  moment <- function(k) mean((e - mean(e))^k)
  chi_squared(length(e) * (moment(3)^2 / moment(2)^3 / 6 + (moment(4) / moment(2)^2 - 3)^2 / 24), 2)
}

hosmer_lemeshow <- function(y, p) {
  decile <- cut(p, quantile(p, 0:10 / 10), include.lowest = TRUE)
  expected <- rowsum(cbind(p, 1 - p), decile)
  chi_squared(sum((rowsum(cbind(y, 1 - y), decile) - expected)^2 / expected), 8)
}

gaussian_case <- function(name, data, formula) {
  fit <- r_fit(load_data(data), formula, list())
  x <- model.matrix(fit)[, -1]
  record(name, data, formula, list(),
    diagnostics = list(
      breusch_pagan = outcome(lmtest::bptest(fit)),
      jarque_bera = jarque_bera(residuals(fit)),
      durbin_watson = list(statistic = sum(diff(residuals(fit))^2) / deviance(fit)),
      reset = outcome(lmtest::resettest(fit, power = 2:3))
    ),
    terms = term_names(colnames(x)), vif = unname(car::vif(lm(fit$model[[1]] ~ ., data.frame(x)))),
    correlation = unname(cor(x))
  )
  if (nobs(fit) <= 1000) {
    stopifnot(all.equal(lmtest::dwtest(fit)$statistic[[1]], cases[[name]]$diagnostics$durbin_watson$statistic))
  }
}

binomial_case <- function(name, data, formula) {
  options <- list(family = "binomial")
  fit <- r_fit(load_data(data), formula, options)
  record(name, data, formula, options, diagnostics = list(hosmer_lemeshow = hosmer_lemeshow(fit$y, fitted(fit))))
}

gaussian_case("gaussian_mtcars", "mtcars", "mpg ~ wt + hp + disp + qsec")
gaussian_case("gaussian_swiss", "swiss", "fertility ~ .")
gaussian_case("gaussian_missing", "airquality", "ozone ~ solar_r + wind + temp")
gaussian_case("gaussian_levels", "chickweight", "weight ~ time + C(diet)")
gaussian_case("gaussian_flights", "flights", "arr_delay ~ dep_delay + distance + air_time + origin")
binomial_case("binomial_pima", "pima", "type ~ .")
binomial_case("binomial_quakes", "quakes", "I(stations > 30) ~ mag + depth + lat + long")

save_cases(12)
