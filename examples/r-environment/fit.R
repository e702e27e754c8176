# Fits fuel use to one column of R's own table of cars, and prints the result as JSON.
column <- commandArgs(trailingOnly = TRUE)[1]
fit <- lm(reformulate(column, "mpg"), data = mtcars)
writeLines(jsonlite::toJSON(list(column = column, slope = coef(fit)[[2]]), auto_unbox = TRUE, digits = 3))
