# Time a pass of poLCAParallel on one thread: Rscript polca_parallel.R CODES ROWS COLUMNS RANK SECONDS
words <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(words[-1])
codes <- matrix(readBin(words[1], "integer", sizes[1] * sizes[2]), sizes[1]) + 1L
codes[codes == 0] <- NA
rows <- as.data.frame(codes)
formula <- as.formula(paste0("cbind(", toString(names(rows)), ") ~ 1"))

run <- function(passes) {
  set.seed(0)
  seconds <- system.time(fit <- poLCAParallel::poLCA(
    formula, rows, nclass = sizes[3], maxiter = passes, tol = -1e300, na.rm = FALSE,
    calc.se = FALSE, calc.chisq = FALSE, n.thread = 1, verbose = FALSE
  ))[["elapsed"]]
  c(seconds, fit$llik)
}

# The difference of two fits leaves out what is done once.
log_likelihood <- run(3)[2]
short <- long <- Inf
until <- Sys.time() + sizes[4]
while (Sys.time() < until) {
  short <- min(short, run(5)[1])
  long <- min(long, run(45)[1])
}
cat((long - short) / 40, format(log_likelihood, digits = 15), "\n")
