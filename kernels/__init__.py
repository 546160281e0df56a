"""Hot loops, each one Python body compiled for the CPU and the GPU."""
