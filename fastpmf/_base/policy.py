"""Tuned constants of fitting, each with its unit and its reason. Others stand beside their user.

None is a promise: each may change with the next benchmark. *Work* is counted in table look-ups
of the E-step. Sizes that follow from the CPU's caches stay beside the kernels that they shape.
"""

# --- Budgets: (passes, share of the objective that three passes must gain) ---

# EM's last digits come slowly, and analysts compare log-likelihoods to 0.01.
EM_BUDGET = 5000, 1e-9
# Pairs and triples carry more sampling noise than further passes would remove.
CNMF_BUDGET = 2000, 1e-7
CTD_BUDGET = 500, 1e-6
# A start only has to reach the right basin.
SPA_REFINING_BUDGET = 60, 1e-4
SAMPLE_BUDGET = 120, 1e-6
# A crowd's verdicts settle long before its confusion matrices do.
CROWD_BUDGET = 300, 1e-6
# The ratio test fits twice per draw, and needs equal effort more than precision.
RATIO_TEST_BUDGET = 150, 1e-6
# Nats that three of its passes must gain besides. Its statistic varies by several.
RATIO_TEST_NATS = 0.3
# Share of the objective. A refit's error must only be small beside the sampling error.
BOOTSTRAP_TOLERANCE = 1e-8
# Refits that share their passes over the rows, and the most numbers in their weights and counts.
BOOTSTRAP_SETS, BOOTSTRAP_NUMBERS = 64, 2**21

# --- Extrapolation ---

# Plain steps that an extrapolation may cover: at first, and then at least and at most, as failures
# shorten it and successes lengthen it.
FIRST_REACH, LEAST_REACH, MOST_REACH = 4.0, 2.0, 1024.0

# --- Small tables, whose whole EM loop runs in one kernel ---

# Cells with their gaps, and levels. On more, Python is a small part of a pass. A row of more
# variables may underflow, and that kernel adds no logarithms.
SMALL_CELLS, SMALL_VARIABLES = 2**15, 128
# Work per pass beyond which threads pay, and work that takes as long as Python's part in a pass.
SMALL_WORK, PYTHON_WORK = 2**20, 2**14
# Work and cycles of one call, so that Ctrl-C is heard and the record of objectives stays short.
SMALL_CALL_WORK, SMALL_CALL_CYCLES = 2**26, 64
# Tables in one task of `fit_many`.
TABLES_TOGETHER = 256
# Random starts that are added to a few, and the passes of their race. It costs less than SPA.
RACE_STARTS, RACE_PASSES = 7, 12

# --- Large averages, whose fits need only be rough ---

# Work per pass of all the fits, from which mini-batches and single precision pay. Below it, a
# first fit would wait longer for the kernel to compile than it could ever save.
ROUGH_WORK = 2**19
# Share of the objective that single precision may add to it. A lower `tol` needs doubles.
SINGLE_ROUNDING = 1e-6
# Mini-batches that the rows are dealt into. Of very large data, the rest is left out.
FEWEST_BATCHES, MOST_BATCHES = 4, 32
# Steps of a warm-up: as many as this work pays for, since classes that differ little are slow to
# part, within the bounds. A candidate of the search may take fewer.
WARM_UP_WORK, MOST_WARM_UP_STEPS, WARM_UP_STEPS, SEARCH_WARM_UP_STEPS = 2**22, 64, 24, 16
# The least size of a batch: in rows, rows per class, and cells per level. Classes die in less.
BATCH_ROWS, BATCH_ROWS_PER_CLASS, BATCH_CELLS_PER_LEVEL = 128, 3, 16
# Rows, and rows per class, beyond which a larger batch gives no better step.
AMPLE_BATCH_ROWS, AMPLE_BATCH_ROWS_PER_CLASS = 4096, 32
# Share of the running counts that a step keeps: little at first, so as to move fast, and most in
# the last steps, so that the batches' noise averages out.
EARLY_MEMORY, LATE_MEMORY = 0.6, 0.8

# --- Starts ---

