"""Settings that Python, the command line and the node share."""

MODEL = "cmac"
SCORE_THRESHOLD = 0.4
MAX_SKEW_S = 0.05
