"""Residual Joint Attention (Xu et al., 2019), on the graph of SIN (Liu et al., 2018)."""