# Work per pass of all the starts together: about a millisecond, which nobody waits for.
STARTS_WORK = 2**21
# Starts. Fewer often miss the best optimum, and more seldom find a better one.
FEWEST_STARTS, MOST_STARTS = 4, 96
# A prior of so many pseudo-rows smooths away most local optima, and so many starts are then enough.
SMOOTHING_FOR_FEW_STARTS, MOST_SMOOTH_STARTS = 3.0, 16
# Passes before the worse half of the starts is dropped. Earlier, the order says little.
FIRST_CULL_PASS = 15
# Starts that are never dropped, since close rivals can still overtake each other.
FINALISTS, SAMPLE_FINALISTS = 4, 2
# Rows on which starts compete, where there are over twice as many: in all, per class and per
# level. So many tell a good optimum from a bad one.
SAMPLE_ROWS, SAMPLE_ROWS_PER_CLASS, SAMPLE_ROWS_PER_LEVEL = 16_000, 400, 4
# Stacked levels. Pairs cost their square, so beyond these SPA's start costs more than it gives.
SPA_START_LEVELS_FOR_EM, SPA_START_LEVELS_FOR_CTD = 4000, 2000
# Levels. Where the pairs cost too much, SPA's start may still be had without larger variables.
SPA_START_VARIABLE_LEVELS = 32
# Entries of the pairs that are cheap whatever the rows, and more per look-up of all the starts.
CHEAP_PAIRS, PAIRS_PER_LOOK_UP = 2**14, 2
# Starts, and look-ups per pass. With so many on so little data, SPA would double the time.
MANY_STARTS, TINY_PASS = 16, 2000
# Rows. A column of the pairs seen in so many is trusted halfway, so that noise is no anchor.
SPA_HALF_TRUST_ROWS = 10.0
# Starts of each rank in `select_rank`: as many as fit into these cells, within the bounds.
SELECTION_CELLS, SELECTION_STARTS = 2**20, (10, 100)
# Nats that three passes must gain, on more cells than that, for any start but the best to go on.
# Surplus classes creep on for hundreds of passes, to gain less than any criterion charges for one.
SELECTION_NATS = 1.0
# Starts that must reach its best optimum, or more are run, in rounds. Each round builds on the
# last, so many small ones do better than a few large.
ENOUGH_BEST_STARTS, ROUND_STARTS, MOST_ROUNDS = 3, 16, 24
# Starts of those that must return to one optimum, for the rounds to end sooner.
ENOUGH_RETURNS = 20
# Share of one class's penalty by which a rank may trail, and still get a round.
CONTENDING_SHARE = 1 / 3
# The least and the most share of the best fit in those starts. With more, they only return to it.
KEPT_OF_BEST = 0.1, 0.6
# Starts of the ratio test's larger model. Too few would make the test depend on luck.
RATIO_TEST_STARTS, RATIO_TEST_FINALISTS = 8, 2

# --- Shares that are mixed in, since a zero never moves under a multiplicative step ---

# Of a random start, into SPA's classes, and of those into what CNMF made of them.
SPA_MIX = 0.05
# Of the marginals, into the random starts of an average that is fitted to tables.
SOFT_START_MIX = 0.6
# Of the marginals, into a fit of a sample, which may lack a rare level, and into a refit's start.
REFIT_MIX = 1e-3
# Of the marginals, into a given start's zeros, and into a model that is scored on held-out rows.
ZERO_MIX = 1e-6
# Probability. Least squares leaves exact zeros, which would call observed rows impossible.
LEAST_PROBABILITY = 1e-12

# --- Priors ---

# Pseudo-rows per class that the search starts from. The shared scale's mean is far nearer the
# truth than the marginal is, so it earns more weight.
MARGINAL_SMOOTHING, SHARED_SMOOTHING = 1.0, 30.0
# Observed cells per parameter, from which a prior gains little. Whoever gives a rank expects
# maximum likelihood, and then gets it.
AMPLE_CELLS = 30
# Pseudo-rows per class that only keep every answer possible. Ten times as many can move a poorly
# determined class by two points.
TOKEN_SMOOTHING = 0.01

