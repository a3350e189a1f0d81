# Two processes on one machine. Set trainer.devices and trainer.num_nodes for more.
devices: 2
strategy: ddp
