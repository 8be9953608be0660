"""The library's advice, for those who give options and fill in tables, and cannot call a function."""

import re

_PHRASES = {
    # Reading
    "read_specimens reads them all": "`mcmc-shape fit` takes one with --specimen, and `mcmc-shape batch` each in turn",
    "set negative_missing to True (missing) or False": "add --negative-missing (missing) or --no-negative-missing",
    "ignore them all with scale=False": "ignore them all with --no-tps-scale",
    "Choose one series by its number": "Choose one series with --dicom-series",
    "Set dim": "Set --dim",
    "with group=": "with --model-group",
    "`read_landmarks(space=...)`": "--model-landmarks-space",
    "pass `.points` and `cells=`": "add --by-order",
    "pass `.points`": "add --by-order",
    "give the model's landmarks": "give --model-landmarks",
    # Building
    " (counting from 0)": "",
    "pass check=False": "add --no-check",
    "pass scale=True": "add --scale",
    "use to_one_side": "add --reflect",
    "use build_gp_model": "give it alone to `mcmc-shape build`, as --template",
    "use build_model": "use `mcmc-shape build`",
    "fit one template to each, and build from the fitted meshes": "run `mcmc-shape build` on them with --template",
    "Fit the model to the mesh first, and train on that fit's mean_shape()": (
        "Fit the model to the mesh first, and train on that fit's mean.vtp"
    ),
    "`template_particles`": "--template-landmarks",
    "latent_dim=": "--latent-dim ",
    "latent_dim": "--latent-dim",
    "validation=0": "--validation 0",
    "scale=True": "--scale",
    "align=False": "--no-align",
    **{f"`{name}`": f"--{name}" for name in ("rank", "variance", "subjects", "labels", "shrink", "spacing", "std")},
    # Fitting
    ', fix the pose with pose="fixed", or give a prior on it with prior=PriorEvaluator(...)': ", or --fixed-pose",
    'direction="target_to_model"': "--direction target_to_model",
    "error is unknown. Give std": "error is unknown. Give --edge-std",
    ", or the `level` at which the edge lies": "",
    "mirror_model or ": "",
    "train_profiles, or ": "",
}
# Not within a longer word, a path or a quoted name, which are the user's.
_PATTERN = re.compile(
    "|".join(
        r"(?<![\w'/\\-])" * phrase[0].isalpha() + re.escape(phrase) + r"(?![\w'/\\]|\.\w)" * phrase[-1].isalnum()
        for phrase in sorted(_PHRASES, key=len, reverse=True)
    )
)


def in_command_terms(message: object) -> str:
    """The message, with the commands' options in the place of Python's functions and arguments."""
    return _PATTERN.sub(lambda found: _PHRASES[found[0]], str(message))