# Levels. A longer list of labels is no rating scale.
SCALE_MOST_LEVELS = 32
# Passes in which the shared scale is learnt. It is then held, so that the objective is fixed.
SCALE_LEARNING_PASSES = 6
# Pseudo-rows that pull a class's tilt toward none, so that a tiny class has no extreme one.
SCALE_TILT_ROWS = 2.0
# Items are taken to differ by at least this variance, and to keep this share of every level.
SCALE_LEAST_SPREAD, SCALE_LEAST_SHARE = 0.002, 0.02
# Deviations, in logits, of the starts' tilt toward one end of the scale and toward both ends.
SCALE_START_SLOPE, SCALE_START_CURVE = 0.7, 0.2

# Pseudo-answers per worker and true label: most workers give too few to fill a matrix.
CROWD_STRENGTH = 5.0
# Answers that pull a worker's skill, and taste (the bias for each label), toward the crowd's.
CROWD_SKILL_ANSWERS, CROWD_TASTE_ANSWERS = 4.0, 2.0
# Passes in which the crowd's prior is learnt, after its first estimate from the votes.
CROWD_LEARNING_PASSES = 4

# --- The start from singular vectors ---

# The most vectors that are looked for. Only those that stand out from the noise are used.
SVD_VECTORS = 16
# Classes, and entries of all their tables. Each class is one row, so more are better.
SVD_MOST_CLASSES, SVD_ENTRIES = 1024, 2**21
# Ratings that pull a user's variance toward the overall one, and the most times that it may differ.
SVD_SPREAD_RATINGS, SVD_MOST_VARIANCE = 10, 4.0
# Share of the marginal in a class of purchases, since the vectors may predict none at all.
SVD_PURCHASE_MIX = 0.1

# --- Shapes ---

# Bins of a number, and how far they are stretched toward the tails. A free table pays for every
# bin, and a smooth or normal one does not. Rare extremes often tell the most.
COARSE_BINS, FINE_BINS = (10, 1.0), (32, 1.4)
# Bumps of a smooth table, the normal score of the outermost, and their width over their spacing.
BUMPS, OUTER_BUMP, BUMP_WIDTH = 8, 2.0, 0.6

# --- Groups of dependent variables ---

# The least variance of a class's normal scores in any direction. Ties would otherwise be spikes.
LEAST_SCORE_VARIANCE = 1e-3
# Numbers up to which a random start's means spread as widely as the values do. With more, they
# spread less, or the first pass would leave classes with no rows.
START_SPREAD_NUMBERS = 8
# The range of a random start's variances, as logarithms of their share of the overall one.
START_LOG_VARIANCES = -3.0, 2.0
# Passes that estimate a group of labels' overall table, where gaps hide some of its combinations.
GROUP_PRIOR_PASSES = 5

# Rows that show how the variables correlate, and that seed the classes of a start.
SEED_ROWS = 4000
# A seeded class's variances, over the overall ones, and its labels' share of the seed's own.
SEED_VARIANCE, SEED_SHARE = 0.3, 0.75
# Numbers in one automatic group. A group costs the square of its size.
MOST_BLOCK_NUMBERS = 20
# Share of a variable's entropy that another must explain for the two to be joined.
DETERMINED_SHARE = 0.9
# Labels in one automatic group, and their combinations with gaps.
MOST_JOINED, MOST_JOINED_STATES = 4, 2**14

# --- The search ---

# Stored cells that the search for a rank sees, and the fewest rows that any search does.
RANK_SEARCH_CELLS, SEARCH_FEWEST_ROWS = 4_000_000, 5000
# Classes. An average forgives too high a rank, and a single fit to marginals does not. Groups of
# numbers have slow passes, and take longer steps.
EM_RANKS, GROUPED_RANKS = (2, 4, 8, 16, 32, 64, 128, 256, 512), (1, 4, 16, 64)
MARGINAL_RANKS = 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
# The rank up to which the search may go whatever that costs.
ALWAYS_TRIED_RANK = 16
# Fits that a slow candidate averages.
LEAST_SEARCH_AVERAGE = 2

# --- The finish for a target ---

