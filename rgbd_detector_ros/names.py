"""The one spelling of class names."""


def class_name(typed: str) -> str:
    """Lower case with underscores: "Night Stand" is "night_stand"."""
    return "_".join(typed.lower().split())
