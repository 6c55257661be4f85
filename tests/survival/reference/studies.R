# R's values for test_studies.py: Rscript studies.R > studies.csv, with survival 3.8-12
library(survival)
put <- function(name, values) cat(name, ",", paste(sprintf("%.12g", values), collapse = " "), "\n", sep = "")
curve <- function(name, fit, times) {
  at <- summary(fit, times = times)
  put(name, t(cbind(at$surv, at$std.err, at$lower, at$upper)))
  median <- quantile(fit, 0.5)
  put(paste(name, "median"), t(cbind(median$quantile, median$lower, median$upper)))
}
causes <- function(name, fit, times) {
  at <- summary(fit, times = times)
  for (k in 2:3) put(paste(name, k - 1), t(cbind(at$pstate[, k], at$std.err[, k], at$lower[, k], at$upper[, k])))
}
cox <- function(name, fit) put(name, t(cbind(coef(fit), sqrt(diag(vcov(fit))))))
cat("name,values\n")

m <- mgus2
m$time <- ifelse(m$pstat == 1, m$ptime, m$futime)
m$cause <- factor(ifelse(m$pstat == 1, 1, 2 * m$death), 0:2)
m$w <- 0.5 + m$id %% 3
m$entry <- (m$id %% 2) * m$time * 0.3
m$site <- m$id %% 150
causes("mgus2", survfit(Surv(time, cause) ~ sex, m, conf.type = "log-log"), c(12, 120, 240))
causes("mgus2 design", survfit(Surv(entry, time, cause) ~ 1, m, id = id, weights = w, cluster = site, conf.type = "log-log"), c(12, 120, 240))
put("mgus2 time lost", sapply(2:3, function(k) {
  fit <- survfit(Surv(time, cause) ~ 1, m)
  c(summary(fit, rmean = 240)$table[k, "rmean"], sqrt(sum(drop(residuals(fit, times = 240, type = "rmst"))[, k]^2)))
}))
cox("mgus2 cox", coxph(Surv(time, cause) ~ age + sex, m, id = id, robust = FALSE, ties = "efron"))

f <- flchain[flchain$futime > 0, ]
f$exit <- f$age + f$futime / 365.25
curve("flchain", survfit(Surv(age, exit, death) ~ sex, f, conf.type = "log-log"), c(60, 85, 95))
fit <- coxph(Surv(age, exit, death) ~ sex + flc.grp, f)
cox("flchain cox", fit)
put("flchain predicted", summary(survfit(fit, data.frame(sex = "M", flc.grp = 5)), times = c(70, 85))$surv)

curve("heart", survfit(Surv(start, stop, event) ~ transplant, heart, conf.type = "log-log"), c(30, 100, 300))
cox("heart cox", coxph(Surv(start, stop, event) ~ age + transplant + strata(surgery), heart))
cox("heart robust", coxph(Surv(start, stop, event) ~ age + transplant, heart, cluster = id))
put("heart score", coxph(Surv(start, stop, event) ~ transplant, heart, ties = "exact")$score)

curve("diabetic", survfit(Surv(time, status) ~ 1, diabetic, cluster = id, conf.type = "log-log"), c(12, 36, 60))
cox("diabetic cox", coxph(Surv(time, status) ~ trt + age, diabetic, cluster = id))
put("diabetic score", coxph(Surv(time, status) ~ trt, diabetic, cluster = id, weights = risk / 7, ties = "breslow")$rscore)
