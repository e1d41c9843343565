"""The R functions that exported analyses share. A script holds only those that it calls."""

import re

_HELPERS = r"""
# A column, under the name that read.csv() gives it. `alike` lists those that it would name alike.
server_column <- function(conf_data, name, alike = name) {
  place <- match(name, alike)
  Encoding(alike) <- "unknown"
  wanted <- make.names(alike, unique = TRUE)[place]
  found <- which(names(conf_data) == wanted)
  undotted <- function(x) gsub(".", "", x, fixed = TRUE)
  if (length(found) == 0) found <- which(undotted(names(conf_data)) == undotted(wanted))
  if (length(found) != 1) stop("The data have no column ", name, call. = FALSE)
  x <- conf_data[[found]]
  if (is.factor(x)) x <- as.character(x)
  if (is.character(x)) Encoding(x) <- "UTF-8"
  x
}

# A column as numbers. It may arrive as `labels`, which stand for `codes`. Other text stops the
# job, unless the column is only used as a category: then it is a category of its own, `unseen`.
read_numbers <- function(conf_data, name, missing = NULL, codes = NULL, labels = NULL,
                         unseen = NULL, alike = name) {
  x <- server_column(conf_data, name, alike)
  if (is.logical(x) && any(!is.na(as.logical(labels)))) {
    x <- labels[match(x, as.logical(labels), incomparables = NA)]
  }
  if (is.character(x)) {
    text <- gsub("[[:space:]]+", " ", trimws(x))
    x <- suppressWarnings(as.numeric(text))
    is_truth <- tolower(text) %in% c("true", "false")
    x[is_truth] <- tolower(text[is_truth]) == "true"
    is_label <- text %in% labels
    x[is_label] <- codes[match(text[is_label], labels)]
    x[text %in% missing] <- NA
    blank <- "^(|n[.]?/?a[.]?|<na>|nan|null|nil|none|missing|[?]|[.]+|[.][a-z]|-+|#[a-z/0]+[!?]?)$"
    is_stray <- is.na(x) & !(text %in% c(NA, missing)) & !grepl(blank, tolower(text))
    if (any(is_stray) && is.null(unseen)) {
      stop("The column ", name, " holds text that stands for no known number.", call. = FALSE)
    }
    if (any(is_stray)) x[is_stray] <- unseen
  } else if (is.numeric(x) && length(labels) > 0) {
    place <- match(x, suppressWarnings(as.numeric(labels)), incomparables = NA)
    x <- ifelse(is.na(place), x, codes[place])
  }
  x <- as.numeric(x)
  x[x %in% suppressWarnings(as.numeric(missing))] <- NA
  x
}

# A column as text. In a few rows, read.csv() may take "F" for FALSE or "07" for 7, so `spelt`
# lists the values that must be kept as they are spelt.
read_text <- function(conf_data, name, missing = NULL, spelt = character(), alike = name) {
  x <- server_column(conf_data, name, alike)
  if (is.character(x)) {
    if ("NA" %in% spelt) x[is.na(x)] <- "NA"
    text <- ifelse(x %in% spelt, x, trimws(x))
  } else {
    taken_for <- if (is.logical(x)) as.logical(spelt) else suppressWarnings(as.numeric(spelt))
    text <- spelt[match(x, taken_for, incomparables = NA)]
    is_other <- is.na(text) & !is.na(x)
    text[is_other] <- if (is.logical(x)) paste(x[is_other]) else sprintf("%.15g", x[is_other])
  }
  blank <- c("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>", ".")
  text[text %in% c(missing, blank[!(blank %in% spelt)])] <- NA
  if (length(missing) > 0) {
    code <- suppressWarnings(match(as.numeric(text), as.numeric(missing), incomparables = NA))
    text[!is.na(code)] <- NA
  }
  as.character(text)
}

# The rows where a condition is TRUE, and not those where it can't be told.
keep_rows <- function(d, condition) d[which(rep_len(condition, nrow(d))), , drop = FALSE]

# As in Stata, log(0) and 1/0 are missing.
finite_or_missing <- function(x) as.numeric(ifelse(is.finite(x), x, NA))

# In R itself, NA^0 and 1^NA are 1.
raised_to <- function(base, power) ifelse(is.na(base + power), NA, base^power)

# R's %/%, except that an infinity has no whole quotient.
quotient_of <- function(x, by) ifelse(is.infinite(x) & by != 0, NA, as.numeric(x) %/% by)

# The label of each code. A code that has none is spelt out.
label_of <- function(x, codes = NULL, labels = NULL) {
  text <- as.character(ifelse(is.na(x), NA, sprintf("%.15g", x + 0)))
  text[x %in% Inf] <- "unseen"
  text[x %in% codes] <- labels[match(x[x %in% codes], codes)]
  text
}

# Each level's new name. Any other value is missing.
relabelled <- function(x, levels, labels) labels[match(x, levels)]

# The place of each value among the levels.
position_of <- function(x, levels) {
  if (!all(x %in% c(NA, levels))) stop("A level has no known position.", call. = FALSE)
  as.numeric(match(x, levels))
}

# What an analysis returns from too few rows. The server also runs the job on small subsets, where
# an error would end it. It drops a result of under 10 rows.
no_result <- function(type, name, by = NULL) {
  result <- data.frame(analysis_type = type, analysis_name = name, statistic = "n", value = 0,
                       n = 0L, stringsAsFactors = FALSE)
  result[c("var", by)] <- NA_character_
  result
}

# The columns of x, with each of `spare` that they don't explain.
with_spare <- function(x, spare, intercept) {
  size <- function(column) sqrt(sum(column^2))
  for (j in which(colSums(spare != 0) > 0)) {
    column <- spare[, j]
    least <- 1e-6 * size(column - intercept * mean(column)) + 1e-10 * size(column)
    if (size(qr.resid(qr(x, tol = 1e-10), column)) > least) x <- cbind(x, spare[, j, drop = FALSE])
  }
  x
}

# Fits y on the terms in x, by lm() or, given a family, by glm(). It leaves out the rows where a
# value is missing or not finite, or the weight is 0. Frequencies repeat their rows.
model_output <- function(name, y, x, spare = list(), intercept = TRUE, family = NULL,
                         weights = 1, frequencies = 1) {
  count <- length(y)
  as_matrix <- function(terms) {
    values <- as.numeric(unlist(lapply(terms, rep_len, count), use.names = FALSE))
    matrix(values, count, length(terms), dimnames = list(NULL, names(terms)))
  }
  x <- as_matrix(c(if (intercept) list("(Intercept)" = 1), x))
  spare <- as_matrix(spare)
  weights <- rep_len(as.numeric(weights), count)
  frequencies <- rep_len(as.numeric(frequencies), count)
  rows <- which(is.finite(y + rowSums(x) + rowSums(spare) + weights + frequencies))
  if (any(weights[rows] < 0 | frequencies[rows] < 0 | frequencies[rows] %% 1 != 0)) {
    stop(name, ": a weight is negative, or a frequency is not a whole number.", call. = FALSE)
  }
  rows <- rep(rows, frequencies[rows] * (weights[rows] > 0))
  if (length(rows) == 0) return(no_result("model", name))
  y <- as.numeric(y[rows])
  x <- with_spare(x[rows, , drop = FALSE], spare[rows, , drop = FALSE], intercept)
  # With a mean of 1, weights can't make glm() count more rows than there are.
  weights <- weights[rows] / mean(weights[rows])

  # A term that these rows can't estimate gets NA. Those that it is collinear with would then mean
  # something else, as dummies do without their reference level, so they get another name.
  terms <- colnames(x)
  basis <- qr(x, tol = 1e-10)
  if (basis$rank <= intercept || basis$rank >= length(y)) return(no_result("model", name))
  aliased <- basis$pivot[-seq_len(basis$rank)]
  if (length(aliased) > 0) {
    size <- sqrt(colSums(x^2))
    parts <- abs(qr.coef(basis, x[, aliased, drop = FALSE])) * size
    tangled <- rowSums(sweep(parts, 2, 1e-7 * size[aliased], ">"), na.rm = TRUE) > 0
    terms[tangled] <- paste(terms[tangled], "(not identified)")
    x[, aliased] <- 0
  }

  if (intercept) x <- x[, -1, drop = FALSE]
  colnames(x) <- NULL
  formula <- if (intercept) y ~ x else y ~ 0 + x
  if (is.null(family)) {
    fit <- lm(formula, weights = weights, tol = 1e-13)
  } else {
    if (any(y < 0) || (family$family == "binomial" && !all(y %in% 0:1))) {
      stop(name, ": the outcome has values that this model can't take.", call. = FALSE)
    }
    fit <- tryCatch(
      suppressWarnings(glm(formula, family, weights = weights, epsilon = 1e-10, maxit = 100)),
      error = function(error) NULL
    )
    if (is.null(fit) || !fit$converged) return(no_result("model", name))
  }
  names(fit$coefficients) <- terms
  get_model_output(fit = fit, model_name = name)
}

# A statistic of `values`, in each group if there are any, without the rows where either is missing.
table_output <- function(name, stat, variable, values, group = NULL) {
  table <- data.frame(as.numeric(values))
  names(table) <- variable
  by <- if (!is.null(group)) "group"
  if (!is.null(group)) table$group <- as.character(group)
  table <- table[is.finite(table[[variable]]) & complete.cases(table), , drop = FALSE]
  if (nrow(table) == 0) return(no_result("table", name, by))
  get_table_output(data = table, table_name = name, stat = stat, var = variable, by = by)
}
"""


def _by_name() -> dict[str, str]:
    blocks = re.split(r"\n\n(?=# )", _HELPERS.strip())
    return {re.findall(r"^(\w+) <- function", block, re.MULTILINE)[0]: block for block in blocks}


def helpers_for(code: str) -> list[str]:
    """Those that `code` calls, and those that they call."""
    helpers, wanted = _by_name(), set[str]()
    while more := {name for name in helpers if f"{name}(" in code} - wanted:
        wanted |= more
        code = "".join(helpers[name] for name in more)
    return [block for name, block in helpers.items() if name in wanted]
