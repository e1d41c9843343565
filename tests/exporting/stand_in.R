# A stand-in for the validation server: its three functions, in base R, and its way of running a job.
# Each line of the file that is given names a script, a table and an output file.

labelled_output <- function(output, type, name) {
  stopifnot(is.character(name), length(name) == 1)
  cbind(analysis_type = type, analysis_name = name, output, stringsAsFactors = FALSE)
}

get_model_output <- function(fit, model_name) {
  stopifnot(class(fit)[1] %in% c("lm", "glm"))
  estimates <- coef(fit)
  errors <- suppressWarnings(summary(fit))$coefficients[, 2, drop = FALSE]
  stopifnot(all(rownames(errors) %in% names(estimates)), !anyDuplicated(names(estimates)))
  output <- data.frame(
    var = names(estimates),
    statistic = rep(c("estimate", "std.error"), each = length(estimates)),
    value = unname(c(estimates, errors[match(names(estimates), rownames(errors))])),
    n = nobs(fit)
  )
  labelled_output(output, "model", model_name)
}

get_table_output <- function(data, table_name, stat, var, by = NULL) {
  stopifnot(c(var, by) %in% names(data), !(var %in% c("n", "var", "value", "statistic")))
  share <- suppressWarnings(as.numeric(sub("^quantile[(](.*)[)]$", "\\1", stat)))
  summarise <- switch(stat, n = length, mean = mean, sd = sd, function(x) quantile(x, share))
  parts <- if (is.null(by)) list(data[[var]]) else split(data[[var]], data[[by]])
  output <- data.frame(
    var = var, statistic = stat, value = unname(sapply(parts, summarise)), n = unname(lengths(parts))
  )
  if (!is.null(by)) output[[by]] <- names(parts)
  labelled_output(output, "table", table_name)
}

submit_output <- function(...) {
  outputs <- list(...)
  stopifnot(!anyDuplicated(vapply(outputs, function(output) output$analysis_name[1], "")))
  columns <- unique(unlist(lapply(outputs, names)))
  stopifnot(c("analysis_type", "analysis_name", "statistic", "n", "value") %in% columns)
  do.call(rbind, lapply(outputs, function(output) {
    output[setdiff(columns, names(output))] <- NA
    output[columns]
  }))
}

# In hexadecimal, so that any text comes back as it was, in any locale.
as_hex <- function(texts) {
  texts[is.na(texts)] <- ""
  vapply(as.character(texts), function(text) paste(charToRaw(text), collapse = ""), "")
}

run_job <- function(script, table, target) {
  job <- new.env(parent = globalenv())
  source(script, local = job)
  output <- suppressWarnings(job$run_analysis(read.csv(table)))
  group <- if (is.null(output$group)) "" else output$group
  writeLines(con = target, paste(
    as_hex(output$analysis_name), as_hex(output$var), as_hex(group), output$statistic,
    sprintf("%.17g", output$value), output$n, sep = "\t"
  ))
}

for (line in strsplit(readLines(commandArgs(TRUE)[1]), "\t")) {
  tryCatch(
    run_job(line[1], line[2], line[3]),
    error = function(error) writeLines(c("error", conditionMessage(error)), line[3])
  )
}
