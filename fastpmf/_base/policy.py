"""The tuned constants that several modules share. One with a single user stands beside it.

None is a promise: each may change with the next benchmark. *Work* is counted in table look-ups
of the E-step. Sizes that follow from the CPU's caches stay beside the kernels that they shape.
"""

# --- Budgets: (passes, share of the objective that three passes must gain) ---

# EM's last digits come slowly, and analysts compare log-likelihoods to 0.01.
EM_BUDGET = 5000, 1e-9

# --- Extrapolation ---

# Plain steps that an extrapolation may cover: at first, and then at least and at most, as failures
# shorten it and successes lengthen it.
FIRST_REACH, LEAST_REACH, MOST_REACH = 4.0, 2.0, 1024.0

# --- Small tables, whose whole EM loop runs in one kernel ---

# Cells with their gaps, and levels. On more, Python is a small part of a pass.
SMALL_CELLS = 2**15

# --- Large averages, whose fits need only be rough ---

# Work per pass of all the fits, from which mini-batches and single precision pay. Below it, a
# first fit would wait longer for the kernel to compile than it could ever save.
ROUGH_WORK = 2**19
# Share of the objective that single precision may add to it. A lower `tol` needs doubles.
SINGLE_ROUNDING = 1e-6

# --- Starts ---

# Passes before the worse half of the starts is dropped. Earlier, the order says little.
FIRST_CULL_PASS = 15
# Starts that are never dropped, since close rivals can still overtake each other.
FINALISTS = 4
# Stacked levels. Pairs cost their square, so beyond these SPA's start costs more than it gives.
SPA_START_LEVELS_FOR_EM, SPA_START_LEVELS_FOR_CTD = 4000, 2000
# Starts, and look-ups per pass. With so many on so little data, SPA would double the time.
MANY_STARTS, TINY_PASS = 16, 2000

# --- Shares that are mixed in, since a zero never moves under a multiplicative step ---

# Of the marginals, into a given start's zeros, and into a model that is scored on held-out rows.
ZERO_MIX = 1e-6
# Probability. Least squares leaves exact zeros, which would call observed rows impossible.
LEAST_PROBABILITY = 1e-12

# --- Priors ---

# Pseudo-rows per class that the search starts from.
MARGINAL_SMOOTHING = 1.0
# Observed cells per parameter, from which a prior gains little. Whoever gives a rank expects
# maximum likelihood, and then gets it.
AMPLE_CELLS = 30
# Pseudo-rows per class that only keep every answer possible. Ten times as many can move a poorly
# determined class by two points.
TOKEN_SMOOTHING = 0.01

# --- Shapes ---

# Bins of a number, and how far they are stretched toward the tails. A free table pays for every
# bin, and a smooth or normal one does not. Rare extremes often tell the most.
COARSE_BINS, FINE_BINS = (10, 1.0), (32, 1.4)
# Bumps of a smooth table, the normal score of the outermost, and their width over their spacing.
BUMPS, OUTER_BUMP, BUMP_WIDTH = 8, 2.0, 0.6

# --- Groups of dependent variables ---

# A seeded class's variances, over the overall ones, and its labels' share of the seed's own.
SEED_VARIANCE, SEED_SHARE = 0.3, 0.75
# Combinations, with gaps, of the labels in one automatic group.
MOST_JOINED_STATES = 2**14

# --- The search ---

# Stored cells that the search for a rank sees, and the fewest rows that any search does.
RANK_SEARCH_CELLS, SEARCH_FEWEST_ROWS = 4_000_000, 5000
# Classes. An average forgives too high a rank, and a single fit to marginals does not. Groups of
# numbers have slow passes, and take longer steps.
EM_RANKS, GROUPED_RANKS = (2, 4, 8, 16, 32, 64, 128, 256, 512), (2, 8, 32)
MARGINAL_RANKS = 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64
# The rank up to which the search may go whatever that costs.
ALWAYS_TRIED_RANK = 16
# Fits that a slow candidate averages.
LEAST_SEARCH_AVERAGE = 2

# --- The finish for a target ---

# Penalties that are passed on the way down.
FINISH_PENALTIES = 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01
# The most work per pass of a finish, which takes hundreds.
FINISH_WORK = 2**23
# Lengths of a number's directions, beside the 1 of its straight line and of a label.
FINISH_SCORE, FINISH_CURVE, FINISH_BUMP = 0.7, 0.25, 0.45

# --- Standard errors and covariates ---

# Expected rows of an answer in a class, below which its probability is held at the boundary.
BOUNDARY_ROWS = 0.05
# Budgets of a fit with covariates: of its starts, and of the best. Slopes settle long after the
# likelihood does.
COVARIATE_STARTS_BUDGET, COVARIATE_BUDGET = (2000, 1e-8), (5000, 1e-13)
# A ridge on standardised coefficients, which only keeps those of a separating covariate finite.
COVARIATE_RIDGE = 1e-6

# --- Warnings ---

# Share of the answers that its size would give a class, below which it was not asked the question.
# So few may come from rows of other classes.
STRAY_SHARE = 0.02
# Classes up to which one fit counts who answered each variable, for its summary.
COUNTED_CLASSES = 64

# --- Tasks for threads: long enough to pay for the hand-over, far shorter than Ctrl-C may wait ---

# Look-ups of an E-step, and parameters of an M-step.
E_STEP_TASK, M_STEP_TASK = 2**19, 2**16
