# One device; bf16 for convolutions where the hardware has it.
devices: 1
