"""The Llama family's arithmetic as Triton kernels, for NVIDIA GPUs from Ampere on.

A decode step can be no faster than reading the weights once, so all else keeps out of that
reading's way: eleven kernels a layer, which overlap each other's starts, replayed as one graph.
"""
