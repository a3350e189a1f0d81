# The held-out gap in that classifier's mean logit.
extends: c2st-s
statistic: logit
