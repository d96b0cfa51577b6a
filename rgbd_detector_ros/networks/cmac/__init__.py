"""Cross-Modal Attentional Context (Li et al., 2019). Equation numbers are the paper's."""
