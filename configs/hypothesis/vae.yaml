# A variational autoencoder, for pictures or tables.
_target_: lightning_rdiv.hypotheses.vae.VAE