# Penalties that are passed on the way down, and the steps at each.
FINISH_PENALTIES = 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01
FINISH_STEPS = 12
# Nats that a step must promise.
FINISH_NATS = 0.01
# Stored cells that a finish sees, and its most work per pass, since it takes hundreds.
FINISH_CELLS, FINISH_WORK = 2_000_000, 2**23
# Lengths of a number's directions, beside the 1 of its straight line and of a label.
FINISH_SCORE, FINISH_CURVE, FINISH_BUMP = 0.7, 0.25, 0.45
# Its bumps, and their width in normal scores.
FINISH_BUMPS, FINISH_BUMP_WIDTH = 9, 0.4
# The variance of a row's posterior, as the first step takes it.
FINISH_DOUBT = 0.3

# --- Multiple imputation ---

# Share of the chosen prior that its refits use. A prior pulls toward independence, which biases
# the very associations that imputation must keep.
IMPUTATION_PRIOR_SHARE = 0.1
# Penalties that are tried for a column's own model, and how much further its main effects may
# move: so far that they are all but free, while curves are held back.
IMPUTATION_PENALTIES, IMPUTATION_MAIN = (100.0, 10.0, 1.0, 0.1, 0.01), 10.0
# Parts, of which one is held out to choose that model, and the least chance that a row is given.
IMPUTATION_PARTS, IMPUTATION_LEAST_CHANCE = 3, 1e-4
# Standard errors by which a freer kind of model must lead there, since it shrinks slopes more.
IMPUTATION_ERRORS = 2.0
# Steps of its finish, and the nats that a Newton step must promise for another to follow.
IMPUTATION_STEPS, IMPUTATION_NATS = 30, 1.0
# Rounds of the columns: until only this share of the first draws' bias is left, and at most.
IMPUTATION_BIAS_LEFT, IMPUTATION_ROUNDS = 0.02, 5
# Work of one pass of all the columns' own models, and terms of all the rows in a regression.
# Beyond either, the joint model draws alone.
IMPUTATION_WORK, IMPUTATION_TERMS = 2**28, 2**26

# --- Standard errors and covariates ---

# Expected rows of an answer in a class, below which its probability is held at the boundary.
BOUNDARY_ROWS = 0.05
# Parameters. The information matrix takes their square, and its inverse their cube.
MOST_INFORMED_PARAMETERS = 4000
# Share of the complete data's information, in some direction, that is as good as none.
LEAST_INFORMATION = 1e-7
# Parameters up to which the Jacobian is checked without being asked for.
QUICK_JACOBIAN = 600
# Budgets of a fit with covariates: of its starts, and of the best. Slopes settle long after the
# likelihood does.
COVARIATE_STARTS_BUDGET, COVARIATE_BUDGET = (2000, 1e-8), (5000, 1e-13)
# A ridge on standardised coefficients, which only keeps those of a separating covariate finite.
COVARIATE_RIDGE = 1e-6
# Logits that a label, or a deviation of a number, must move a class by to be said to separate it.
SEPARATING_LOGIT = 10.0
# Labels of a covariate, an outcome or a grouping. More are an identifier, or text.
MOST_GROUPS = 100

# --- Updates ---

# The budget of EM on the new rows. The old counts hold it back, so it settles within a few passes.
UPDATE_BUDGET = 60, 1e-7

# --- Warnings ---

# Probability. Classes that differ by less in every level are copies.
SAME_CLASS = 1e-3
# Share of the starts that may collapse before the best of the rest is in doubt.
MOST_COLLAPSED_SHARE = 0.8
# Share of the answers that its size would give a class, below which it was not asked the question.
# So few may come from rows of other classes.
STRAY_SHARE = 0.02
# Classes up to which one fit counts who answered each variable, for its summary.
COUNTED_CLASSES = 64

# --- Tasks for threads: long enough to pay for the hand-over, far shorter than Ctrl-C may wait ---

# Look-ups of an E-step; parameters of an M-step; rows times triples that are counted.
E_STEP_TASK, M_STEP_TASK, TRIPLE_COUNT_TASK = 2**19, 2**16, 2**27
# Tasks that one start's pass over one chunk of numbers is cut into, at most.
MOST_CHUNK_SHARES = 4
# Entries of the pairs times classes; entries of the triples.
CNMF_TASK, CTD_TASK = 2**21, 2**18
# Work per pass of one fold. Below it Python is most of the time, and threads only slow it.
FOLD_TASK = 2**16
# Look-ups that the update of one parameter costs.
LOOK_UPS_PER_PARAMETER = 10
