# The held-out accuracy of a classifier of p against q.
_target_: lightning_rdiv.methods.c2st.C2ST
