# Holds out a tenth of the merged rows, and stops once their loss has not fallen for five epochs.
callbacks:
  - {_target_: pytorch_lightning.callbacks.EarlyStopping, monitor: val_loss, patience: 5}
