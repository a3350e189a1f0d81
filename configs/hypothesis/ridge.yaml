# Logistic or linear regression with a penalty on the weights, for many columns and few rows.
_target_: lightning_rdiv.hypotheses.ridge.Ridge
