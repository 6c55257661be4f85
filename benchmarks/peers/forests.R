# Usage: forests.R PEER TRAIN.csv TEST.csv. Prints CPU seconds to fit and to predict, and the error of S(5).
arguments <- commandArgs(trailingOnly = TRUE)
train <- read.csv(arguments[2])
test <- read.csv(arguments[3])
columns <- grep("^x", names(train), value = TRUE)
suppressMessages(library(survival))
options(rf.cores = 1, mc.cores = 1)
at_five <- function(curves, times) curves[, max(which(times <= 5 + 1e-9))]

peers <- list(
  ranger = list(
    fit = function(d) ranger::ranger(
      x = as.matrix(d[columns]), y = Surv(d$time, d$event), num.trees = 100, mtry = 4, min.bucket = 15,
      replace = FALSE, sample.fraction = 0.632, splitrule = "extratrees", num.threads = 1,
      oob.error = FALSE, verbose = FALSE),
    predict = function(f) {
      p <- predict(f, as.matrix(test[columns]), num.threads = 1)
      at_five(p$survival, p$unique.death.times)
    }),
  grf = list(
    fit = function(d) grf::survival_forest(
      d[columns], d$time, d$event, num.trees = 100, mtry = 4, min.node.size = 15, sample.fraction = 0.632,
      honesty = FALSE, fast.logrank = TRUE, compute.oob.predictions = FALSE, num.threads = 1),
    predict = function(f) {
      p <- predict(f, test[columns], num.threads = 1)
      at_five(p$predictions, p$failure.times)
    }),
  randomForestSRC = list(
    fit = function(d) randomForestSRC::rfsrc(
      Surv(time, event) ~ ., d, ntree = 100, mtry = 4, nodesize = 15, perf.type = "none"),
    predict = function(f) {
      p <- predict(f, test[columns])
      at_five(p$survival, p$time.interest)
    }))

peer <- peers[[arguments[1]]]
cpu <- function(work) sum(system.time(work)[1:2])
set.seed(1)
invisible(peer$predict(peer$fit(train[1:500, ])))
fitting <- cpu(forest <- peer$fit(train))
predicting <- cpu(survival <- peer$predict(forest))
cat(fitting, predicting, sqrt(mean((survival - test$truth)^2)), "\n")
